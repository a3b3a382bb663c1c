"""The times at which a cron expression fires. Whole days are counted without visiting each slot."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cached_property, lru_cache
from itertools import count
from zoneinfo import ZoneInfo

from app.core.schedule.cron_description import describe
from app.core.schedule.cron_fields import Fields, read_fields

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
        slots, latest, previous = 1, first, None
        for start, offsets in self._days(first, zone):
            due = bisect_right(offsets, now - start)
            slots += due
            for offset in offsets[max(due - 2, 0) : due]:
                previous, latest = latest, start + offset
            if due < len(offsets):
                break
        return Backlog(slots, latest, previous)

    def _days(self, after: datetime, zone: ZoneInfo) -> Iterator[tuple[datetime, Sequence[timedelta]]]:
        """Yields each matching day's start in UTC, with the offsets from it of its slots after `after`."""
        after = after.astimezone(UTC)
        today = after.astimezone(zone).date()
        for day in filter(self.fields.allow, (today + timedelta(days) for days in count())):
            midnight = datetime.combine(day, time(), zone)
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
        slots = {slot for offset in self._times_of_day for slot in self._instants(midnight + offset)}
        return sorted(slot - start for slot in slots)

    def _instants(self, local_time: datetime) -> tuple[datetime, ...]:
        """Returns the instants at which a local time fires on a day when the clocks change."""
        first_pass, second_pass = _utc_readings(local_time)
        if first_pass <= second_pass:
            return (first_pass,) if self.fields.fixed_time else (first_pass, second_pass)
        # It is in the gap, where a fixed time moves to the gap's end.
        while first_pass > second_pass:
            first_pass, second_pass = _utc_readings(local_time := local_time + _MINUTE)
        return (first_pass,) if self.fields.fixed_time else ()

    @cached_property
    def _times_of_day(self) -> Sequence[timedelta]:
        hours, minutes = self.fields.hours, self.fields.minutes
        return [timedelta(hours=hour, minutes=minute) for hour in hours for minute in minutes]


def _utc_readings(local_time: datetime) -> tuple[datetime, datetime]:
    """Converts a local time to UTC with fold 0 and with fold 1.

    The two are equal for an ordinary time, in order for a repeated one, and reversed for one in a gap.
    """
    return local_time.astimezone(UTC), local_time.replace(fold=1).astimezone(UTC)
