"""The way of a turn, from its claim to its record."""

import logging

from app.core.definition import UPDATER_AGENT
from app.core.github.cloud import CLOUD_AGENT
from app.core.problems import Problem
from app.core.runs.statuses import Cause, Reason, RunEnded, RunFailed, TurnCause
from app.runs import settling
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.steps import (
    agent,
    briefing,
    check,
    findings,
    gate,
    measure,
    other_changes,
    publish,
    second_opinion,
    upkeep,
    workspace,
)
from app.runs.steps.prepare import prepare
from app.runs.updating import updater
from app.store.database import Fenced

log = logging.getLogger(__name__)


def execute(turn: LiveTurn) -> None:
    """Takes a turn. Whatever happens on the way, its processes end and its outcome is settled."""
    try:
        with turn.under_way(), findings.collected(turn):
            _take(turn)
    except publish.HandedOver:
        return
    except Exception as error:
        # What a halted agent says on its way out is not the cause.
        turn.outcome.ending = turn.control.interruption or _as_ending(turn, error)
    _settle(turn)


def _take(turn: LiveTurn) -> None:
    if turn.row.prompt and not (turn.row.cause.goes_on or turn.row.wait):
        # First, so that what the user typed is kept even if the agent never starts.
        turn.transcript.say("prompt", turn.row.prompt)
    commits = prepare(turn)
    if turn.is_fresh and turn.automation:
        gate.skip_if_not_needed(turn, commits)
    if turn.definition.agent == CLOUD_AGENT:
        publish.hand_over(turn)
    if turn.row.cause.is_on_todays_base:
        upkeep.take_turn(turn)
        return
    if turn.row.cause is TurnCause.REVIEW:
        turn.definition = second_opinion.rights(turn.definition)
    with workspace.opened(turn) as directory:
        if turn.run.cause is Cause.TRIAL:
            check.try_on_base(turn, directory)
        elif turn.row.cause is TurnCause.REVIEW:
            second_opinion.take_turn(turn, directory)
        elif turn.row.cause.has_agent and turn.definition.agent == UPDATER_AGENT:
            updater.Updater(turn, directory).keep_what_passes()
            turn.transcript.notice(other_changes.drop_if_repeated(turn, directory))
        elif turn.definition.measure_command and turn.run.is_active:
            measure.take_attempt(turn, directory, briefing.in_words(turn, commits))
        elif turn.row.cause.has_agent:
            _work(turn, directory, briefing.in_words(turn, commits))
        else:
            turn.transcript.notice("Checking again, on request.")
            # An edit by hand has taken its verdict away.
            if not turn.run.check_result:
                measure.read_again(turn, directory)
            check.require_passing(turn, directory)
    if not turn.outcome.next_turn:
        other_changes.retire_replaced(turn)
        workspace.commit_to_lasting_branch(turn, directory)
        publish.to_github(turn)


def _work(turn: LiveTurn, directory: WorkingDirectory, context: str) -> None:
    before, cause = directory.change_id, turn.row.cause
    update = updater.to_fix(turn) if turn.run.is_active else None
    if update and cause is TurnCause.FIRST:
        if not (broken := updater.Updater(turn, directory).make_one(update)):
            return
        context = f"{context}\n\n{broken}"
    elif cause is TurnCause.FIRST:
        context = "\n\n".join(filter(None, [context, check.before_agent(turn, directory)]))
    session = agent.take_turn(turn, directory, context)
    if update:
        updater.require_kept(turn, directory, update)
    gave_up = other_changes.drop_if_repeated(turn, directory) or agent.reason_to_give_up(turn)
    if directory.change_id != before:
        measure.read_again(turn, directory)
    # A mere question leaves the change, and so its check, as they were.
    if cause is not TurnCause.FOLLOW_UP or directory.tracker is None or directory.change_id != before:
        has_edited = directory.tracker is None or directory.change_id != before or cause is TurnCause.RESUME
        check.after_agent(turn, directory, has_edited=has_edited, gave_up=gave_up)
    if turn.run.is_active:
        agent.warn_if_kept_from_its_work(turn, directory, session)
    second_opinion.ask_if_due(turn, directory)


def _settle(turn: LiveTurn) -> None:
    outcome, clock = turn.outcome, turn.ctx.clock
    try:
        if outcome.ending:
            outcome.ending.args = (turn.transcript.clean(str(outcome.ending)),)
        if turn.control.interruption:
            outcome.next_turn = None
        measure.keep_what_was_won(turn)
        outcome.answer = outcome.answer and turn.transcript.readable(outcome.answer)
        outcome.seconds_left = turn.control.seconds_left
        turn.transcript.flush()
        turn.write(lambda tx, run: settling.settle(tx, run, outcome, now=clock.now(), zone=clock.zone()))
    except Fenced:
        raise
    except Exception as error:
        # Left as it is, the run would look active for ever, and its automation would never run again.
        failure = _as_ending(turn, error)
        turn.write(lambda tx, run: settling.end_plainly(tx, run, failure, now=clock.now()))


def _as_ending(turn: LiveTurn, error: Exception) -> RunEnded:
    if isinstance(error, RunEnded):
        return error
    if isinstance(error, Problem):
        return RunFailed(Reason.WORKSPACE_ERROR, str(error))
    if isinstance(error, OSError):
        fix = "Check that the disk has room, and the folder's permissions."
        return RunFailed(Reason.WORKSPACE_ERROR, f"A file could not be used: {error}. {fix}")
    log.error("Run %s met a fault in Dawnrun.", turn.run.id, exc_info=error)
    return RunFailed(Reason.AGENT_ERROR, f"Dawnrun met a fault of its own: {error!r}. Its log has more.")
