"""Moves a change to today's base."""

from sqlmodel import Session

from app.core.runs.statuses import Reason, RunFailed
from app.core.runs.warnings import WarningKind
from app.runs.execution.live import LiveTurn
from app.runs.review import changes, lasting_branches, worktrees
from app.store.tables import Change, ChangeState, Run
from app.workspaces.base import fetch_base
from app.workspaces.merging.rebasing import rebased
from app.workspaces.trees import MergeConflict
from app.workspaces.worktrees import Worktree, is_whole


def move_to_new_base(turn: LiveTurn) -> bool:
    """Returns whether a change is left. A conflict changes nothing."""
    name = turn.definition.base_branch
    with worktrees.locked(turn.run.id):
        worktree = worktrees.worktree_of(turn.ctx, turn.run)
        with turn.control.calling_a_remote():
            base = fetch_base(worktree.repository, name)
            start = lasting_branches.starting_commit(turn.ctx, turn.run, worktree.repository, base.commit)
        turn.warn(WarningKind.STALE_BASE, base.warning)
        turn.transcript.notice(base.note)
        if start == worktree.base_commit:
            turn.transcript.notice(f"The base has not moved: {name} has no newer commit.")
            return True
        if is_whole(worktree.path):
            # Edits by hand go along.
            changes.collect(worktree)
            changes.store_for_review(turn.ctx, turn.run, worktree)
        try:
            return _move(turn, worktree, start, base_branch_commit=base.commit)
        except MergeConflict as conflict:
            raise RunFailed(
                Reason.WORKSPACE_ERROR,
                f"The change conflicts with today's {name}, so it stays on its own base. {conflict.cause} "
                "Keep it as a branch and merge that, or run the automation again.",
            ) from None


def _move(turn: LiveTurn, worktree: Worktree, start: str, *, base_branch_commit: str) -> bool:
    name, repository = turn.definition.base_branch, worktree.repository
    with turn.ctx.db.read() as tx:
        change = tx.get(Change, turn.run.id)
    if change is None or change.state is not ChangeState.AWAITING_REVIEW:
        return False
    moved, applied, kept = (
        rebased(repository, patch or b"", old_base=worktree.base_commit, new_base=start)
        for patch in (change.patch, change.applied_patch, change.kept_patch)
    )
    if not moved:
        already = {"state": ChangeState.APPLIED, "was_there": True, "applied_to": name, "applied_patch": None}
        turn.write(
            lambda tx, _: tx.get_one(Change, turn.run.id).sqlmodel_update(already | {"is_split": False})
        )
        worktree.remove()
        turn.transcript.notice(f"Today's {name} has this change already, so nothing is left to review.")
        return False

    files = changes.list_against(repository.git, start, moved.patch)
    facts = {"base_commit": start}
    if turn.definition.has_lasting_branch:
        facts["base_branch_commit"] = base_branch_commit

    def store(tx: Session, row: Run) -> None:
        earlier = {"applied_patch": applied.patch or None, "kept_patch": kept.patch or None}
        # What was applied of it may be in the new base, and then the check sees it with the rest.
        parts = {"is_split": change.is_split and bool(applied)}
        changes.set_listing(
            tx.get_one(Change, turn.run.id).sqlmodel_update(vars(moved) | earlier | parts), files
        )
        changes.forget_check(tx, row.sqlmodel_update(facts))

    # Removed first: after a crash, the stored patch makes a worktree again, on either base.
    worktree.remove()
    turn.write(store)
    turn.run.sqlmodel_update(facts)
    turn.transcript.notice(f"The change has moved to today's {name}, at commit {start[:10]}.")
    return True
