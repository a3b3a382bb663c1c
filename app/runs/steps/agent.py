"""Gives the agent its turn, whatever the cause, and takes in its answer and its edits."""

import os
from pathlib import Path

from sqlmodel import Session

from app.agents.run_tools import CANNOT_FIX_FILE
from app.core.definition import SCRIPT_AGENT
from app.core.limits import MIB
from app.core.runs.statuses import CannotResume, Reason, RunFailed, TurnCause, UsageLimit, WaitingFor
from app.core.runs.warnings import WarningKind, listed
from app.core.waits import Wait
from app.runs import budgets
from app.runs.execution import commands
from app.runs.execution.agent import launch_options, tool_files
from app.runs.execution.agent.agent_session import AgentSession
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.review import changes
from app.runs.steps import findings
from app.store.tables import Run, Turn
from app.system.untrusted_folder import UntrustedFolder


def take_turn(turn: LiveTurn, directory: WorkingDirectory, context: str) -> AgentSession:
    if directory.tracker:
        secrets = (turn.ctx.folder.secrets / name for name in turn.run.definition.secrets)
        directory.tracker.keep_out([*secrets, turn.folder.sign_in_tokens])
    if directory.worktree:
        directory.worktree.tracker.bring_back_left_out()
    session, answer = converse(turn, directory, context)
    _take_in(turn, directory, session, answer)
    return session


def converse(turn: LiveTurn, directory: WorkingDirectory, context: str) -> tuple[AgentSession, str]:
    """Starts the agent, sends it the turn's prompt, and returns its answer once it has ended."""
    is_script, wait = turn.definition.agent == SCRIPT_AGENT, turn.row.wait
    is_resumption = turn.row.cause is TurnCause.RESUME
    prompt = (
        _resume_prompt(turn, wait) if wait and is_resumption else turn.row.prompt or turn.definition.prompt
    )
    context = "" if is_script else context
    turn.before_a_process()
    if turn.row.started_at is None:
        begin(turn)
        turn.transcript.say("prompt", prompt)
        turn.transcript.say("context", context)
    if directory.tracker:
        directory.tracker.may_be_behind = True
    with launch_options.launch_for(turn, directory) as launch:
        session = AgentSession(turn, directory, launch)
        try:
            return session, _send(turn, session, prompt, context)
        except RunFailed as failure:
            if is_script:
                raise commands.as_outage_if_offline(turn, failure, session.printed) from None
            raise


def reason_to_give_up(turn: LiveTurn) -> str | None:
    """Returns what the agent gave to `cannot_fix`, if it has called that in this turn."""
    reason = UntrustedFolder(turn.folder.scratch).read(CANNOT_FIX_FILE, limit=MIB)
    if reason is None:
        return None
    return turn.transcript.clean(reason.decode(errors="replace")).strip() or "It gave no reason."


def warn_if_kept_from_its_work(turn: LiveTurn, directory: WorkingDirectory, session: AgentSession) -> None:
    """Warns of a refusal or a failure that may explain the answer. Call it after the check."""
    if turn.run.checked and directory.change_id:
        return
    standing, missing = list(session.authorizer.standing_refusals.values()), turn.walls.missing_servers
    says_all_is_well = turn.outcome.is_quiet or findings.has_no_news(turn)
    got_nowhere = says_all_is_well or session.call_endings == {"failed"}
    if refusal := (standing[-1] if standing else session.refusal if got_nowhere else None):
        turn.warn(WarningKind.REFUSED, f"The agent may not have done its work: {refusal.explained()}")
    elif says_all_is_well and (missing or session.call_endings == {"failed"}):
        cause = f"lacked the MCP server {listed(missing)}" if missing else "saw every call fail"
        turn.warn(
            WarningKind.COULD_NOT_LOOK,
            f"The agent reported nothing new, but it {cause}. Read the session for why.",
        )


