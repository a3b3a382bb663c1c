"""Runs a worker: it takes a lease, executes jobs until the lease is lost, and then takes a new one."""

import logging
import re
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count

from filelock import FileLock, Timeout

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.problems import Invalid
from app.maintenance import recovery
from app.maintenance.workers import host_lost_failure
from app.store.database import Fenced, retry_while_away
from app.store.opening import open_database, require_hosts_extra
from app.system.clock import Clock
from app.system.data_folder import DataFolder
from app.system.settings import Settings

HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")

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
    # It warns of every attempt to connect in an outage.
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def work_under_one_lease() -> None:
        # A new context each time, so that whatever is left of the last lease stays fenced.
        clock = Clock()
        with suppress(Fenced), closing(open_database(settings, now=clock.now())) as db:
            ctx = Context(settings, db, clock)
            ctx.executor = f"{ctx.executor}/{host}/{number}"
            _work_until_lost(ctx, host, lease_seconds)

    with _free_worker_number(settings.folder, host) as number, suppress(KeyboardInterrupt):
        # A wrong address is an error at the start; later on, the database is waited for.
        work_under_one_lease()
        while True:
            log.warning("The lease was lost, and the agents were ended. Joining again.")
            retry_while_away(work_under_one_lease)


def _work_until_lost(ctx: Context, host: str, lease_seconds: float) -> None:
    from app.store.postgres.database import Postgres
    from app.worker.lease import Lease
    from app.worker.loop import WorkerLoop

    db = ctx.db
    assert isinstance(db, Postgres)
    lease = Lease(ctx, db, seconds=lease_seconds)
    lease.acquire(host)
    try:
        recovery.clean_up_lost_runs(ctx)
        # A worker that takes no jobs must not look as if it did.
        jobs = WorkerLoop(ctx, host, db.conninfo, on_exit=lease.stop_renewing)
        ending = recovery.interrupted_failure()
        jobs.start()
        try:
            print(
                f"Working as the host {host}, up to {ctx.settings.max_parallel_runs} runs at once.",
                flush=True,
            )
            lease.wait_until_lost()
            db.fence()
            ending = host_lost_failure()
        finally:
            jobs.end(ending)
    finally:
        lease.release()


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
