"""Executes runs, each in its own thread. The server and the workers differ only in where ids come from."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from app.context import Context
from app.core.problems import Problem
from app.core.runs.statuses import RunEnded
from app.runs import pipeline, queue
from app.runs.execution.live import LiveRun, stopped
from app.runs.execution.seats import Seats
from app.store import runs
from app.store.signals import STOP_REQUESTED

GOODBYE_SECONDS = 15
# A stop request is signalled. Looking now and then covers a signal that was lost between machines.
LOOK_SECONDS = 5.0

log = logging.getLogger(__name__)


class Executor:
    def __init__(self, ctx: Context, *, on_free: Callable[[], None] = lambda: None) -> None:
        self._ctx = ctx
        self.seats = Seats(lambda: ctx.settings.max_parallel_runs, on_free=on_free)
        self._starting = threading.RLock()
        self._threads: dict[LiveRun, threading.Thread] = {}
        self._ending: RunEnded | None = None
        self._woken = threading.Event()
        threading.Thread(target=self._pass_on_stop_requests, daemon=True).start()

    def start_waiting(self, *, attended_only: bool = False) -> None:
        """Start what waits for this machine, as far as there are seats."""
        with self._starting:
            if self.seats.free > 0 and not self._ending:
                for run_id in queue.waiting(self._ctx, limit=self.seats.free, attended_only=attended_only):
                    self.start(run_id)

    def start(self, run_id: int) -> LiveRun | None:
        """None if there is no seat for it, or it is not waiting for this process."""
        with self._starting:
            if self._ending or self.seats.free <= 0 or not (run := queue.take(self._ctx, run_id, self.seats)):
                return None
            self.seats.take(run)
            thread = self._threads[run] = threading.Thread(target=self._execute, args=(run,), daemon=True)
            thread.start()
        # `close` may have come, or a stop, while it was being taken.
        if self._ending:
            run.interrupt(self._ending)
        self._woken.set()
        return run

    def close(self, why: RunEnded) -> None:
        """Start no more runs, and end those under way. None of this needs the database."""
        self._ending, deadline = why, time.monotonic() + GOODBYE_SECONDS
        self._woken.set()
        for run in list(self._threads):
            run.interrupt(why)
        # One that is just being taken should be recorded too.
        if self._starting.acquire(timeout=LOOK_SECONDS):
            self._starting.release()
        for thread in list(self._threads.values()):
            thread.join(max(0, deadline - time.monotonic()))

    def _execute(self, run: LiveRun) -> None:
        try:
            pipeline.execute(run)
        except Problem as problem:
            log.warning("Run %s: %s", run.id, problem)
        finally:
            del self._threads[run]
            self.seats.leave(run)

    def _pass_on_stop_requests(self) -> None:
        with self._ctx.db.signals.calling(self._woken.set, on={STOP_REQUESTED}):
            while not self._ending:
                self._woken.wait(LOOK_SECONDS)
                self._woken.clear()
                if by_id := {run.id: run for run in list(self._threads)}:
                    with suppress(Problem), self._ctx.db.read() as tx:
                        for run_id in runs.told_to_stop(tx, by_id):
                            by_id[run_id].interrupt(stopped())
