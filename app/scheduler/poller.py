"""Polls GitHub for events, and for the status of its runs. Both work from rows, so a restart loses none."""

from collections.abc import Callable
from functools import partial

from app.automations.triggers.github import poll_now
from app.context import Context
from app.core.schedule.delays import IDLE_SECONDS, JUST_WOKE_SECONDS
from app.store import github, preferences

TASKS_EVERY_SECONDS = 15.0


class Poller:
    """Paces one of the two polls, however often it is woken. Each returns the seconds until it is due."""

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._settings, self._not_before = ctx, ctx.settings, 0.0

    def poll_events(self) -> float:
        ctx = self._ctx
        with ctx.db.read() as tx:
            if not (watching := github.watching(tx)) or preferences.read(tx).paused:
                return IDLE_SECONDS
        return self._when_due(partial(poll_now, ctx, watching), every=ctx.settings.github_poll_seconds)

    def poll_tasks(self) -> float:
        ctx = self._ctx
        with ctx.db.read() as tx:
            if not (under_way := github.tasks_under_way(tx)):
                return IDLE_SECONDS
        from app.cloud import target

        every = min(TASKS_EVERY_SECONDS, ctx.settings.github_poll_seconds)
        return self._when_due(partial(target.refresh_each, ctx, under_way), every=every)

    def _when_due(self, poll: Callable[[], float], *, every: float) -> float:
        """Calls `poll` once `every` or the longer wait that it returned has passed, or settings change."""
        ctx = self._ctx
        if ctx.heartbeat.just_woke:
            return JUST_WOKE_SECONDS
        if ctx.clock.awake() >= self._not_before or ctx.settings is not self._settings:
            self._settings = ctx.settings
            seconds = max(poll(), every)
            self._not_before = ctx.clock.awake() + seconds
        return self._not_before - ctx.clock.awake()
