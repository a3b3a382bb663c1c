"""The way of a run, from its claim to its record."""

import logging

from app.core.problems import Problem
from app.core.statuses import Reason, RunEnded, RunFailed
from app.runs import outcome
from app.runs.execution import admission, budgets
from app.runs.execution.live import LiveRun
from app.runs.steps import agent, check, gate, github_steps, workspace
from app.runs.steps.briefing import brief

log = logging.getLogger(__name__)


def carry_out(run: LiveRun) -> None:
    admission.require_allowed(run)
    briefing = brief(run)
    gate.skip_if_not_needed(run, briefing)
    budgets.count_run(run)
    github_steps.hand_over_if_cloud_agent(run, briefing)
    with workspace.prepared(run) as directory, agent.at_work(run, directory, briefing) as work:
        check.check_and_repair(run, directory, work)
    github_steps.make_ticked_writes(run, briefing)


def follow_up(run: LiveRun, prompt: str) -> None:
    # First, so that what the user typed is kept even if the agent never starts.
    run.transcript.say("prompt", prompt)
    admission.require_allowed(run)
    with workspace.prepared(run) as directory:
        agent.continue_with(run, directory, prompt)


def execute(run: LiveRun) -> None:
    """Whatever happens on the way, the run's processes end and its outcome is recorded."""
    ending: RunEnded | None = None
    try:
        with run.supervised():
            if run.follow_up_prompt is None:
                carry_out(run)
            else:
                follow_up(run, run.follow_up_prompt)
    except github_steps.HandedOver:
        return
    except RunEnded as ended:
        ending = ended
    except (Problem, OSError) as trouble:
        ending = RunFailed(Reason.WORKSPACE_ERROR, _in_words(trouble))
    except Exception as error:
        log.exception("Run %s met a fault in Dawnrun.", run.id)
        ending = RunFailed(
            Reason.AGENT_ERROR, f"Dawnrun met a fault of its own: {error!r}. Its log has more."
        )
    # What a halted agent says on its way out is not the cause.
    outcome.record(run, (run.interruption or ending) if ending else None)


def _in_words(trouble: Problem | OSError) -> str:
    if isinstance(trouble, Problem):
        return str(trouble)
    return f"A file could not be used: {trouble}. Check that the disk has room, and the folder's permissions."