def begin(turn: LiveTurn) -> None:
    """Records that the agent starts, unless a budget is used up."""
    cause, now = turn.row.cause, turn.ctx.clock.now()

    def record(tx: Session, run: Run) -> None:
        if cause is TurnCause.FIRST:
            budgets.count_run(turn.ctx, tx, run)
            run.notes_digest = tool_files.notes_digest(turn.automation.notes if turn.automation else "")
        elif reached := budgets.used_up(turn.ctx, tx, run.automation_id, counting_runs=False):
            if cause is TurnCause.RESUME:
                raise UsageLimit(f"The run was cut off. {reached}", reason=Reason.OVER_BUDGET)
            raise RunFailed(Reason.OVER_BUDGET, reached)
        tx.get_one(Turn, turn.row.id).started_at = now

    turn.write(record)
    turn.row.started_at = now


def _send(turn: LiveTurn, session: AgentSession, prompt: str, context: str) -> str:
    earlier_session = None if turn.row.cause is TurnCause.REVIEW else turn.run.session_id
    try:
        return session.converse(prompt, context, resume=earlier_session)
    except CannotResume as failure:
        if turn.row.cause is TurnCause.RESUME:
            raise RunFailed(Reason.INTERRUPTED, f"The run was cut off, and cannot go on. {failure}") from None
        if turn.row.cause is TurnCause.FOLLOW_UP:
            raise
    earlier = (
        f"This continues earlier work, whose edits are in place. The task was:\n\n{turn.definition.prompt}"
    )
    turn.transcript.say("context", earlier)
    return session.converse(prompt, earlier, resume=None)


def _take_in(turn: LiveTurn, directory: WorkingDirectory, session: AgentSession, answer: str) -> None:
    outcome, is_script, is_silent = turn.outcome, turn.definition.agent == SCRIPT_AGENT, not answer.strip()
    earlier = None if is_script else outcome.answer
    outcome.answer = "\n\n".join(filter(None, [earlier, "" if is_silent else answer])) or answer
    turn.control.raise_if_interrupted()
    _collect_edits(turn, directory, session)
    declared = tool_files.declared_nothing_to_report(turn) or (is_silent and is_script)
    # A repair adds to an answer, and cannot make the run a quiet one.
    outcome.is_quiet = declared and not earlier
    if is_silent and session.was_refused and session.refusal:
        raise RunFailed(
            Reason.PERMISSION_DENIED, f"The agent gave no answer after {session.refusal.explained()}"
        )
    if is_silent and not (
        declared or directory.change_id or findings.any_reported(turn) or reason_to_give_up(turn)
    ):
        raise RunFailed(
            Reason.AGENT_ERROR,
            "The agent ended its turn with no answer and no change. "
            "Read its session, check its model, then run it again.",
        )


def _collect_edits(turn: LiveTurn, directory: WorkingDirectory, session: AgentSession) -> None:
    if not (tracker := directory.tracker):
        return
    top, known, before = tracker.git.folder, tracker.state.edited_by_hand, tracker.state.change
    edited = (Path(os.path.normpath(directory.cwd / path)) for path in session.edited_paths)
    known[:] = {*known, *(str(path.relative_to(top)) for path in edited if path.is_relative_to(top))}
    tracker.collect()
    # An attempt, or upkeep's, replaces the change only once it has passed.
    is_provisional = tracker.state.kept or turn.row.cause is TurnCause.UPKEEP
    if turn.run.check_result and tracker.state.change != before and not is_provisional:
        turn.run = turn.write(changes.forget_check)


def _resume_prompt(turn: LiveTurn, wait: Wait) -> str:
    is_an_attempt = turn.definition.measure_command and turn.run.is_active
    files = "That attempt's edits are undone" if is_an_attempt else "Your files are as you left them"
    causes = {WaitingFor.NETWORK: "a lost connection", WaitingFor.LIMIT: "a usage limit", None: "a restart"}
    return (
        f"From Dawnrun: your work was cut off by {causes[wait.waiting_for]} at "
        f"{wait.since.isoformat(timespec='seconds')}. {files}, and the processes "
        "that you started have ended. Nothing was run again, and your last call may or may not have taken "
        "effect, so look before you repeat it. Go on with the task, and end with your whole answer."
    )
