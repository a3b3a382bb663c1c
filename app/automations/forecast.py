"""Works out when automations will run, for display."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from app.automations import preferences
from app.context import Context
from app.core.triggers import After, Once, Schedule, Trigger
from app.store import groups
from app.store.tables import Automation


@dataclass(frozen=True)
class Explanation:
    words: str
    zone: ZoneInfo
    next_times: list[datetime]
    # Whether the end date cuts those short, and whether all automations are paused.
    ends: bool
    paused: bool


def explain(ctx: Context, schedule: Schedule, ends_at: datetime | None, *, count: int = 5) -> Explanation:
    zone = schedule.zone_on(ctx.clock.zone())
    upcoming = islice(schedule.cron().upcoming(ctx.clock.now(), zone), count)
    times = [time.astimezone(zone) for time in upcoming if ends_at is None or time < ends_at]
    return Explanation(schedule.in_words(), zone, times, len(times) < count, preferences.read(ctx).paused)


def trigger_in_words(ctx: Context, trigger: Trigger, *, of_group: bool = False) -> str:
    """Describes a trigger with the name of the automation that it follows, and in local time.

    `of_group` is for a group that follows another as a whole.
    """
    if isinstance(trigger, Once):
        return f"Once, on {trigger.at.astimezone(ctx.clock.zone()):%-d %b %Y at %H:%M}"
    if isinstance(trigger, After):
        with ctx.db.read() as tx:
            source = tx.get(Automation, trigger.automation_id)
            if source and source.group_id and of_group:
                return trigger.in_words(groups.get(tx, source.group_id).settings.name)
        return trigger.in_words(source.name if source else None)
    return trigger.in_words()


def coming_runs(
    ctx: Context, automation: Automation, *, until: datetime, apart: timedelta
) -> Iterator[datetime]:
    """Yields the slots before `until`, leaving out any that is within `apart` of the one before."""
    if (slot := automation.next_run_at) is None:
        return
    definition = automation.definition
    end = min(until, definition.ends_at or until)
    if isinstance(definition.trigger, Once) and slot < end:
        yield slot
    while isinstance(schedule := definition.trigger, Schedule) and slot < end:
        yield slot
        slot = schedule.cron().next_after(slot + apart, schedule.zone_on(ctx.clock.zone()))


def next_run_at(automation: Automation) -> datetime | None:
    """Returns the next slot. The stored time may instead be the end date, at which nothing runs."""
    due = automation.next_run_at
    definition = automation.readable_definition if due else None
    return due if definition and due != definition.ends_at else None
