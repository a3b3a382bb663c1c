"""Formats times for display, such as "yesterday 09:00", in the machine's zone."""

from datetime import datetime
from zoneinfo import ZoneInfo

from app.core.text.formatting import span
from app.system.clock import Clock

NEAR_DAYS = {-1: "yesterday", 0: "today", 1: "tomorrow"}


class Times:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    @property
    def zone(self) -> ZoneInfo:
        return self._clock.zone()

    def clock(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%H:%M}"

    def day(self, moment: datetime) -> str:
        day, today = moment.astimezone(self.zone).date(), self._clock.now().astimezone(self.zone).date()
        year = "" if day.year == today.year else f" {day.year}"
        return NEAR_DAYS.get((day - today).days) or f"{day:%a} {day.day} {day:%b}{year}"

    def when(self, moment: datetime) -> str:
        return f"{self.day(moment)} {self.clock(moment)}"

    def until(self, moment: datetime) -> str:
        seconds = (moment - self._clock.now()).total_seconds()
        if seconds < 60:
            return "in under a minute" if seconds > 0 else "now"
        unit = 60 if seconds < 3600 else 3600 if seconds < 2 * 86_400 else 86_400
        return f"in {span(round(seconds / unit) * unit)}"

    def in_own_zone(self, moment: datetime) -> str:
        year = "" if moment.year == self._clock.now().year else f" {moment.year}"
        return f"{moment:%a} {moment.day} {moment:%b}{year} {moment:%H:%M}"
