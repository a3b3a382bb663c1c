"""Polls the status of active runs on GitHub. It works from their rows alone, so a restart loses none."""

from functools import partial

from app.context import Context
from app.core.schedule.throttle import IDLE_SECONDS, JUST_WOKE_SECONDS, Throttle
from app.store import github

EVERY_SECONDS = 15.0


def poll_when_due(ctx: Context, throttle: Throttle) -> float:
    with ctx.db.read() as tx:
        if not (under_way := github.tasks_under_way(tx)):
            return IDLE_SECONDS
    if ctx.heartbeat.just_woke:
        return JUST_WOKE_SECONDS
    from app.cloud import progress

    every = min(EVERY_SECONDS, ctx.settings.github_poll_seconds)
    return throttle.keep(partial(progress.refresh_each, ctx, under_way), every=every, settings=ctx.settings)
