"""Time as the machine tells it. Everything that waits or asks the time goes through a Clock."""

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
        """Seconds on a clock that stands still while the machine sleeps."""
        return time.monotonic()

    def zone(self) -> ZoneInfo:
        return machine_zone()

    def look_at_zone_again(self) -> None:
        tzlocal.reload_localzone()

    def wait(self, event: Event, seconds: float) -> bool:
        """Wait for the event for so many awake seconds, and say whether it came."""
        return event.wait(seconds)
