"""The times at which a cron expression fires.

croniter finds the days. The times within a day are placed here, because croniter runs a fixed
time twice in a repeated hour, and because whole days can then be counted without visiting each slot.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from croniter import croniter

from app.core.schedule.cron_description import describe
from app.core.schedule.cron_fields import Fields, Values, read_fields

_MINUTE = timedelta(minutes=1)
_LAST_MINUTE = timedelta(hours=23, minutes=59)


@dataclass(frozen=True)
class Backlog:
    """How many slots have come due, the latest of them, and the one before it."""

    count: int
    latest: datetime
    previous: datetime | None


@dataclass(frozen=True)
class Cron:
    fields: Fields

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(expression: str) -> "Cron":
        return Cron(read_fields(expression))

    def in_words(self) -> str:
        return describe(self.fields)

    def next_after(self, after: datetime, zone: ZoneInfo) -> datetime:
        return next(self.upcoming(after, zone))

    def upcoming(self, after: datetime, zone: ZoneInfo) -> Iterator[datetime]:
        """Yields every slot strictly after `after`, in UTC."""
        for start, offsets in self._days(after, zone):
            for offset in offsets:
                yield start + offset

    def backlog(self, first: datetime, now: datetime, zone: ZoneInfo) -> Backlog:
        """Counts the slots from `first` up to `now`, both included."""
        first = first.astimezone(UTC)
        if now < first.replace(second=0, microsecond=0) + _MINUTE:
            return Backlog(1, first, None)
        count, latest, previous = 1, first, None
        for start, offsets in self._days(first, zone):
            due = bisect_right(offsets, now - start)
            count += due
            for offset in offsets[max(due - 2, 0) : due]:
                previous, latest = latest, start + offset
            if due < len(offsets):
                break
        return Backlog(count, latest, previous)

    def _days(self, after: datetime, zone: ZoneInfo) -> Iterator[tuple[datetime, Sequence[timedelta]]]:
        """Yields each matching day's start in UTC, with the offsets from it of its slots after `after`."""
        after = after.astimezone(UTC)
        today = after.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0, fold=0, tzinfo=None)
        midnights = croniter(self._days_expression, today - _MINUTE)
        while True:
            midnight = midnights.get_next(datetime).replace(tzinfo=zone)
            start, offsets = midnight.astimezone(UTC), self._offsets_from(midnight)
            if remaining := offsets[bisect_right(offsets, after - start) :]:
                yield start, remaining
                # A slot moved to the end of a spring gap can equal the next day's first, and must not come
                # twice.
                after = start + remaining[-1]

    def _offsets_from(self, midnight: datetime) -> Sequence[timedelta]:
        if midnight.utcoffset() == (midnight + _LAST_MINUTE).replace(fold=1).utcoffset():
            return self._times_of_day
        start = midnight.astimezone(UTC)
        slots = {slot for time in self._times_of_day for slot in self._instants(midnight + time)}
        return sorted(slot - start for slot in slots)

    def _instants(self, local_time: datetime) -> tuple[datetime, ...]:
        """Returns the instants at which a local time fires on a day when the clocks change."""
        first_pass, second_pass = _utc_readings(local_time)
        if first_pass <= second_pass:
            return (first_pass,) if self.fields.fixed_time else (first_pass, second_pass)
        return (_end_of_gap(local_time),) if self.fields.fixed_time else ()

    @cached_property
    def _times_of_day(self) -> Sequence[timedelta]:
        hours, minutes = self.fields.hours, self.fields.minutes
        return [timedelta(hours=hour, minutes=minute) for hour in hours for minute in minutes]

    @cached_property
    def _days_expression(self) -> str:
        # Values are written as lists, because croniter reads the range 9-9 as the whole cycle.
        months = self.fields.months if len(self.fields.months) < 12 else None
        return "0 0 " + " ".join(map(_as_cron_list, (self.fields.days, months, self.fields.weekdays)))


def _as_cron_list(values: Values | None) -> str:
    return ",".join(map(str, values)) if values else "*"


def _utc_readings(local_time: datetime) -> tuple[datetime, datetime]:
    """Converts a local time to UTC with fold 0 and with fold 1.

    The two are equal for an ordinary time, in order for a repeated one, and reversed for one in a gap.
    """
    return local_time.astimezone(UTC), local_time.replace(fold=1).astimezone(UTC)


def _end_of_gap(local_time: datetime) -> datetime:
    while (passes := _utc_readings(local_time))[0] > passes[1]:
        local_time += _MINUTE
    return passes[0]
