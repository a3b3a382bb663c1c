"""Takes the jobs that Procrastinate hands a worker under one lease: runs, follow-ups and remote calls."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException

from app.context import Context
from app.core.problems import Problem
from app.core.runs.statuses import RunEnded
from app.hosts import remote_calls
from app.maintenance import housekeeping
from app.runs.executor import Executor
from app.store.database import RETRY_SECONDS
from app.store.postgres import jobs

REMOTE_CALLS_AT_ONCE = 8
CLEAN_UP_SECONDS = 600
SHUTDOWN_SECONDS = 15
# Jobs are signalled; looking now and then covers a signal that was lost.
POLL_SECONDS = 1.0

log = logging.getLogger(__name__)


class WorkerLoop:
    def __init__(self, ctx: Context, host: str, conninfo: str, *, on_exit: Callable[[], None]) -> None:
        self._ctx, self._host = ctx, host
        connector = procrastinate.PsycopgConnector(
            conninfo=conninfo,
            configure=_use_autocommit,
            min_size=1,
            max_size=4,
            timeout=2,
            reconnect_timeout=2,
        )
        self._app = procrastinate.App(connector=connector)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, args=(on_exit,), daemon=True)
        self._work = self._loop.create_task(self._take_jobs())
        self._executor = Executor(ctx)
        self._is_ending = False

    def start(self) -> None:
        self._thread.start()

    def end(self, why: RunEnded) -> None:
        """Stops taking jobs, and ends the agents. It works without the database."""
        self._is_ending = True
        self._loop.call_soon_threadsafe(self._work.cancel)
        self._executor.close(why)
        self._thread.join(SHUTDOWN_SECONDS)
        if not self._thread.is_alive():
            self._loop.close()

    def _run_loop(self, on_exit: Callable[[], None]) -> None:
        try:
            with suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._work)
        finally:
            on_exit()
            # A loop that is cut short can leave the tasks of its connection pool behind.
            leftovers = asyncio.all_tasks(self._loop)
            if cancelled := [task for task in leftovers if task.cancel()]:
                self._loop.run_until_complete(asyncio.wait(cancelled, timeout=SHUTDOWN_SECONDS))

    async def _take_jobs(self) -> None:
        ctx = self._ctx
        async with self._app.open_async(), asyncio.TaskGroup() as tasks:
            seats = ctx.settings.max_parallel_runs
            tasks.create_task(self._serve(jobs.RUN, self._run, [self._host, ctx.executor], seats))
            # A separate queue, so that a host with every seat taken still answers the dialog.
            tasks.create_task(
                self._serve(jobs.REMOTE_CALL, self._answer_call, [ctx.executor], REMOTE_CALLS_AT_ONCE)
            )
            tasks.create_task(self._clean_up_regularly())

    async def _serve(self, task: str, work: Callable[[Any], None], addressees: list[str], seats: int) -> None:
        # Procrastinate's worker stops when the database is away. These threads, and the runs in them, go on.
        threads = ThreadPoolExecutor(seats)

        @self._app.task(name=task)
        async def in_a_thread(row_id: Any) -> None:
            await self._loop.run_in_executor(threads, work, row_id)

        while not self._is_ending:
            with suppress(ConnectorException):
                await self._app.run_worker_async(
                    queues=[jobs.queue_of(task, addressee) for addressee in addressees],
                    concurrency=seats,
                    fetch_job_polling_interval=POLL_SECONDS,
                    shutdown_graceful_timeout=0,
                    delete_jobs="always",
                    install_signal_handlers=False,
                )
            await asyncio.sleep(RETRY_SECONDS)

    async def _clean_up_regularly(self) -> None:
        while True:
            with suppress(Problem, OSError):
                await asyncio.to_thread(self._clean_up)
            await asyncio.sleep(CLEAN_UP_SECONDS)

    def _clean_up(self) -> None:
        housekeeping.clean_up_files(self._ctx, remove_orphans=True)
        with self._ctx.db.write() as tx:
            jobs.remove_abandoned(tx)

    def _answer_call(self, call_id: str) -> None:
        # Whoever asked is told that the host does not answer.
        with suppress(Problem):
            remote_calls.answer(self._ctx, call_id)

    def _run(self, run_id: int) -> None:
        """Starts a run, and blocks while it holds a seat. A run that is not taken is queued again."""
        try:
            if self._executor.start(run_id):
                self._executor.seats.wait_until_left(run_id)
        except Problem as problem:
            log.warning("Run %s: %s", run_id, problem)


async def _use_autocommit(connection: psycopg.AsyncConnection) -> None:
    """Avoids open transactions, in which a frozen worker would keep a job locked from the others."""
    await connection.set_autocommit(True)
