"""Skips a run when enough changes are open, there are no new commits, or its gate command says so.

Run now is skipped only for a used-up budget.
"""

import re
from contextlib import nullcontext

from app.core.runs.statuses import Cause, Outage, Reason, RunEnded, RunFailed, RunSkipped
from app.core.runs.steps import says_remote_is_away
from app.core.runs.warnings import WarningKind
from app.runs import budgets
from app.runs.execution import commands
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import (
    editing_in_place,
    level_allows_edits,
    no_new_repository,
    workspace_directory,
)
from app.runs.steps import failed_ci, other_changes
from app.workspaces.history import Commits

# Python and Node exit with 1 on an uncaught error, which is no answer.
CRASH = re.compile(r"^(Traceback \(most recent call last\):|Node\.js v\d+)", re.MULTILINE)


def skip_if_not_needed(turn: LiveTurn, commits: Commits | None) -> None:
    definition = turn.definition
    if turn.run.cause is not Cause.MANUAL:
        failed_ci.skip_if_needless(turn)
        if not definition.checks_first:
            other_changes.require_room(turn)
        if definition.only_if_new_commits and commits:
            _require_new_commits(turn, commits)
        if definition.gate_command:
            _run_gate_command(turn, definition.gate_command)
    # Before it costs any time. It is counted only when its agent starts.
    turn.read(lambda tx: budgets.require_room(turn.ctx, tx, turn.run))


def nothing_new(turn: LiveTurn, message: str) -> RunEnded:
    """Returns the ending of a run that found nothing to do, or a failure if it could not look."""
    for warning in turn.run.warnings or ():
        if warning.kind is WarningKind.STALE_BASE:
            turn.warn(warning.kind, None)
            unknown = f"Whether there is anything new is unknown. {warning.message}"
            if says_remote_is_away(unknown):
                return Outage(unknown, Reason.WORKSPACE_ERROR)
            return RunFailed(Reason.WORKSPACE_ERROR, unknown, transient=True)
    return RunSkipped(Reason.NOTHING_NEW, message)


def _require_new_commits(turn: LiveTurn, commits: Commits) -> None:
    # Before the first success every commit is new, however old.
    if not (commits.count if turn.automation and turn.automation.last_success_at else commits.tip):
        raise nothing_new(turn, "There are no new commits since the last successful run.")


def _run_gate_command(turn: LiveTurn, command: str) -> None:
    may_edit = not turn.definition.in_worktree and level_allows_edits(turn)
    directory = workspace_directory(turn, may_edit=may_edit)
    with editing_in_place(turn, directory) if may_edit else nullcontext(), no_new_repository(turn, directory):
        result = commands.run_step(turn, "gate", command, directory)
    if result.exit_code == 1 and not (result.could_not_run or result.blocked or CRASH.search(result.output)):
        raise nothing_new(turn, "The gate command found nothing to do (exit 1).")
    if result.exit_code != 0:
        failure = RunFailed(Reason.GATE_FAILED, f"{result.in_words()} Make it exit 0 to run, or 1 to skip.")
        raise commands.as_outage_if_offline(turn, failure, result.output)
