"""Looks before spending. Run now passes straight through."""

from contextlib import nullcontext
from pathlib import Path

from sqlmodel import col, select

from app.core.statuses import Cause, Reason, RunFailed, RunSkipped
from app.runs.execution import commands
from app.runs.execution.in_place import folder_locked, no_new_repository
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import level_allows_edits, workspace_directory
from app.runs.steps.briefing import Briefing
from app.store.tables import Change, ChangeState, Run
from app.workspaces.repository import Repository


def skip_if_not_needed(run: LiveRun, briefing: Briefing) -> None:
    if run.row.cause is Cause.MANUAL:
        return
    if run.definition.skip_while_awaiting_review:
        _require_nothing_to_review(run)
    if run.definition.only_if_new_commits:
        _require_new_commits(run, briefing)
    if run.definition.gate_command:
        _ask_the_gate(run, run.definition.gate_command)


def _require_nothing_to_review(run: LiveRun) -> None:
    waiting = select(Change.run_id).join(Run).where(Change.state == ChangeState.AWAITING_REVIEW)
    with run.ctx.db.read() as tx:
        earlier = tx.exec(waiting.where(col(Run.automation_id) == run.row.automation_id)).first()
    if earlier:
        raise RunSkipped(
            Reason.AWAITING_REVIEW, f"The change from run {earlier} awaits review. Apply, keep or discard it."
        )


def _require_new_commits(run: LiveRun, briefing: Briefing) -> None:
    commits = briefing.commits
    assert commits, "saving requires a workspace for this option"
    if commits.tip is None:
        # Raises where the repository has gone, which must not pass for "nothing new".
        Repository.at(Path(run.definition.workspace or ""))
    # Before the first success every commit is new, however old.
    if not (commits.count if briefing.last_success_at else commits.tip):
        raise RunSkipped(Reason.NOTHING_NEW, "There are no new commits since the last successful run.")


def _ask_the_gate(run: LiveRun, command: str) -> None:
    may_edit = not run.definition.in_worktree and level_allows_edits(run)
    directory = workspace_directory(run, may_edit=may_edit)
    with folder_locked(run, directory.cwd) if may_edit else nullcontext(), no_new_repository(run, directory):
        result = commands.run_step(run, "gate", command, directory)
    if result.exit_code == 1:
        raise RunSkipped(Reason.NOTHING_NEW, "The gate command found nothing to do (exit 1).")
    if result.exit_code != 0:
        raise RunFailed(
            Reason.GATE_FAILED,
            f"{commands.failure_of('gate', result)} Make it exit 0 to run, or 1 to skip.",
        )
