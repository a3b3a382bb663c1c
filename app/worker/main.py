"""Runs a worker: it takes a lease, does its host's work until that is lost, and then takes a new one."""

import logging
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count

from filelock import FileLock, Timeout

from app.background import Background, Task
from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.problems import Invalid, Problem
from app.hosts.remote_calls import answer_waiting
from app.maintenance import recovery
from app.maintenance.housekeeping import clean_up_files
from app.maintenance.workers import host_lost_failure
from app.runs.executor import Executor
from app.store.database import Fenced, retry_while_away
from app.store.opening import open_database, require_hosts_extra
from app.store.signals import PREFERENCES, QUEUE, REMOTE_CALLS
from app.system.clock import Clock
from app.system.data_folder import DataFolder
from app.system.settings import Settings

HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
# Work is signalled. Looking now and then covers a turn that has come due, and a signal that was lost.
POLL_SECONDS = 1.0
CLEAN_UP_SECONDS = 600

log = logging.getLogger(__name__)


def run_worker(host: str, settings: Settings, *, lease_seconds: float) -> None:
    if host == LOCAL_HOST or not HOST_NAME.fullmatch(host):
        raise Invalid(
            f"{host!r} cannot name a host. Use up to 63 letters, digits, dots, dashes and underscores, "
            f"and not {LOCAL_HOST!r}, which is the server itself."
        )
    if not settings.database_url:
        raise Invalid(
            "A worker needs the server's PostgreSQL database. "
            f"Set `database_url` in {settings.folder.config}, or DAWNRUN_DATABASE_URL."
        )
    require_hosts_extra()
    settings.folder.create()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def work_under_one_lease() -> None:
        # A new context each time, so that whatever is left of the last lease stays fenced.
        clock = Clock()
        with suppress(Fenced), closing(open_database(settings, now=clock.now())) as db:
            ctx = Context(settings, db, clock)
            ctx.host, ctx.executor = host, f"{ctx.executor}/{host}/{number}"
            _work_until_lost(ctx, lease_seconds)

    with _free_worker_number(settings.folder, host) as number, suppress(KeyboardInterrupt):
        # A wrong address is an error at the start; later on, the database is waited for.
        work_under_one_lease()
        while True:
            log.warning("The lease was lost, and the agents were ended. Joining again.")
            retry_while_away(work_under_one_lease)


def _work_until_lost(ctx: Context, lease_seconds: float) -> None:
    # It needs the `hosts` extra.
    from app.worker.lease import Lease

    with closing(Lease(ctx, seconds=lease_seconds)) as lease:
        recovery.clean_up_lost_runs(ctx)
        executor, background = Executor(ctx), Background(ctx.db.signals)
        ending = recovery.interrupted_failure()
        try:
            background.repeat(_every(POLL_SECONDS, executor.start_waiting), {QUEUE, PREFERENCES})
            background.repeat(_every(POLL_SECONDS, partial(answer_waiting, ctx)), {REMOTE_CALLS})
            background.repeat(_every(CLEAN_UP_SECONDS, partial(clean_up_files, ctx, remove_orphans=True)))
            seats = ctx.settings.max_parallel_runs
            print(f"Working as the host {ctx.host}, up to {seats} runs at once.", flush=True)
            lease.wait_until_lost()
            ending = host_lost_failure()
        finally:
            background.close()
            executor.close(ending)


def _every(seconds: float, work: Callable[[], None]) -> Task:
    def task() -> float:
        # While the database is away, the lease decides how long to go on.
        with suppress(Problem):
            work()
        return seconds

    return task


@contextmanager
def _free_worker_number(folder: DataFolder, host: str) -> Iterator[int]:
    """Locks the lowest free number, to tell apart workers that share a host's name and a data folder.

    A worker that restarts gets its number back.
    """
    for number in count(1):
        try:
            lock = FileLock(folder.locks / f"worker-{host}-{number}").acquire(blocking=False)
        except Timeout:
            continue
        with lock:
            yield number
        return
