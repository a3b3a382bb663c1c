"""Reads the time at which a usage limit resets from an agent's error message."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
# A time this recent means that the reset is late, not that it is tomorrow.
JUST_PASSED = timedelta(minutes=10)

_LEAD = r"(?:resets?|try again|retry|regain access)"
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d)(?:ec(?:ond)?s?|in(?:ute)?s?|ours?|rs?|ays?)?(?![a-z])"
# "Claude AI usage limit reached|1749924000", and `"resets_at": 1749924000`.
TIMESTAMP = re.compile(r"""(?:limit reached\||resets_at["']?: ?)(\d{10})\b""")
# "try again in 2 days 3 hours", and "reset after 1h2m3s".
DURATION = re.compile(rf"{_LEAD} (?:in|after) ((?:{_AMOUNT}(?:,? and |,? )?)+)", re.IGNORECASE)
# "resets 8:30pm (Asia/Tokyo)", "try again at Jan 5th, 2027 3:05 PM", and "on 2027-02-01 at 00:00 UTC".
CLOCK_TIME = re.compile(
    rf"{_LEAD} (?:at |on )?"
    rf"(?:(?P<weekday>{'|'.join(WEEKDAYS)})[a-z]*,? )?"
    rf"(?:(?P<month>{'|'.join(MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?P<year>\d{{4}}),? )?"
    r"|(?P<date>\d{4}-\d\d-\d\d) )?(?:at )?"
    r"(?P<hour>\d\d?)(?=:\d\d|\s?[ap]m)(?::(?P<minute>\d\d))?(?::\d\d)?(?:\s?(?P<half>[ap])m)?"
    r"(?: \(?(?P<zone>UTC|\w+/[\w/+-]+))?",
    re.IGNORECASE,
)


def reset_time(message: str, now: datetime) -> datetime | None:
    """In UTC, or None if the message gives none. A time that names no zone is in the zone of `now`."""
    with suppress(ValueError, OverflowError, OSError, ZoneInfoNotFoundError):
        if found := TIMESTAMP.search(message):
            return datetime.fromtimestamp(int(found[1]), UTC)
        if found := DURATION.search(message):
            amounts = re.findall(_AMOUNT, found[1].lower())
            seconds = sum(float(amount) * UNIT_SECONDS[unit] for amount, unit in amounts)
            return now.astimezone(UTC) + timedelta(seconds=seconds)
        if found := CLOCK_TIME.search(message):
            zone: tzinfo | None = ZoneInfo(found["zone"]) if found["zone"] else now.tzinfo
            return _next_occurrence(found, now.astimezone(zone)).astimezone(UTC)
    return None


def _next_occurrence(found: re.Match[str], now: datetime) -> datetime:
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    earliest = now - JUST_PASSED
    moment = earliest.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if found["date"]:
        year, month, day = map(int, found["date"].split("-"))
        return moment.replace(year, month, day)
    if found["month"]:
        month, day = MONTHS.index(found["month"].lower()) + 1, int(found["day"])
        return moment.replace(int(found["year"] or now.year + (month < now.month - 6)), month, day)
    if found["weekday"]:
        moment += timedelta(days=(WEEKDAYS.index(found["weekday"].lower()) - moment.weekday()) % 7)
    return moment if moment >= earliest else moment + timedelta(days=7 if found["weekday"] else 1)
