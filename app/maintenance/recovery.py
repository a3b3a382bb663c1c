"""Ends or postpones the runs that were under way when Dawnrun itself ended, and collects their changes."""

from collections.abc import Sequence

from sqlmodel import and_, col, or_, select

from app.context import Context
from app.core.problems import Problem
from app.core.runs.statuses import CutOff, Reason, Status
from app.maintenance import old_worktrees
from app.outbox import github_writes
from app.runs import settling
from app.runs.review import changes
from app.store import runs, sessions, turns
from app.store.tables import Run
from app.system.cancellation import give_up_after
from app.system.folders import remove_folder
from app.system.process.tree import end_leftovers

# The start waits no longer for one worktree. Housekeeping comes back to it.
COLLECT_SECONDS = 20


def interrupted_failure() -> CutOff:
    return CutOff(
        Reason.INTERRUPTED,
        "Dawnrun ended while this was running. It is not repeated, since the agent may have acted. "
        "Read what it did, then use Run Again.",
    )


def recover(ctx: Context) -> None:
    with ctx.db.read() as tx:
        orphans = runs.running(tx, Run.executor == ctx.executor)
        was_writing = bool(github_writes.claimed_by(tx, ctx.executor))
    # With nothing to mend, the server starts even while the database is locked.
    if was_writing:
        with ctx.db.write() as tx:
            github_writes.release_claims(tx, ctx.executor, now=ctx.clock.now())
    _clean_up(ctx, orphans)
    for orphan in orphans:
        with ctx.db.write() as tx:
            run, now = runs.get(tx, orphan.id), ctx.clock.now()
            outcome = settling.after_crash(tx, run, interrupted_failure(), now=now)
            settling.settle(tx, run, outcome, now=now, zone=ctx.clock.zone())


def clean_up_lost_runs(ctx: Context) -> None:
    """Ends the processes and collects the changes that a worker's lost runs left, when it joins again."""
    # A lost follow-up leaves no trace on its run, only its scratch folder.
    names = (scratch.parent.name for scratch in ctx.folder.runs.glob("*/scratch"))
    has_scratch = col(Run.id).in_([int(name) for name in names if name.isdecimal()])
    lost = and_(Run.status == Status.FAILED, Run.reason == Reason.HOST_LOST)
    with ctx.db.read() as tx:
        orphans = tx.exec(select(Run).where(Run.executor == ctx.executor, or_(lost, has_scratch))).all()
    _clean_up(ctx, orphans)


def _clean_up(ctx: Context, orphans: Sequence[Run]) -> None:
    end_leftovers(run.process_mark for run in orphans if run.process_mark)
    old_worktrees.convert_at_start(ctx, *orphans)
    for orphan in orphans:
        goes_on, folder = _will_go_on(ctx, orphan), ctx.folder.run(orphan.id)
        try:
            with give_up_after(COLLECT_SECONDS):
                changes.collect_abandoned(ctx, orphan, keep=goes_on)
        except (Problem, TimeoutError) as problem:
            with ctx.db.write() as tx:
                unrecorded = f"The files that this run edited could not be recorded at the restart. {problem}"
                sessions.append(tx, orphan.id, "notice", unrecorded, at=ctx.clock.now())
        # The findings and notes of the attempt that was killed are still in its scratch folder.
        for leftover in set(folder.temporary) - ({folder.scratch} if goes_on else set()):
            remove_folder(leftover)


def _will_go_on(ctx: Context, run: Run) -> bool:
    with ctx.db.read() as tx:
        outcome = settling.after_crash(tx, run, interrupted_failure(), now=(now := ctx.clock.now()))
        return bool(settling.wait_after(tx, run, outcome, now=now) and turns.begun_of(tx, run))
