"""Registers workers as they join and leave, and ends the runs of one that was lost."""

from sqlmodel import Session, col, select, update

from app.context import Context
from app.core.problems import Conflict, NotFound
from app.core.runs.statuses import CutOff, Reason, Status
from app.outbox import github_writes
from app.runs import settling
from app.store import runs, workers
from app.store.tables import Change, ChangeState, Run, Worker


def host_lost_failure() -> CutOff:
    return CutOff(
        Reason.HOST_LOST,
        "Its worker died or lost touch while this was running, so the outcome is unknown. It is not "
        "repeated, since the agent may have acted. Check the host, read what it did, then use Run now.",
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
