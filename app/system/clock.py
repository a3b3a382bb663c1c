"""The machine's time and zone. All code waits and asks the time through a Clock, which tests replace."""

import time
from datetime import UTC, datetime
from threading import Event
from zoneinfo import ZoneInfo

import tzlocal


def machine_zone() -> ZoneInfo:
    return ZoneInfo(tzlocal.get_localzone_name() or "UTC")


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def awake(self) -> float:
        """Returns seconds on a clock that stands still while the machine sleeps."""
        return time.monotonic()

    def zone(self) -> ZoneInfo:
        return machine_zone()

    def reload_zone(self) -> None:
        tzlocal.reload_localzone()

    def wait(self, event: Event, seconds: float) -> bool:
        """Waits for the event for at most so many awake seconds, and returns whether it was set."""
        return event.wait(seconds)
