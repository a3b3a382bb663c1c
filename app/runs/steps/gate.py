"""Skips a run when a change awaits review, there are no new commits, or its gate command says so.

Run now is never skipped here.
"""

import re
from contextlib import nullcontext

from sqlmodel import col, select

from app.core.runs.offline import says_remote_is_away
from app.core.runs.statuses import Cause, Outage, Reason, RunEnded, RunFailed, RunSkipped
from app.core.runs.warnings import WarningKind
from app.runs.execution import commands
from app.runs.execution.in_place import no_new_repository
from app.runs.execution.live import LiveRun
from app.runs.execution.locks import folder_locked
from app.runs.execution.working_directory import level_allows_edits, workspace_directory
from app.runs.steps.briefing import Briefing
from app.store.tables import Change, ChangeState, Run

# Python and Node exit with 1 on an uncaught error, which is no answer.
CRASH = re.compile(r"^(Traceback \(most recent call last\):|Node\.js v\d+)", re.MULTILINE)


def skip_if_not_needed(run: LiveRun, briefing: Briefing) -> None:
    if run.row.cause is Cause.MANUAL:
        return
    if run.definition.skip_while_awaiting_review:
        _require_nothing_to_review(run)
    if run.definition.only_if_new_commits:
        _require_new_commits(run, briefing)
    if run.definition.gate_command:
        _run_gate_command(run, run.definition.gate_command)


def nothing_new(run: LiveRun, message: str) -> RunEnded:
    """The ending of a run that found nothing to do. If the remote could not be asked, it cannot know that."""
    for warning in run.row.warnings or ():
        if warning.kind is WarningKind.STALE_BASE:
            run.warn(warning.kind, None)
            unknown = f"Whether there is anything new is unknown. {warning.message}"
            if says_remote_is_away(unknown):
                return Outage(unknown, Reason.WORKSPACE_ERROR)
            return RunFailed(Reason.WORKSPACE_ERROR, unknown, transient=True)
    return RunSkipped(Reason.NOTHING_NEW, message)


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
    # Before the first success every commit is new, however old.
    if not (commits.count if briefing.last_success_at else commits.tip):
        raise nothing_new(run, "There are no new commits since the last successful run.")


def _run_gate_command(run: LiveRun, command: str) -> None:
    may_edit = not run.definition.in_worktree and level_allows_edits(run)
    directory = workspace_directory(run, may_edit=may_edit)
    with folder_locked(run, directory.cwd) if may_edit else nullcontext(), no_new_repository(run, directory):
        result = commands.run_step(run, "gate", command, directory)
    if result.exit_code == 1 and not (result.sandbox_failed or result.blocked or CRASH.search(result.output)):
        raise nothing_new(run, "The gate command found nothing to do (exit 1).")
    if result.exit_code != 0:
        failure = RunFailed(Reason.GATE_FAILED, f"{result.in_words()} Make it exit 0 to run, or 1 to skip.")
        raise commands.as_outage_if_offline(run, failure, result.output)
