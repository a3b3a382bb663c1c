"""Starts a run from its automation's lasting branch, and commits its completed work there."""

from app.core.problems import Conflict
from app.core.runs.statuses import CheckResult, Status
from app.core.runs.warnings import Effect, WarningKind, any_has
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.review import actions, lasting_branches
from app.store.changes import outline
from app.store.tables import ChangeState
from app.system.git import GitFailed
from app.workspaces import branches


def start_from_branch(turn: LiveTurn) -> None:
    """Replaces the base that was fetched with the branch, brought up to date with it."""
    base = turn.run.base_commit
    assert turn.repository and base, "the briefing has fetched the base"
    with turn.control.calling_a_remote():
        start = lasting_branches.starting_commit(turn.ctx, turn.run, turn.repository, base)
    turn.remember(base_commit=start, base_branch_commit=base)
    if start != base:
        name = lasting_branches.name_of(turn.ctx, turn.run)
        turn.transcript.notice(f"Going on from {name}, up to date with {turn.definition.base_branch}.")


def to_lasting_branch(turn: LiveTurn, directory: WorkingDirectory) -> None:
    """Commits the stored change of a turn that has gone well. What cannot be committed awaits review."""
    if not (turn.definition.has_lasting_branch and (worktree := directory.worktree) and _is_complete(turn)):
        return
    change = turn.read(lambda tx: outline(tx, turn.run.id))
    if not (change and change.state is ChangeState.AWAITING_REVIEW):
        if name := lasting_branches.name_of(turn.ctx, turn.run):
            branches.fast_forward(worktree.repository, name, worktree.base_commit)
        return
    answer = turn.transcript.readable(turn.outcome.answer or "")
    try:
        branch = actions.keep_as_branch(turn.ctx, turn.run.id, once_ended=False, answer=answer)
    except (Conflict, GitFailed) as problem:
        turn.warn(WarningKind.NOT_COMMITTED, f"The change is not committed, and awaits review. {problem}")
    else:
        turn.transcript.notice(f"Committed to {branch}.")


def _is_complete(turn: LiveTurn) -> bool:
    """Returns whether the turn commits. A follow-up does where the run did, and Check Again never."""
    if not (turn.run.is_active or (turn.row.cause.has_agent and turn.run.status is Status.COMPLETED)):
        return False
    is_doubted = any_has(turn.run.warnings, Effect.NOT_CHECKED)
    return not turn.definition.check or (turn.run.check_result is CheckResult.PASSED and not is_doubted)
