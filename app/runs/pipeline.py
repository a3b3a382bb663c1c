"""The way of a run, from its claim to its record."""

import logging

from app.core.definition import GitHubWrites
from app.core.github.cloud import CLOUD_AGENT
from app.core.problems import Problem
from app.core.runs.statuses import Cause, Reason, RunEnded, RunFailed, TurnCause
from app.runs.delivery import first_attempt
from app.runs.execution import budgets
from app.runs.execution.live import LiveRun
from app.runs.steps import admission, agent, check, findings, gate, record, variables, workspace
from app.runs.steps.briefing import Briefing, brief
from app.runs.steps.check_again import check_again
from app.runs.steps.hand_over import hand_over
from app.store.database import Fenced

log = logging.getLogger(__name__)


def carry_out(run: LiveRun) -> None:
    admission.require_allowed(run)
    variables.set_variables(run)
    briefing = brief(run)
    if not run.continues:
        gate.skip_if_not_needed(run, briefing)
        budgets.require_room(run)
    if run.definition.agent == CLOUD_AGENT:
        _hand_over(run, briefing)
    with workspace.prepared(run) as directory:
        first_check = check.before_agent(run, directory)
        with agent.ready(run, directory) as worker:
            if run.earlier_wait and run.earlier_wait.resumptions:
                worker.resume(run.earlier_wait)
            else:
                worker.take_first_turn(briefing.in_words(first_check))
            check.check_and_repair(run, directory, worker)
            worker.warn_if_kept_from_its_work()
    _publish(run, briefing)


def follow_up(run: LiveRun, prompt: str) -> None:
    # First, so that what the user typed is kept even if the agent never starts.
    run.transcript.say("prompt", prompt)
    admission.require_allowed(run)
    variables.set_variables(run)
    with workspace.prepared(run) as directory, agent.ready(run, directory) as worker:
        before = directory.change_id
        worker.follow_up(prompt)
        # A mere question leaves the change, and so its check, as they were.
        if directory.tracker is None or directory.change_id != before:
            check.check_and_repair(run, directory, worker)


def try_commands(run: LiveRun) -> None:
    """Try in the dialog: setup and the check in a new worktree, with no agent."""
    admission.load_policy_for(run)
    variables.set_variables(run)
    brief(run)
    with workspace.prepared(run) as directory:
        check.try_on_base(run, directory)


def execute(run: LiveRun) -> None:
    """Whatever happens on the way, the run's processes end and its outcome is recorded."""
    try:
        with run.supervised(), findings.collected(run):
            if run.queued and run.queued.cause in (TurnCause.CHECK, TurnCause.CHECK_ON_NEW_BASE):
                check_again(run, run.queued.cause)
            elif run.queued:
                follow_up(run, run.queued.prompt or "")
            elif run.row.cause is Cause.TRIAL:
                try_commands(run)
            else:
                carry_out(run)
    except HandedOver:
        return
    except Exception as error:
        # What a halted agent says on its way out is not the cause.
        _record(run, run.interruption or _as_ending(run, error))
    else:
        _record(run, None)


class HandedOver(Exception):
    """Leaves the pipeline with the run still going, in the outbox and then on GitHub."""


def _hand_over(run: LiveRun, briefing: Briefing) -> None:
    hand_over(run, briefing.event)
    first_attempt.start(run)
    raise HandedOver


def _publish(run: LiveRun, briefing: Briefing) -> None:
    if run.definition.github_writes != GitHubWrites():
        # It loads GitHub's client, which most servers never need.
        from app.runs.steps.publish import publish

        publish(run, briefing.repository_event)
        first_attempt.wait_for_writes(run)


def _record(run: LiveRun, ending: RunEnded | None) -> None:
    try:
        record.record(run, ending)
    except Fenced:
        raise
    except Exception as error:
        # Left as it is, the run would look active for ever, and its automation would never run again.
        failure, clock = _as_ending(run, error), run.ctx.clock
        run.write(lambda tx, row: record.end_plainly(tx, row, failure, now=clock.now()))


def _as_ending(run: LiveRun, error: Exception) -> RunEnded:
    if isinstance(error, RunEnded):
        return error
    if isinstance(error, Problem):
        return RunFailed(Reason.WORKSPACE_ERROR, str(error))
    if isinstance(error, OSError):
        fix = "Check that the disk has room, and the folder's permissions."
        return RunFailed(Reason.WORKSPACE_ERROR, f"A file could not be used: {error}. {fix}")
    log.error("Run %s met a fault in Dawnrun.", run.id, exc_info=error)
    return RunFailed(Reason.AGENT_ERROR, f"Dawnrun met a fault of its own: {error!r}. Its log has more.")
