"""The pipeline's steps that reach GitHub. Its client is loaded only by a run that takes one."""

from app.core.definition import GitHubWrites
from app.core.github.cloud import CLOUD_AGENT
from app.runs.execution.live import LiveRun
from app.runs.steps.briefing import Briefing


class HandedOver(Exception):
    """Leaves the pipeline with the run still going, on GitHub."""


def hand_over_if_cloud_agent(run: LiveRun, briefing: Briefing) -> None:
    if run.definition.agent == CLOUD_AGENT:
        from app.runs.steps import hand_over

        run.begin()
        hand_over.hand_over(run, briefing.event)
        raise HandedOver


def make_ticked_writes(run: LiveRun, briefing: Briefing) -> None:
    if run.definition.github_writes != GitHubWrites():
        from app.runs.steps import publish

        publish.publish(run, briefing.event)
