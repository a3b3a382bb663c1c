"""Starts a run from its automation's lasting branch, and commits its completed work there."""

from app.core.problems import Conflict
from app.core.runs.statuses import CheckResult, Status, TurnCause
from app.core.runs.warnings import WarningKind
from app.runs.execution.live import LiveRun
from app.runs.review import actions, changes, lasting_branches
from app.workspaces import branches
from app.workspaces.git import GitFailed
from app.workspaces.worktrees import Worktree

MESSAGE_CHARACTERS = 2000


def start_from_branch(run: LiveRun) -> None:
    """Replaces the base that was fetched with the branch, brought up to date with it."""
    base = run.row.base_commit
    assert run.repository and base, "the briefing has fetched the base"
    with run.unseated_if_slow():
        start = lasting_branches.starting_commit(run.ctx, run.row, run.repository, base)
    run.remember(base_commit=start, base_branch_commit=base)
    if start != base:
        name = lasting_branches.name_of(run.ctx, run.row)
        run.transcript.notice(f"Going on from {name}, up to date with {run.definition.base_branch}.")


def to_branch(run: LiveRun, worktree: Worktree) -> None:
    """Call it when a turn has gone well, and its change is stored. What cannot be committed awaits review."""
    if not _is_complete(run):
        return
    if not changes.awaits_review(run.ctx, run.id):
        if name := lasting_branches.name_of(run.ctx, run.row):
            branches.fast_forward(worktree.repository, name, worktree.base_commit)
        return
    answer = run.transcript.clean(run.answer or "").strip()[:MESSAGE_CHARACTERS]
    try:
        branch = actions.keep_here(run.ctx, run.id, once_ended=False, summary=answer)
    except (Conflict, GitFailed) as problem:
        run.warn(WarningKind.NOT_COMMITTED, f"The change is not committed, and awaits review. {problem}")
    else:
        run.transcript.notice(f"Committed to {branch}.")


def _is_complete(run: LiveRun) -> bool:
    """A follow-up commits only where the run itself did, and Check Again leaves the choice to the user."""
    if run.queued and not (run.queued.cause is TurnCause.FOLLOW_UP and run.row.status is Status.COMPLETED):
        return False
    return not run.definition.check_command or run.row.check_result is CheckResult.PASSED
