"""Converts between Dawnrun's triggers, in local time, and a cloud automation's trigger map, in UTC."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import ValidationError

from app.core.github.trigger import CHOICES, CLOUD_EVENTS, FILTERS, GitHubTrigger
from app.core.problems import Invalid
from app.core.triggers import DAYS, Daily, Manual, Trigger, Weekly

TriggerMap = dict[str, Any]

_INTERVAL_KEYS = ("cadence", "hour_utc", "minute_utc", "day_of_week")
_QUARTERS = (0, 15, 30, 45)


def from_trigger_map(
    triggers: TriggerMap, *, repository: str, include_non_writers: bool, local_now: datetime
) -> tuple[Trigger, tuple[str, ...]]:
    """Reads GitHub's map as one trigger, and the ids of the entries which that can't express.

    `local_now` is the present in the user's zone, whose offset converts the times.
    """
    offset, events = _offset(local_now), _read_events(triggers, repository, include_non_writers)
    trigger = events or _read_interval(triggers.get("interval"), offset) or Manual()
    return trigger, tuple(name for name in triggers if name not in _entries(trigger, offset))


def to_trigger_map(
    trigger: Trigger, *, repository: str, local_now: datetime, saved: TriggerMap | None = None
) -> TriggerMap:
    """Returns the whole map to send. What Dawnrun doesn't understand in `saved` is carried over."""
    if isinstance(trigger, GitHubTrigger) and trigger.repository.lower() not in ("", repository.lower()):
        raise Invalid(
            f"A cloud automation sees only its own repository's events. Watch {repository}, or run locally.",
            field="trigger.repository",
        )
    if isinstance(trigger, GitHubTrigger) and (local := set(trigger.events) - CLOUD_EVENTS.keys()):
        raise Invalid(
            f"The cloud has no {min(local)} event. Remove it, or run locally.", field="trigger.events"
        )
    saved, offset = saved or {}, _offset(local_now)
    before, read_only = from_trigger_map(
        saved, repository=repository, include_non_writers=False, local_now=local_now
    )
    entries = _entries(trigger, offset)
    if entries == _entries(before, offset):
        return saved
    if taken := [name for name in entries if name in read_only]:
        what = "schedule" if taken[0] == "interval" else f"trigger “{taken[0].replace('_', ' ')}”"
        raise Invalid(
            f"This would overwrite the {what}, which Dawnrun can't edit. Change it on GitHub.",
            field="trigger",
        )
    edited = {name: _unknown_keys(name, saved.get(name, {})) | entry for name, entry in entries.items()}
    return {name: saved[name] for name in read_only} | edited


def was_saved(sent: TriggerMap, saved: TriggerMap) -> bool:
    """Returns whether GitHub saved what was sent.

    It may add defaults, but must not keep a trigger or a filter that was removed.
    """
    return sent.keys() == saved.keys() and all(
        (saved[name].get(key) or None) == (entry.get(key) or None)
        for name, entry in sent.items()
        if isinstance(entry, dict) and isinstance(saved[name], dict)
        for key in (*entry, *FILTERS)
    )


def _unknown_keys(name: str, entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in CLOUD_EVENTS.get(name, _INTERVAL_KEYS)}


def _entries(trigger: Trigger, offset: timedelta) -> TriggerMap:
    match trigger:
        case Manual():
            return {}
        case Daily() | Weekly():
            return {"interval": _interval(trigger, offset)}
        case GitHubTrigger():
            return {event: _filters(trigger, event) for event in trigger.events}
    raise Invalid(
        f"The cloud has no {trigger.kind} trigger. Choose manual, daily, weekly or events, or run locally.",
        field="trigger",
    )


def _filters(trigger: GitHubTrigger, event: str) -> dict[str, Any]:
    # GitHub requires the choices, so "any" is spelled as all of them.
    required = {name: choices for name, choices in CHOICES.items() if name in CLOUD_EVENTS[event]}
    filters = required | trigger.filters_of(event)
    return {name: value if isinstance(value, str) else list(value) for name, value in filters.items()}


def _read_events(triggers: TriggerMap, repository: str, include_non_writers: bool) -> GitHubTrigger | None:
    """Combines as many of the map's events as can share one set of filters into one trigger."""
    trigger = None
    taken: TriggerMap = {}
    for event in CLOUD_EVENTS:
        if not isinstance(entry := triggers.get(event), dict):
            continue
        trial = taken | {event: {name: entry[name] for name in CLOUD_EVENTS[event] if entry.get(name)}}
        fields = {name: value for filters in trial.values() for name, value in filters.items()}
        try:
            wider = GitHubTrigger(
                repository=repository, events=tuple(trial), include_non_writers=include_non_writers, **fields
            )
        except ValidationError:
            continue
        if all(_filters(wider, name) == filters for name, filters in trial.items()):
            trigger, taken = wider, trial
    return trigger


def _interval(schedule: Daily | Weekly, offset: timedelta) -> dict[str, Any]:
    hour, minute = map(int, schedule.time.split(":"))
    day = DAYS.index(schedule.day) if isinstance(schedule, Weekly) else 0
    day, hour, minute = _shift(day, hour, minute, by=-offset)
    if minute not in _QUARTERS:
        raise Invalid(
            f"The cloud runs on quarter hours, and {schedule.time} isn't one. Use :00, :15, :30 or :45.",
            field="trigger.time",
        )
    interval = {"cadence": [schedule.kind], "hour_utc": hour, "minute_utc": minute}
    return interval | {"day_of_week": day} if isinstance(schedule, Weekly) else interval


def _read_interval(interval: object, offset: timedelta) -> Daily | Weekly | None:
    if not isinstance(interval, dict) or interval.get("cadence") not in (["daily"], ["weekly"]):
        return None
    day = interval.get("day_of_week", 1)
    hour, minute = interval.get("hour_utc", 0), interval.get("minute_utc", 0)
    if day not in range(7) or hour not in range(24) or minute not in _QUARTERS:
        return None
    day, hour, minute = _shift(day, hour, minute, by=offset)
    time = f"{hour:02}:{minute:02}"
    return Daily(time=time) if interval["cadence"] == ["daily"] else Weekly(time=time, day=DAYS[day])


def _shift(day: int, hour: int, minute: int, *, by: timedelta) -> tuple[int, int, int]:
    moved = timedelta(days=day, hours=hour, minutes=minute) + by
    return moved.days % 7, *divmod(moved.seconds // 60, 60)


def _offset(local_now: datetime) -> timedelta:
    return local_now.utcoffset() or timedelta()
