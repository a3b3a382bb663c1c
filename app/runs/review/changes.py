"""Stores what a run changed. The stored patch is what the user reviews, and what Apply applies."""

import threading
from pathlib import Path

from app.context import Context
from app.core.problems import Conflict
from app.runs.execution.live import LiveRun
from app.store import runs
from app.store.database import retry_while_away
from app.store.signals import RUNS, announce
from app.store.tables import Change, ChangeState, Run
from app.workspaces.git import GitFailed
from app.workspaces.snapshots import apply_patch
from app.workspaces.trees import Changes
from app.workspaces.worktrees import Worktree

# Held while a review action works on a worktree, so that neither a second click nor a follow-up races it.
reviewing = threading.Lock()


def worktree_of(ctx: Context, run: Run) -> Worktree | None:
    if run.base_commit is None or run.definition.workspace is None:
        return None
    return Worktree(Path(run.definition.workspace), ctx.folder.run(run.id).worktree, run.base_commit)


def bring_back_accepted(run: LiveRun, worktree: Worktree) -> None:
    """A follow-up builds on a change that was applied or kept, so that a later diff loses none of it."""
    with run.ctx.db.read() as tx:
        earlier = tx.get(Change, run.id)
    if earlier and earlier.state in (ChangeState.APPLIED, ChangeState.KEPT):
        apply_patch(worktree.path, earlier.patch)
        fate = f"kept as {earlier.pull_request_url or earlier.branch}" if earlier.branch else "applied"
        run.transcript.notice(f"It starts with the earlier change, which was {fate}.")


def collect_from_worktree(ctx: Context, run: Run, *, litter: Changes | None = None) -> None:
    """A worktree with no changes removes itself."""
    if (worktree := worktree_of(ctx, run)) is None:
        return
    worktree.remove_if_unfinished()
    if not worktree.is_whole:
        return
    found = _changes_in(worktree)
    found = Changes() if found == litter else found
    retry_while_away(lambda: _store_for_review(ctx, run.id, found))
    if not found:
        worktree.remove()


def collect_left_behind(ctx: Context, run_id: int) -> None:
    """Finish with a worktree that a crash, a full disk or a missing workspace left out of the record."""
    with reviewing:
        with ctx.db.read() as tx:
            run, change = tx.get(Run, run_id), tx.get(Change, run_id)
        if not run or run.is_busy or run.executor != ctx.executor or not (worktree := worktree_of(ctx, run)):
            return
        if change and change.state is ChangeState.AWAITING_REVIEW:
            return
        if change and worktree.is_whole and _changes_in(worktree).patch == change.patch:
            worktree.remove()
        else:
            collect_from_worktree(ctx, run)


def require_as_reviewed(ctx: Context, change: Change, worktree: Worktree) -> None:
    """Work that the diff lacks, from a follow-up that failed or an edit by hand, must not go unseen."""
    if worktree.is_whole and (found := _changes_in(worktree)).patch != change.patch:
        _store_for_review(ctx, change.run_id, found)
        raise Conflict("The worktree had changed since this diff was made. Review the new diff first.")


def add_made_in_place(ctx: Context, run_id: int, found: Changes) -> None:
    def add() -> None:
        with ctx.db.write() as tx:
            earlier = tx.get(Change, run_id)
            sums = {
                name: getattr(earlier, name) + value if earlier else value
                for name, value in vars(found).items()
            }
            tx.merge(Change(run_id=run_id, state=ChangeState.MADE_IN_PLACE, **sums))
            runs.get(tx, run_id).checked = False
            announce(tx, RUNS)

    if found:
        retry_while_away(add)


def _changes_in(worktree: Worktree) -> Changes:
    try:
        return worktree.changes()
    except (GitFailed, OSError) as failure:
        cause = failure.cause if isinstance(failure, GitFailed) else f"{failure}."
        raise GitFailed(
            f"The run's change could not be recorded. {cause}",
            f"Its files are kept in {worktree.path}. Put that right, and it is soon offered for review.",
        ) from None


def _store_for_review(ctx: Context, run_id: int, found: Changes) -> None:
    with ctx.db.write() as tx:
        earlier = tx.get(Change, run_id)
        if found:
            # A follow-up has changed what the check passed.
            if earlier is None or earlier.patch != found.patch:
                runs.get(tx, run_id).checked = False
            tx.merge(Change(run_id=run_id, state=ChangeState.AWAITING_REVIEW, **vars(found)))
        elif earlier and earlier.state is ChangeState.AWAITING_REVIEW:
            tx.delete(earlier)
        announce(tx, RUNS)
