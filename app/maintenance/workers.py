"""Registers workers as they join and leave, ends the runs of one that was lost, and notes what waits."""

from collections.abc import Sequence
from contextlib import suppress

from sqlmodel import Session, col, select, update

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.problems import Conflict, NotFound
from app.core.runs.statuses import CutOff, Reason, Status
from app.outbox import github_writes
from app.runs import settling
from app.store import runs, sessions, turns, workers
from app.store.database import DatabaseAway
from app.store.tables import Change, ChangeState, Run, Worker

FOLLOW_UP_WAITS = "The worker that had this run is offline. The follow-up waits until it is back."
# A lease that runs out sends no signal.
POLL_SECONDS = 2.0


def host_lost_failure() -> CutOff:
    return CutOff(
        Reason.HOST_LOST,
        "Its worker died or lost touch while this was running, so the outcome is unknown. It is not "
        "repeated, since the agent may have acted. Check the host, read what it did, then use Run Again.",
    )


def start_lease(ctx: Context, tx: Session, worker: Worker, *, seconds: float) -> None:
    """Registers a worker as online. Any run that it had under an earlier lease is ended as lost."""
    if earlier := tx.get(Worker, worker.id):
        end_lease(ctx, tx, earlier)
    worker.seen_at = worker.expires_at = ctx.clock.now()
    tx.merge(worker)
    tx.exec(update(Worker).where(col(Worker.id) == worker.id).values(**workers.lease_times(seconds)))
    # Their message said that the host was offline.
    waiting = update(Run).filter_by(host=worker.host, status=Status.PENDING, waiting_for=None)
    tx.exec(waiting.values(message=None))


def end_lease(ctx: Context, tx: Session, worker: Worker) -> None:
    """Sets a worker offline, and ends its running runs as lost."""
    worker.lease = None
    github_writes.release_claims(tx, worker.id, now=ctx.clock.now())
    for run in runs.running(tx, Run.executor == worker.id):
        outcome = settling.after_crash(tx, run, host_lost_failure(), now=ctx.clock.now())
        settling.settle(tx, run, outcome, now=ctx.clock.now(), zone=ctx.clock.zone())


def remove_worker(ctx: Context, worker_id: str) -> None:
    """Deletes an offline worker. Its unreviewed changes are discarded, but their patches stay."""
    with ctx.db.write() as tx:
        if (worker := tx.get(Worker, worker_id)) is None:
            raise NotFound("There is no such worker. It may have been removed already.")
        if worker.online:
            raise Conflict(f"The worker on {worker.machine} is online. Stop it first.")
        its_runs = col(Change.run_id).in_(select(Run.id).where(Run.executor == worker_id))
        unreviewed = update(Change).where(col(Change.state) == ChangeState.AWAITING_REVIEW, its_runs)
        tx.exec(unreviewed.values(state=ChangeState.DISCARDED))
        tx.delete(worker)


def watch(ctx: Context) -> float:
    """Ends expired leases, and notes on a run that its host is offline. Any number of servers may do this."""
    # The scheduler already shows that the database is away.
    with suppress(DatabaseAway):
        # There is usually nothing to do, so check before taking the write lock.
        with ctx.db.read() as tx:
            if not (workers.expired(tx) or _runs_of_offline_hosts(tx) or _follow_ups_of_offline_workers(tx)):
                return POLL_SECONDS
        with ctx.db.write() as tx:
            for worker in workers.expired(tx):
                end_lease(ctx, tx, worker)
            for run in _runs_of_offline_hosts(tx):
                run.message = (
                    f"Waiting for the host {run.host!r}, which is offline. "
                    f"Start `dawnrun worker --host {run.host}` there, or stop this run."
                )
            # The message of a run that has ended is its outcome, so this goes in the session.
            for run_id in _follow_ups_of_offline_workers(tx):
                sessions.append(tx, run_id, "notice", FOLLOW_UP_WAITS, at=ctx.clock.now())
    return POLL_SECONDS


def _runs_of_offline_hosts(tx: Session) -> Sequence[Run]:
    offline = Run.host != LOCAL_HOST, col(Run.host).not_in(select(Worker.host).where(workers.IS_ONLINE))
    return tx.exec(
        select(Run).where(Run.status == Status.PENDING, col(Run.message).is_(None), *offline)
    ).all()


def _follow_ups_of_offline_workers(tx: Session) -> Sequence[int]:
    offline = Run.host != LOCAL_HOST, col(Run.executor).not_in(select(Worker.id).where(workers.IS_ONLINE))
    waiting = tx.exec(select(Run.id).where(turns.runs_with(Status.PENDING), ~runs.IS_ACTIVE, *offline)).all()
    return [each for each in waiting if not (last := sessions.last(tx, each)) or last.text != FOLLOW_UP_WAITS]
