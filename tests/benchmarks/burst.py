"""500 automations due in the same second, among 10,000, beside APScheduler with as many jobs."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from statistics import median

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.cron import CronTrigger
from sqlalchemy import create_engine, event

from tests.benchmarks.filling import count_runs, database, fill, make_due, stored
from tests.benchmarks.measuring import Row, ms, percentile, server
from tests.support.waiting import eventually

AUTOMATIONS, DUE, ROUNDS = 10_000, 500, 5
PATIENCE_SECONDS = 20

# APScheduler stores a job by its function's name, so the function can only report to its module.
fired = []


async def note_the_time():
    fired.append(time.time())


def measure(folder):
    ours, theirs = asyncio.run(_take_turns(folder))
    lost = ROUNDS * DUE - sum(map(len, ours))
    p99, baseline = (median(percentile(each, 99) for each in rounds) for rounds in (ours, theirs))
    yield Row(
        f"{DUE} due at once among {AUTOMATIONS:,}: due time to durable row, p99",
        "5× sooner; none lost",
        f"{ms(p99)} ({baseline / p99:.1f}× sooner); {lost} lost",
        f"APScheduler: {ms(baseline)}",
        baseline >= 5 * p99 and not lost,
    )


async def _take_turns(folder):
    home, scheduler = fill(folder / "data", automations=AUTOMATIONS), _apscheduler(folder / "jobs.db")
    ours, theirs = [], []
    with server(home) as api:
        for first in range(1, ROUNDS + 1):
            ids = range(first, AUTOMATIONS + 1, AUTOMATIONS // DUE)
            ours.append(_our_lateness(api, home, ids))
            theirs.append(await _their_lateness(scheduler, ids))
    scheduler.shutdown()
    return ours, theirs


def _our_lateness(api, home, ids):
    """A row counts once another process can read it, which is after its commit has reached the disk."""
    due, lateness = make_due(api, home, ids, within=0.5), []
    to_run = "SELECT count(*) FROM run WHERE due_at = ? AND status != 'skipped'"
    with database(home) as db:
        while len(lateness) < len(ids) and time.time() < due.timestamp() + PATIENCE_SECONDS:
            time.sleep(0.001)
            (rows,) = db.execute(to_run, (stored(due),)).fetchone()
            lateness += [time.time() - due.timestamp()] * (rows - len(lateness))
        # Carrying them all out would load the baseline's turn.
        db.execute("DELETE FROM run WHERE status = 'pending'")
    eventually(lambda: not count_runs(home, "status = 'running'"))
    return lateness


def _apscheduler(path):
    engine = create_engine(f"sqlite:///{path}")
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        # For the filling only: later connections are as durable as Dawnrun's.
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
    scheduler = AsyncIOScheduler(
        jobstores={"default": SQLAlchemyJobStore(engine=engine)},
        job_defaults={"misfire_grace_time": None},
        timezone=UTC,
    )
    scheduler.start(paused=True)
    later = datetime.now(UTC) + timedelta(hours=12)
    daily = CronTrigger(hour=later.hour, minute=later.minute, timezone=UTC)
    for number in range(1, AUTOMATIONS + 1):
        scheduler.add_job(note_the_time, daily, id=str(number), next_run_time=later)
    engine.dispose()
    event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = FULL"))
    return scheduler


async def _their_lateness(scheduler, ids):
    fired.clear()
    due = datetime.now(UTC) + timedelta(seconds=2)
    for number in ids:
        scheduler.modify_job(str(number), next_run_time=due)
    scheduler.resume()
    # On a slow machine the edits can outlast the due time, which is not APScheduler's lateness.
    start = max(due.timestamp(), time.time())
    while len(fired) < len(ids):
        await asyncio.sleep(0.05)
    scheduler.pause()
    return [moment - start for moment in fired]
