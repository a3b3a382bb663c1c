"""The machine's time and zone. All code waits and asks the time through a Clock, which tests replace."""

import logging
import os
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from threading import Event
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import tzlocal

HOUR = 3600

log = logging.getLogger(__name__)


def machine_zone() -> ZoneInfo:
    name, setting = tzlocal.get_localzone_name() or "UTC", os.environ.get("TZ", "").lstrip(":")
    return ZoneInfo(name) if setting in ("", name) else _zone_like_local_time(setting, likely=name)


@cache
def _zone_like_local_time(setting: str, *, likely: str) -> ZoneInfo:
    """Finds a named zone that agrees for the next year with a nameless one, such as `TZ=JST-9`."""
    time.tzset()
    start = int(time.time()) // HOUR * HOUR
    offsets = {at: time.localtime(at).tm_gmtoff for at in range(start, start + 366 * 24 * HOUR, HOUR)}
    for name in sorted(
        available_timezones(),
        key=lambda name: (name != likely, not name.startswith("Etc/"), "/" not in name, name),
    ):
        zone = ZoneInfo.no_cache(name)
        if all(
            datetime.fromtimestamp(at, zone).utcoffset() == timedelta(seconds=offset)
            for at, offset in offsets.items()
        ):
            return ZoneInfo(name)
    log.warning("No zone matches TZ=%s, so schedules follow UTC. Give it a name such as Asia/Tokyo.", setting)
    return ZoneInfo("UTC")


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def awake(self) -> float:
        """Returns seconds on a clock that stands still while the machine sleeps."""
        return time.monotonic()

    def zone(self) -> ZoneInfo:
        return machine_zone()

    def reload_zone(self) -> None:
        # It reads the name again, and only then objects to a `TZ` that is none.
        with suppress(ZoneInfoNotFoundError, ValueError):
            tzlocal.reload_localzone()

    def wait(self, event: Event, seconds: float) -> bool:
        """Waits for the event for at most so many awake seconds, and returns whether it was set."""
        return event.wait(seconds)
