"""Check Again: a turn with no agent, which may first move the change to today's base."""

from sqlmodel import Session

from app.core.runs.statuses import Reason, RunFailed, TurnCause
from app.core.runs.warnings import WarningKind
from app.runs.execution.live import LiveRun
from app.runs.review import changes, lasting_branches, worktrees
from app.runs.steps import admission, check, variables, workspace
from app.store.tables import Change, ChangeState, Run
from app.workspaces.base import fetch_base
from app.workspaces.merging.rebasing import rebased
from app.workspaces.tracking.scanning import Omission
from app.workspaces.trees import MergeConflict
from app.workspaces.worktrees import Worktree, is_whole


def check_again(run: LiveRun, cause: TurnCause) -> None:
    run.transcript.notice("Checking again, on request.")
    admission.load_policy_for(run)
    variables.set_variables(run)
    left_out = _move_to_new_base(run) if cause is TurnCause.CHECK_ON_NEW_BASE else {}
    if left_out is not None:
        with workspace.prepared(run) as directory:
            if directory.worktree:
                directory.worktree.tracker.take_over(left_out)
            check.require_passing(run, directory)


def _move_to_new_base(run: LiveRun) -> dict[str, Omission] | None:
    """Returns the files that the change lacks, or None if no change is left. A conflict changes nothing."""
    name, left_out = run.definition.base_branch, dict[str, Omission]()
    with worktrees.locked(run.id):
        worktree = worktrees.worktree_of(run.ctx, run.row)
        with run.unseated_if_slow():
            base = fetch_base(worktree.repository, name)
            start = lasting_branches.starting_commit(run.ctx, run.row, worktree.repository, base.commit)
        run.warn(WarningKind.STALE_BASE, base.warning)
        run.transcript.notice(base.note)
        if start == worktree.base_commit:
            run.transcript.notice(f"The base has not moved: {name} has no newer commit.")
            return left_out
        if is_whole(worktree.path):
            # Edits by hand go along.
            changes.collect(worktree)
            changes.store_for_review(run.ctx, run.row, worktree)
            left_out = worktree.tracker.omitted_work()
        try:
            return left_out if _move(run, worktree, start, base_branch_commit=base.commit) else None
        except MergeConflict as conflict:
            raise RunFailed(
                Reason.WORKSPACE_ERROR,
                f"The change conflicts with today's {name}, so it stays on its own base. {conflict.cause} "
                "Keep it as a branch and merge that, or run the automation again.",
            ) from None


def _move(run: LiveRun, worktree: Worktree, start: str, *, base_branch_commit: str) -> bool:
    name, repository = run.definition.base_branch, worktree.repository
    with run.ctx.db.read() as tx:
        change = tx.get(Change, run.id)
    if change is None or change.state is not ChangeState.AWAITING_REVIEW:
        return False
    moved, applied, kept = (
        rebased(repository, patch or b"", old_base=worktree.base_commit, new_base=start)
        for patch in (change.patch, change.applied_patch, change.kept_patch)
    )
    if not moved:
        already = {"state": ChangeState.APPLIED, "was_there": True, "applied_to": name, "applied_patch": None}
        run.write(lambda tx, _: tx.get_one(Change, run.id).sqlmodel_update(already | {"is_split": False}))
        worktree.remove()
        run.transcript.notice(f"Today's {name} has this change already, so nothing is left to review.")
        return False

    files = changes.list_against(repository.git, start, moved.patch)
    facts = {"base_commit": start, "checked": False, "check_result": None}
    if run.definition.has_lasting_branch:
        facts["base_branch_commit"] = base_branch_commit

    def store(tx: Session, row: Run) -> None:
        earlier = {"applied_patch": applied.patch or None, "kept_patch": kept.patch or None}
        # What was applied of it may be in the new base, and then the check sees it with the rest.
        parts = {"is_split": change.is_split and bool(applied)}
        changes.set_listing(tx.get_one(Change, run.id).sqlmodel_update(vars(moved) | earlier | parts), files)
        row.sqlmodel_update(facts)

    # Removed first: after a crash, the stored patch makes a worktree again, on either base.
    worktree.remove()
    run.write(store)
    run.row.sqlmodel_update(facts)
    run.transcript.notice(f"The change has moved to today's {name}, at commit {start[:10]}.")
    return True
