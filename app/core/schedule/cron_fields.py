"""Parses VS Code's cron grammar into the values that each of the five fields allows."""

import re
from dataclasses import dataclass
from datetime import date

from app.core.problems import Invalid

Values = tuple[int, ...]

MONTH_NAMES = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

_LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_VALUE = "[0-9]+|[A-Za-z]+"
_ITEM = re.compile(rf"(?:\*|(?P<first>{_VALUE})(?:-(?P<last>{_VALUE}))?)(?:/(?P<step>[0-9]+))?")


@dataclass(frozen=True)
class Fields:
    minutes: Values
    hours: Values
    # A day field is empty when it restricts nothing. When both restrict, either may match.
    days: Values
    months: Values
    weekdays: Values
    # A fixed time runs once a day when the clocks change; a wildcard follows real time.
    fixed_time: bool

    def allow(self, day: date) -> bool:
        is_named = day.day in self.days or day.isoweekday() % 7 in self.weekdays
        return day.month in self.months and (is_named or not (self.days or self.weekdays))


@dataclass(frozen=True)
class _Field:
    label: str
    low: int
    high: int
    names: tuple[str, ...] = ()

    def read(self, text: str) -> Values:
        ranges = {self._range(item) for item in dict.fromkeys(text.split(","))}
        return tuple(sorted(set().union(*ranges)))

    def _range(self, item: str) -> range:
        if not item:
            raise self.error("has an empty item. Remove the extra comma.")
        if not (match := _ITEM.fullmatch(item)):
            raise self.error(f"can't hold {item[:20]!r}. Use *, a value, a-b, */step or a-b/step.")
        first, last, step = match["first"], match["last"], _number(match["step"] or "1")
        if step == 0:
            raise self.error("has a step of 0. Use a step of 1 or more.")
        if first is None:
            return range(self.low, self.high + 1, step)
        start, end = self._value(first), self._value(last or first)
        if match["step"] and last is None:
            raise self.error(f"has a step after a single value. Write {start}-{self.high}/{step}.")
        if start > end:
            split = f"{start}-{self.high}" + (f",{self.low}-{end}" if end or not self.names else "")
            raise self.error(f"has a range that runs backwards, {item[:20]}. Write {split}.")
        return range(start, end + 1, step)

    def _value(self, text: str) -> int:
        short_names = [name[:3].upper() for name in self.names]
        if text.isdigit() and self.low <= _number(text) <= self.high:
            return _number(text)
        if text.upper() in short_names:
            return self.low + short_names.index(text.upper())
        or_names = f", or {short_names[0]} to {short_names[-1]}" if short_names else ""
        raise self.error(f"can't hold {text[:20]!r}. Use {self.low} to {self.high}{or_names}.")

    def error(self, cause_and_fix: str) -> Invalid:
        return Invalid(f"The {self.label} field {cause_and_fix}", field="expression")


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of month", 1, 31),
    _Field("month", 1, 12, MONTH_NAMES),
    _Field("day of week", 0, 7, WEEKDAY_NAMES),
)


def read_fields(expression: str) -> Fields:
    if len(texts := expression.split()) != len(_FIELDS):
        raise Invalid(
            f"A cron expression has five fields, and this has {len(texts)}. "
            "Write minute, hour, day of month, month and day of week, such as 0 9 * * MON-FRI.",
            field="expression",
        )
    minutes, hours, days, months, weekdays = map(_Field.read, _FIELDS, texts)
    days = () if texts[2] == "*" else days
    weekdays = () if texts[4] == "*" else tuple(sorted({weekday % 7 for weekday in weekdays}))
    if days and days[0] > max(_LONGEST_MONTHS[month - 1] for month in months):
        if not weekdays:
            raise _FIELDS[2].error(
                f"asks for day {days[0]}, which none of the chosen months has. "
                "Choose an earlier day or another month."
            )
        days = ()
    if len(days) == 31 or len(weekdays) == 7:
        days = weekdays = ()
    fixed_time = not texts[0].startswith("*") and not texts[1].startswith("*")
    return Fields(minutes, hours, days, months, weekdays, fixed_time)


def _number(digits: str) -> int:
    # Steps have no upper bound, but past three digits they all mean the same.
    return int(digits.lstrip("0")[:4] or "0")
