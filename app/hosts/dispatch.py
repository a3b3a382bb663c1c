"""Queues waiting runs for the other hosts, and notes on a run when its host is offline.

Any number of servers may do this at once.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sqlmodel import Session, col, select

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.runs.statuses import Status
from app.store import preferences, runs, sessions, turns, workers
from app.store.postgres import jobs
from app.store.tables import Run, SessionEvent, Worker

FOLLOW_UP_WAITS = "The worker that had this run is offline. The follow-up waits until it is back."

Found = TypeVar("Found")


def queue_waiting_runs(ctx: Context) -> None:
    _write_if_any(ctx, _ready_to_queue, lambda _, tx, waiting: jobs.defer_runs(tx, waiting))
    _write_if_any(ctx, _runs_of_offline_hosts, _note_host_offline)
    _write_if_any(ctx, _follow_ups_of_offline_workers, _note_worker_offline)


def _write_if_any(
    ctx: Context,
    find: Callable[[Session], Sequence[Found]],
    act: Callable[[Context, Session, Sequence[Found]], None],
) -> None:
    """Calls `act` on what `find` returns, in a write transaction."""
    # There is usually nothing to do, so check before taking the write lock.
    with ctx.db.read() as tx:
        if not find(tx):
            return
    with ctx.db.write() as tx:
        act(ctx, tx, find(tx))


def _ready_to_queue(tx: Session) -> Sequence[jobs.Waiting]:
    return [] if preferences.read(tx).paused else jobs.without_job(tx)


def _runs_of_offline_hosts(tx: Session) -> Sequence[Run]:
    offline = Run.host != LOCAL_HOST, col(Run.host).not_in(select(Worker.host).where(workers.IS_ONLINE))
    return tx.exec(
        select(Run).where(Run.status == Status.PENDING, col(Run.message).is_(None), *offline)
    ).all()


def _note_host_offline(_ctx: Context, tx: Session, stranded: Sequence[Run]) -> None:
    """Sets each run's message. `maintenance.workers.start_lease` clears it before the run can start."""
    for run in stranded:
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


def _note_worker_offline(ctx: Context, tx: Session, stranded: Sequence[int]) -> None:
    """Adds a notice to each session. The run's message is not used, since it describes the run's outcome."""
    now = ctx.clock.now()
    for run_id in stranded:
        end = sessions.end_of(tx, run_id) + len(FOLLOW_UP_WAITS)
        tx.add(
            SessionEvent(run_id=run_id, position=end, block=end, at=now, kind="notice", text=FOLLOW_UP_WAITS)
        )
