"""The kinds of trigger and their fields."""

from typing import Annotated, ClassVar, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from app.core.fields import ClockTime, Moment, StrictModel, WholeNumber, ZoneName, as_value_error
from app.core.github.trigger import GitHubTrigger
from app.core.schedule.cron import Cron
from app.core.schedule.cron_fields import WEEKDAY_NAMES

Day = Literal["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
DAYS: tuple[Day, ...] = get_args(Day)
DAY_NAMES = dict(zip(DAYS, WEEKDAY_NAMES, strict=True))
ChainCondition = Literal["completed", "failed", "finding"]
CHAIN_CONDITIONS: dict[ChainCondition, str] = {
    "completed": "completes",
    "failed": "fails",
    "finding": "has a new finding",
}


class Manual(StrictModel):
    label: ClassVar[str] = "Manual"
    kind: Literal["manual"] = "manual"

    def in_words(self) -> str:
        return "Manual"


class Schedule(StrictModel):
    """A trigger that the clock fires."""

    def as_expression(self) -> str:
        raise NotImplementedError

    def in_words(self) -> str:
        return self.cron().in_words()

    def cron(self) -> Cron:
        return Cron.parse(self.as_expression())

    def zone_on(self, machine_zone: ZoneInfo) -> ZoneInfo:
        return machine_zone


class Hourly(Schedule):
    label: ClassVar[str] = "Hourly"
    kind: Literal["hourly"] = "hourly"
    minute: WholeNumber = Field(0, ge=0, le=59)

    def as_expression(self) -> str:
        return f"{self.minute} * * * *"

    def in_words(self) -> str:
        return f"Hourly at :{self.minute:02}" if self.minute else "Hourly"


class _AtTime(Schedule):
    time: ClockTime = "09:00"

    def _on(self, weekdays: object) -> str:
        hour, minute = map(int, self.time.split(":"))
        return f"{minute} {hour} * * {weekdays}"


class Daily(_AtTime):
    label: ClassVar[str] = "Daily"
    kind: Literal["daily"] = "daily"

    def as_expression(self) -> str:
        return self._on("*")

    def in_words(self) -> str:
        return f"Daily at {self.time}"


class Weekdays(_AtTime):
    label: ClassVar[str] = "Weekdays"
    kind: Literal["weekdays"] = "weekdays"

    def as_expression(self) -> str:
        return self._on("1-5")

    def in_words(self) -> str:
        return f"Weekdays at {self.time}"


class Weekly(_AtTime):
    label: ClassVar[str] = "Weekly"
    kind: Literal["weekly"] = "weekly"
    day: Day = "mon"

    def as_expression(self) -> str:
        return self._on(DAYS.index(self.day))

    def in_words(self) -> str:
        return f"{DAY_NAMES[self.day]} at {self.time}"


class CronSchedule(Schedule):
    label: ClassVar[str] = "Cron"
    kind: Literal["cron"] = "cron"
    expression: str
    # None until it is saved, which fixes it to the machine's zone.
    zone: ZoneName | None = None

    @field_validator("expression")
    @classmethod
    def _is_valid_cron(cls, expression: str) -> str:
        with as_value_error():
            Cron.parse(expression)
        return " ".join(expression.split())

    def as_expression(self) -> str:
        return self.expression

    def zone_on(self, machine_zone: ZoneInfo) -> ZoneInfo:
        return ZoneInfo(self.zone) if self.zone else machine_zone


class Once(StrictModel):
    label: ClassVar[str] = "Once"
    kind: Literal["once"] = "once"
    at: Moment

    def in_words(self) -> str:
        return "Once"


class After(StrictModel):
    label: ClassVar[str] = "After another"
    kind: Literal["after"] = "after"
    automation_id: WholeNumber = Field(ge=1, lt=2**31)
    when: ChainCondition = "completed"

    def in_words(self, name: str | None = None) -> str:
        return f"After {name or f'automation {self.automation_id}'} {CHAIN_CONDITIONS[self.when]}"


class Webhook(StrictModel):
    label: ClassVar[str] = "Webhook"
    kind: Literal["webhook"] = "webhook"

    def in_words(self) -> str:
        return "On a webhook"


Trigger = Annotated[
    Manual | Hourly | Daily | Weekdays | Weekly | CronSchedule | Once | After | Webhook | GitHubTrigger,
    Field(discriminator="kind"),
]
TRIGGER_TYPES: dict[str, type[StrictModel]] = {
    each.model_fields["kind"].default: each for each in get_args(get_args(Trigger)[0])
}
