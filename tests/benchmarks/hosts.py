"""Workers on a PostgreSQL of their own: `python -m tests.benchmarks.hosts soak` or `… throughput`."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from sqlmodel import select

from app.context import open_context
from app.scheduler.loop import scheduler_running
from app.store.tables import Run
from app.system.clock import Clock
from app.system.settings import Settings
from tests.hosts import soak
from tests.hosts.workers import Workers, joined
from tests.support.environment import clean_environment
from tests.support.postgres import running_cluster

RUN_SECONDS = 3
RUNS = 48


@contextmanager
def stage():
    with running_cluster(durable=True) as cluster, tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), cluster.new_database()
        environment = clean_environment(folder / "machine")
        os.environ.clear()
        os.environ.update(environment)
        with (
            open_context(Settings(home=folder / "server", database_url=url), Clock()) as ctx,
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(scheduler_running(ctx)),
            Workers(folder, url) as workers,
        ):
            yield ctx, workers


def long_soak():
    with stage() as (ctx, workers):
        began = time.monotonic()
        tally = soak.soak(
            ctx, workers, ctx.folder.root.parent / "log/ledger", count=2000, mishaps=16, lease=15
        )
        print(f"{tally}, none executed twice, in {time.monotonic() - began:.0f} s")


def runs_a_minute(worker_count):
    with stage() as (ctx, workers):
        for worker in [workers.launch(name) for name in soak.NAMES[:worker_count]]:
            joined(worker)
        soak.add_runs(ctx, f"sleep {RUN_SECONDS}", RUNS, permission="full")
        soak.wait_for_runs(ctx, RUNS)
        with ctx.db.read() as tx:
            done = tx.exec(select(Run)).all()
    assert all(run.status == "completed" for run in done)
    span = max(run.finished_at for run in done) - min(run.created_at for run in done)
    return 60 * RUNS / span.total_seconds()


def throughput():
    rates = {count: runs_a_minute(count) for count in (1, 2, 4)}
    for count, rate in rates.items():
        print(f"{count} x 4 seats: {rate:.0f} runs a minute, {rate / rates[1]:.2f} times one worker")


if __name__ == "__main__":
    {"soak": long_soak, "throughput": throughput}[sys.argv[1]]()
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} processors")
