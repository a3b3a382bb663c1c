"""Decides whether each due slot of a schedule is run, caught up or skipped."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from app.core.definition import Definition
from app.core.runs.statuses import Cause, Reason, Status
from app.core.schedule.cron import Backlog
from app.core.text.formatting import counted, span
from app.core.triggers import Hourly, Once, Schedule

LATE = timedelta(seconds=60)
INSTANT = timedelta(microseconds=1)
FEW_SLOTS, FEW_DAYS = 5, timedelta(days=7)


@dataclass(frozen=True)
class Slot:
    """The run to record for one slot, or for several missed ones."""

    due_at: datetime
    cause: Cause = Cause.SCHEDULE
    status: Status = Status.PENDING
    reason: Reason | None = None
    message: str | None = None
    missed_count: int | None = None
    missed_until: datetime | None = None


def next_due(definition: Definition, *, after: datetime, machine_zone: ZoneInfo) -> datetime | None:
    """Returns the automation's next slot or its end date, whichever comes first."""
    if not definition.enabled or definition.cloud:
        return None
    trigger = definition.trigger
    slot = _next_slot(trigger, after.astimezone(UTC), machine_zone) if isinstance(trigger, Schedule) else None
    if isinstance(trigger, Once) and trigger.at > after:
        slot = trigger.at
    return min(filter(None, (slot, definition.ends_at)), default=None)


def has_ended(definition: Definition, *, now: datetime) -> bool:
    return definition.ends_at is not None and definition.ends_at <= now


def resolve_due_slots(
    definition: Definition, due_at: datetime, *, now: datetime, machine_zone: ZoneInfo, busy: bool
) -> list[Slot]:
    """Returns records that cover every slot from `due_at` until now, oldest first. At most one runs."""
    trigger = definition.trigger
    until = min(now, definition.ends_at - INSTANT) if definition.ends_at else now
    if not isinstance(trigger, Schedule | Once) or due_at > until:
        return []
    if isinstance(trigger, Once):
        backlog = Backlog(count=1, previous=None, latest=trigger.at)
    else:
        backlog = trigger.cron().backlog(due_at, until, trigger.zone_on(machine_zone))
    late = now - backlog.latest >= LATE
    if late and (why_not := _why_no_catch_up(definition, backlog.latest, now)):
        return [_missed(due_at, backlog.latest, backlog.count, why_not)]

    cause = Cause.CATCH_UP if late else Cause.SCHEDULE
    overlap = "The previous run was still active. Space the runs out, or give each less to do."
    latest = (
        Slot(backlog.latest, cause, Status.SKIPPED, Reason.OVERLAP, overlap)
        if busy
        else Slot(backlog.latest, cause)
    )
    if backlog.previous is None:
        return [latest]
    return [
        _missed(due_at, backlog.previous, backlog.count - 1, "Only the latest slot is caught up."),
        latest,
    ]


def due_in_new_zone(
    definition: Definition, due_at: datetime, *, old: ZoneInfo, new: ZoneInfo
) -> datetime | None:
    """Returns the next due time after the machine has changed zone.

    Tuesday's 21:00 stays Tuesday's, so that travel neither doubles nor drops a day.
    """
    same_slot = (
        due_at if isinstance(definition.trigger, Hourly) else due_at.astimezone(old).replace(tzinfo=new)
    )
    return next_due(definition, after=same_slot - INSTANT, machine_zone=new)


def due_after_clock_was_set_back(
    definition: Definition, due_at: datetime, *, now: datetime, machine_zone: ZoneInfo
) -> datetime:
    """Returns the next due time once the clock has been set back.

    The slots before `due_at` are on record already. A few are waited out; many would stop the schedule.
    """
    trigger, first = definition.trigger, next_due(definition, after=now, machine_zone=machine_zone)
    if not isinstance(trigger, Schedule) or first is None or first >= due_at:
        return due_at
    on_record = trigger.cron().backlog(first, due_at - INSTANT, trigger.zone_on(machine_zone)).count
    return due_at if on_record <= FEW_SLOTS and due_at - first <= FEW_DAYS else first


def missed_remainders(
    definition: Definition, first: datetime, last: datetime, count: int, *, machine_zone: ZoneInfo
) -> Iterator[Slot]:
    """Yields the record of several missed slots without its first, then without its first two, and so on."""
    for left in range(count - 1, 0, -1):
        if (following := next_due(definition, after=first, machine_zone=machine_zone)) is None:
            return
        first = following
        yield _missed(first, last, left, "The machine's clock has been set back since.")


# Hundreds of automations that are due together mostly share one schedule.
@lru_cache(maxsize=64)
def _next_slot(trigger: Schedule, after: datetime, machine_zone: ZoneInfo) -> datetime:
    """Returns the slot after a time in UTC. Local times in a repeated hour would share a key of the cache."""
    return trigger.cron().next_after(after, trigger.zone_on(machine_zone))


def _why_no_catch_up(definition: Definition, slot: datetime, now: datetime) -> str | None:
    limit = definition.catch_up_within_seconds
    if has_ended(definition, now=now):
        return "The end date has passed since."
    if not definition.catch_up:
        return "Catch-up is off; turn it on under “When it runs” to run late instead."
    if limit is not None and (now - slot).total_seconds() > limit:
        return f"Catch-up is limited to {span(limit)} late; change that under “When it runs”."
    return None


def _missed(first: datetime, last: datetime, count: int, why: str) -> Slot:
    message = f"{counted(count, 'slot')} passed while Dawnrun was off, asleep or paused. {why}"
    return Slot(first, Cause.SCHEDULE, Status.SKIPPED, Reason.MISSED, message, count, last)
