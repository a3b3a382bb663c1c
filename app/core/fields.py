"""Field types that definitions, triggers and settings share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from app.core.problems import Invalid, Problem

# In place of pydantic's messages, by its type of error.
_PLAIN_WORDS = {
    "extra_forbidden": "Unknown field. Remove it, or check its spelling.",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "Give a whole number."),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "Give a number."),
    **dict.fromkeys(("datetime_parsing", "datetime_from_date_parsing"), "Give a date and a time."),
    "int_parsing_size": "Give a smaller number.",
    "greater_than": "Give a number above {gt:,.16g}.",
    "greater_than_equal": "Give {ge:,.16g} or more.",
    "less_than_equal": "Give {le:,.16g} or less.",
    "too_long": "This is past the limit of {max_length} entries. Remove some.",
    "string_too_long": "This is past the limit of {max_length} characters. Shorten it.",
}


class StrictModel(BaseModel):
    """A value that users write: an unknown field is a mistake, not something to drop."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


@contextmanager
def as_value_error() -> Iterator[None]:
    """Re-raises a Problem as a ValueError, so that pydantic attaches it to the field being checked."""
    try:
        yield
    except Problem as problem:
        raise ValueError(str(problem)) from problem


def first_error(error: ValidationError) -> Invalid:
    return as_invalid(error.errors()[0])


def as_invalid(mistake: Mapping[str, Any]) -> Invalid:
    field = ".".join(str(part) for part in mistake["loc"])
    # Pydantic measures text as it does a list, once a validator has been through it.
    is_long_text = mistake["type"] == "too_long" and isinstance(mistake.get("input"), str)
    if words := _PLAIN_WORDS.get("string_too_long" if is_long_text else mistake["type"]):
        return Invalid(words.format_map(mistake.get("ctx", {})), field=field or None)
    return Invalid(mistake["msg"].removeprefix("Value error, "), field=field or None)


def find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(
            f"There is no time zone named {name[:80]!r}. Use an IANA name such as Europe/Oslo.", field="zone"
        ) from None


def variable_name(name: str) -> str:
    """Returns the name if an automation may give it to a variable or a secret, and raises if not."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise ValueError(
            "A variable's name has up to 100 letters, digits and underscores, and starts with no digit. "
            "Write one such as API_TOKEN."
        )
    if name.upper().startswith("DAWNRUN_"):
        raise ValueError("Names that start with DAWNRUN_ are Dawnrun's own. Choose another.")
    return name


def _zone_name(name: str) -> str:
    with as_value_error():
        return find_zone(name.strip()).key


def _clock_time(text: str) -> str:
    if match := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", text.strip()):
        return f"{int(match[1]):02}:{match[2]}"
    raise ValueError(f"{text[:20]!r} is not a time of day. Write it on the 24-hour clock, such as 09:00.")


def _storable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("The text holds a NUL or half of a surrogate pair. Remove that character.")
    return text


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Give a number, not true or false.")
    return value


def _repository(name: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9][\w-]{0,38}/(?!\.+$)[\w.-]{1,100}", name.strip(), re.ASCII):
        return name.strip()
    raise ValueError(f"{name[:80]!r} is not a repository. Write it as owner/name.")


def _within_the_calendar(moment: datetime) -> datetime:
    if not 2000 <= moment.year < 3000:
        raise ValueError("Give a date between the years 2000 and 2999.")
    return moment.astimezone(UTC)


VariableName = Annotated[str, AfterValidator(variable_name)]
ZoneName = Annotated[str, AfterValidator(_zone_name)]
ClockTime = Annotated[str, AfterValidator(_clock_time)]
StorableText = Annotated[str, AfterValidator(_storable)]
# These are spelled out, since pydantic leaves out of a JSON Schema the limits that come after a validator.
WholeNumber = Annotated[int, BeforeValidator(_reject_bool)]
OptionalWholeNumber = Annotated[int | None, BeforeValidator(_reject_bool)]
Id = Annotated[int, Field(ge=1), BeforeValidator(_reject_bool)]
Repository = Annotated[str, AfterValidator(_repository)]
Moment = Annotated[AwareDatetime, AfterValidator(_within_the_calendar)]
