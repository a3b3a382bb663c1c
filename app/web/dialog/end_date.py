"""Converts between an automation's end and the dialog's two fields for it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo

from app.core.problems import Invalid

END_OF_DAY = "23:59:59"


@dataclass(frozen=True)
class EndFields:
    """A date with no time means the end of that day."""

    date: str = ""
    time: str = ""

    @classmethod
    def of(cls, moment: datetime | None, zone: ZoneInfo) -> Self:
        if moment is None:
            return cls()
        local = moment.astimezone(zone)
        time = f"{local:%H:%M:%S}"
        return cls(f"{local:%Y-%m-%d}", "" if time == END_OF_DAY else time.removesuffix(":00"))

    def moment(self, zone: ZoneInfo) -> datetime | None:
        if not (date := self.date.strip()):
            return None
        typed = f"{date}T{self.time.strip() or END_OF_DAY}"
        try:
            return datetime.fromisoformat(typed).replace(tzinfo=zone)
        except ValueError:
            raise Invalid(
                f"{typed[:30]!r} is not a date. Pick one, or leave it empty.", field="ends_at"
            ) from None
