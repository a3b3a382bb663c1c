from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from app.system.clock import Clock

FRIDAY_NOON = datetime(2027, 1, 8, 12, tzinfo=UTC)
# How often, in real time, a waiting thread looks whether the test has moved the clock.
LOOK_SECONDS = 0.05


class FakeClock(Clock):
    """Stands still until a test moves it."""

    def __init__(self, now=FRIDAY_NOON, zone="UTC"):
        self._now, self._awake, self._zone = now, 1000.0, ZoneInfo(zone)
        self.waiting_for = []

    def now(self):
        return self._now

    def awake(self):
        return self._awake

    def zone(self):
        return self._zone

    def reload_zone(self):
        pass

    def wait(self, event, seconds):
        deadline = self._awake + seconds
        self.waiting_for.append(seconds)
        try:
            # Short waits are the kind that callers repeat, so they may end early.
            while not event.wait(LOOK_SECONDS) and self._awake < deadline and seconds > 10:
                pass
        finally:
            self.waiting_for.remove(seconds)
        return event.is_set()

    def stay_awake(self, **span):
        self._now += timedelta(**span)
        self._awake += timedelta(**span).total_seconds()

    def sleep(self, **span):
        """Simulates the machine sleeping: the wall clock moves, and the awake clock does not."""
        self._now += timedelta(**span)

    def jump_to(self, moment):
        self._now = moment.astimezone(UTC)

    def travel_to(self, zone):
        self._zone = ZoneInfo(zone)
