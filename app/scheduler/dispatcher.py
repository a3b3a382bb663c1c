"""Queues waiting runs for the other hosts, ends expired leases, and notes on a run when its host is offline.

Any number of servers may do this at once.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from sqlmodel import Session, col, select

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.runs.statuses import Status
from app.maintenance.workers import end_lease
from app.store import preferences, runs, sessions, turns, workers
from app.store.database import DatabaseAway
from app.store.postgres import jobs
from app.store.tables import Run, SessionEvent, Worker

FOLLOW_UP_WAITS = "The worker that had this run is offline. The follow-up waits until it is back."
# A lease that runs out sends no signal.
POLL_SECONDS = 2.0


def dispatch(ctx: Context) -> float:
    """Does one round of this work, and returns the seconds until the next."""
    # The scheduler already shows that the database is away.
    with suppress(DatabaseAway):
        # There is usually nothing to do, so check before taking the write lock.
        if _has_work(ctx):
            with ctx.db.write() as tx:
                for worker in workers.expired(tx):
                    end_lease(ctx, tx, worker)
                jobs.defer_runs(tx, _ready_to_queue(tx))
                _note_offline_hosts(tx)
                _note_offline_workers(tx, now=ctx.clock.now())
    return POLL_SECONDS


def _has_work(ctx: Context) -> bool:
    queries = workers.expired, _ready_to_queue, _runs_of_offline_hosts, _follow_ups_of_offline_workers
    with ctx.db.read() as tx:
        return any(query(tx) for query in queries)


def _ready_to_queue(tx: Session) -> Sequence[jobs.Waiting]:
    return [] if preferences.read(tx).paused else jobs.without_job(tx)


def _runs_of_offline_hosts(tx: Session) -> Sequence[Run]:
    offline = Run.host != LOCAL_HOST, col(Run.host).not_in(select(Worker.host).where(workers.IS_ONLINE))
    return tx.exec(
        select(Run).where(Run.status == Status.PENDING, col(Run.message).is_(None), *offline)
    ).all()


def _note_offline_hosts(tx: Session) -> None:
    """Sets each run's message. `maintenance.workers.start_lease` clears it before the run can start."""
    for run in _runs_of_offline_hosts(tx):
        run.message = (
            f"Waiting for the host {run.host!r}, which is offline. "
            f"Start `dawnrun worker --host {run.host}` there, or stop this run."
        )


def _follow_ups_of_offline_workers(tx: Session) -> Sequence[int]:
    offline = Run.host != LOCAL_HOST, col(Run.executor).not_in(select(Worker.id).where(workers.IS_ONLINE))
    waiting = tx.exec(select(Run.id).where(turns.runs_with(Status.PENDING), ~runs.IS_ACTIVE, *offline)).all()
    return [run_id for run_id in waiting if _last_event_text(tx, run_id) != FOLLOW_UP_WAITS]


def _last_event_text(tx: Session, run_id: int) -> str | None:
    last = tx.get(SessionEvent, (run_id, sessions.end_of(tx, run_id)))
    return last.text if last else None


def _note_offline_workers(tx: Session, *, now: datetime) -> None:
    """Adds a notice to each session. The run's message is not used, since it describes the run's outcome."""
    for run_id in _follow_ups_of_offline_workers(tx):
        end = sessions.end_of(tx, run_id) + len(FOLLOW_UP_WAITS)
        tx.add(
            SessionEvent(run_id=run_id, position=end, block=end, at=now, kind="notice", text=FOLLOW_UP_WAITS)
        )
