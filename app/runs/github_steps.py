"""The pipeline's steps that reach GitHub. Its client is loaded only by a run that takes one."""

from app.core.cloud import CLOUD_AGENT
from app.core.definition import GitHubWrites
from app.runs.briefing import Briefing
from app.runs.live import LiveRun


class HandedOver(Exception):
    """Leaves the pipeline with the run still going, on GitHub."""


def hand_over_if_cloud_agent(run: LiveRun, briefing: Briefing) -> None:
    if run.definition.agent == CLOUD_AGENT:
        from app.runs import delegating

        run.begin()
        delegating.hand_over(run, briefing.event)
        raise HandedOver


def make_ticked_writes(run: LiveRun, briefing: Briefing) -> None:
    if run.definition.github_writes != GitHubWrites():
        from app.runs import publishing

        publishing.publish(run, briefing.event)
