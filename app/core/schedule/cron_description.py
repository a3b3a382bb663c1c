"""Describes a cron expression in English, from the values that it allows rather than from its text."""

from collections.abc import Callable, Sequence
from itertools import groupby

from app.core.schedule.cron_fields import MONTH_NAMES, WEEKDAY_NAMES, Fields, Values

_MAX_TIMES_LISTED = 4


def describe(fields: Fields) -> str:
    times = _times(fields.minutes, fields.hours)
    dates = _dates(fields) or ("every day" if times.startswith("At ") else "")
    return f"{times}, {dates}" if dates else times


def _times(minutes: Values, hours: Values) -> str:
    times = [f"{hour:02}:{minute:02}" for hour in hours for minute in minutes]
    if len(times) <= _MAX_TIMES_LISTED:
        return f"At {_joined(times)}"
    past = _spans(minutes, ":{:02}".format)
    at = "" if minutes == (0,) else f" at {past}"
    span = f" from {times[0]} to {times[-1]}"
    minute_step, hour_step = _cycle_step(minutes, 60), _cycle_step(hours, 24)
    if minute_step and len(minutes) > 1:
        every = _every(minute_step, "minute")
        if _even_step(hours) == 1:
            return every if len(hours) == 24 else every + span
        return f"{every} during {_hours(hours)}"
    if hour_step and len(hours) > 1:
        return _every(hour_step, "hour") + at
    if len(minutes) == 1:
        step = _even_step(hours)
        return _every(step, "hour") + span if step else f"At {_joined(times)}"
    return f"At {past} during {_hours(hours)}"


def _hours(hours: Values) -> str:
    if len(hours) > 3 and (step := _cycle_step(hours, 24)):
        return f"every {_ordinal(step)} hour"
    return f"{'hour' if len(hours) == 1 else 'hours'} {_spans(hours, '{:02}'.format)}"


def _dates(fields: Fields) -> str:
    months = _spans(fields.months, lambda month: MONTH_NAMES[month - 1]) if len(fields.months) < 12 else ""
    if fields.days and not fields.weekdays:
        return _days(fields.days, of=months or "the month")
    days = _weekdays(fields.weekdays) if fields.weekdays else ""
    if fields.days:
        days = f"{_days(fields.days, of='the month')} or {days}"
    return ", ".join(filter(None, (days, months and f"in {months}")))


def _days(days: Values, *, of: str) -> str:
    if days == tuple(range(1, 32, 2)):
        return f"on odd days of {of}"
    if days == tuple(range(2, 32, 2)):
        return f"on even days of {of}"
    return f"on the {_spans(days, _ordinal)} of {of}"


def _weekdays(weekdays: Values) -> str:
    # Weeks start on Monday, unless that would cut a range such as Sunday to Thursday in two.
    if _even_step(weekdays) != 1:
        weekdays = tuple(sorted(weekday or 7 for weekday in weekdays))
    words = _spans(weekdays, lambda weekday: WEEKDAY_NAMES[weekday % 7])
    return words if len(weekdays) > 2 and _even_step(weekdays) == 1 else f"on {words}"


def _even_step(values: Values) -> int | None:
    step = values[1] - values[0] if len(values) > 1 else 1
    return step if values == tuple(range(values[0], values[-1] + 1, step)) else None


def _cycle_step(values: Values, cycle: int) -> int | None:
    """Returns the step between values if it also holds into the next cycle, as for */15 but not */45."""
    step = cycle // len(values)
    return step if cycle % step == 0 and values == tuple(range(0, cycle, step)) else None


def _every(step: int, unit: str) -> str:
    return f"Every {unit}" if step == 1 else f"Every {step} {unit}s"


def _spans(values: Values, name: Callable[[int], str]) -> str:
    """Lists the values, writing three or more consecutive ones as "a to b"."""
    parts: list[str] = []
    for _, run in groupby(enumerate(values), key=lambda pair: pair[1] - pair[0]):
        names = [name(value) for _, value in run]
        parts += [f"{names[0]} to {names[-1]}"] if len(names) > 2 else names
    return _joined(parts)


def _joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def _ordinal(number: int) -> str:
    suffix = "th" if 10 < number < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
