"""Describes the Copilot cloud agent for a host's list of agents."""

import shutil
from functools import lru_cache

from app.agents.catalog import AgentInfo
from app.context import Context
from app.core.github.cloud import CLOUD_AGENT
from app.core.problems import Problem

ANSWER_KEPT_SECONDS = 60


def describe(ctx: Context) -> AgentInfo:
    period = ctx.clock.awake() // ANSWER_KEPT_SECONDS
    ready = bool(ctx.settings.github_token or (shutil.which("gh") and _gh_has_a_token(ctx, period=period)))
    next_step = None if ready else "Run `gh auth login`, or set `github_token`."
    return AgentInfo(CLOUD_AGENT, "Copilot cloud agent", ready, next_step, asks=False)


@lru_cache(maxsize=1)
def _gh_has_a_token(ctx: Context, *, period: float) -> bool:
    from app.github.client import connect

    try:
        with connect(ctx.settings) as github:
            return github.signed_in
    except Problem:
        return False
