import json
import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from app.core.problems import Invalid
from app.core.schedule.cron import Backlog, Cron

CASES = json.loads((Path(__file__).parents[2] / "cases" / "cron.json").read_text())
MINUTE = timedelta(minutes=1)
OSLO = ZoneInfo("Europe/Oslo")
# Changes at 02:00, at midnight, at 23:00, by half an hour and by two hours, and none at all.
CLOCK_CHANGES = {
    "America/New_York": ("2027-03-14", "2027-11-07"),
    "America/Santiago": ("2027-04-04", "2027-09-05"),
    "America/Havana": ("2027-03-14", "2027-11-07"),
    "America/Nuuk": ("2027-03-28", "2027-10-31"),
    "Africa/Cairo": ("2027-04-30", "2027-10-28"),
    "Australia/Lord_Howe": ("2027-04-03", "2027-10-02"),
    "Antarctica/Troll": ("2027-03-28", "2027-10-31"),
    "Asia/Kathmandu": ("2028-02-29",),
}


@pytest.mark.parametrize("case", CASES["valid"], ids=lambda case: case["shows"])
def test_it_fires_at_the_listed_times(case):
    zone = ZoneInfo(case["zone"])
    slots = Cron.parse(case["expression"]).upcoming(datetime.fromisoformat(case["after"]), zone)

    assert [slot.astimezone(zone).isoformat() for slot in islice(slots, len(case["next"]))] == case["next"]


@pytest.mark.parametrize("case", CASES["invalid"], ids=lambda case: case["expression"])
def test_it_refuses_what_vs_code_refuses(case):
    with pytest.raises(Invalid):
        Cron.parse(case["expression"])


@pytest.mark.parametrize(
    ("expression", "field", "fix"),
    [
        ("20/15 * * * *", "minute", "20-59/15"),
        ("0 22-2 * * *", "hour", "22-23,0-2"),
        ("0 9 * * MON-SUN", "day of week", "Write 1-7."),
        ("0 9 * 13 *", "month", "1 to 12, or JAN to DEC"),
        ("0 0 30 2 *", "day of month", "earlier day"),
        ("\u0663 * * * *", "minute", "Use *"),
        ("9" * 500_000 + " * * * *", "minute", "0 to 59"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_the_field_and_the_fix(expression, field, fix):
    with pytest.raises(Invalid, match=f"^The {field} field") as refusal:
        Cron.parse(expression)

    assert fix in str(refusal.value)
    assert len(str(refusal.value)) < 200


def test_a_huge_expression_parses_like_its_short_form():
    assert Cron.parse("5," * 400_000 + "5 */" + "9" * 9000 + " * * *") == Cron.parse("5 */24 * * *")


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 9,17 * * MON-FRI", "At 09:00 and 17:00, Monday to Friday"),
        ("* * * * *", "Every minute"),
        ("*/15 * * * *", "Every 15 minutes"),
        ("*/45 * * * *", "Every hour at :00 and :45"),
        ("*/90 * * * *", "Every hour"),
        ("30 */2 * * *", "Every 2 hours at :30"),
        ("0 */5 * * *", "Every 5 hours from 00:00 to 20:00"),
        ("*/10 9-17 * * 0-4", "Every 10 minutes from 09:00 to 17:50, Sunday to Thursday"),
        ("*/10 9,14-16 * * 6,7", "Every 10 minutes during hours 09 and 14 to 16, on Saturday and Sunday"),
        ("* */2 * * *", "Every minute during every 2nd hour"),
        ("5,50 8-10 * * *", "At :05 and :50 during hours 08 to 10, every day"),
        ("0 9 1 * MON", "At 09:00, on the 1st of the month or on Monday"),
        ("0 9 */2 * MON", "At 09:00, on odd days of the month or on Monday"),
        ("0 9 1-31 * MON", "At 09:00, every day"),
        ("0 0 30 2 MON", "At 00:00, on Monday, in February"),
        ("0 0 2,11-13,23 jan,jul *", "At 00:00, on the 2nd, 11th to 13th and 23rd of January and July"),
    ],
)
def test_an_expression_is_described_in_english(expression, words):
    assert Cron.parse(expression).in_words() == words


def test_a_backlog_of_a_year_counts_every_slot():
    first = datetime(2027, 1, 1, tzinfo=UTC)
    now = first + timedelta(days=365)

    backlog = Cron.parse("* * * * *").backlog(first, now, OSLO)

    assert backlog == Backlog(365 * 24 * 60 + 1, now, now - MINUTE)


def test_a_slot_that_is_on_time_is_the_whole_backlog():
    first = datetime(2027, 1, 1, tzinfo=UTC)

    assert Cron.parse("* * * * *").backlog(first, first + MINUTE / 2, OSLO) == Backlog(1, first, None)


def random_field(dice, low, high, *, wildcard):
    """Returns a field's text and the values that it stands for, made without the parser."""
    if dice.random() < wildcard:
        return "*", set(range(low, high + 1))
    items, values = [], set()
    for _ in range(dice.randint(1, 3)):
        a, b = sorted(dice.choice([dice.randint(low, high), low + dice.randint(0, 3), high]) for _ in "ab")
        step = dice.randint(1, high + 2)
        text, allowed = dice.choice(
            [
                (f"{a}", [a]),
                (f"{a}-{b}", range(a, b + 1)),
                (f"{a}-{b}/{step}", range(a, b + 1, step)),
                (f"*/{step}", range(low, high + 1, step)),
            ]
        )
        items.append(text)
        values.update(allowed)
    return ",".join(items), values


def oracle(fields, zone, start, end):
    """Yields the slots by checking the local time at every real minute, as a cron daemon does."""
    texts, (minutes, hours, days, months, weekdays) = zip(*fields, strict=True)
    fixed = not texts[0].startswith("*") and not texts[1].startswith("*")

    def matches(local):
        by_date, by_weekday = local.day in days, bool({local.isoweekday(), local.isoweekday() % 7} & weekdays)
        day = (by_date and by_weekday) if "*" in (texts[2], texts[4]) else (by_date or by_weekday)
        return day and local.minute in minutes and local.hour in hours and local.month in months

    moment = start.replace(second=0) - timedelta(hours=3)
    furthest = moment.astimezone(zone).replace(tzinfo=None)
    while (moment := moment + MINUTE) <= end:
        local = moment.astimezone(zone).replace(tzinfo=None)
        newly_reached = [furthest + MINUTE * n for n in range(1, (local - furthest) // MINUTE + 1)]
        furthest = max(furthest, local)
        if moment > start and any(map(matches, newly_reached if fixed else [local])):
            yield moment


def assert_agrees_with_the_oracle(fields, zone, start, end):
    expression = " ".join(text for text, _ in fields)
    cron, expected = Cron.parse(expression), list(oracle(fields, zone, start, end))
    slots = [start, *expected]

    assert list(takewhile(lambda slot: slot <= end, cron.upcoming(start, zone))) == expected, expression
    assert cron.backlog(start, end, zone) == Backlog(len(slots), slots[-1], slots[-2] if expected else None)
    for earlier, later in list(zip(slots, expected, strict=False))[:: len(slots) // 10 + 1]:
        assert cron.next_after(earlier.astimezone(zone), zone) == later, expression
    assert cron.in_words().startswith(("At ", "Every "))


@pytest.mark.parametrize(
    ("name", "day"), [(name, day) for name, days in CLOCK_CHANGES.items() for day in days]
)
def test_it_agrees_with_a_minute_by_minute_walk_across_clock_changes(name, day):
    dice = random.Random(f"{name} {day}")
    for _ in range(25):
        fields = [
            random_field(dice, 0, 59, wildcard=0.1),
            random_field(dice, 0, 23, wildcard=0.2),
            random_field(dice, 1, 31, wildcard=0.7),
            ("*", set(range(1, 13))),
            random_field(dice, 0, 7, wildcard=0.7),
        ]
        start = datetime.fromisoformat(f"{day}T00:00Z") + timedelta(seconds=dice.randint(-90_000, 30_000))
        assert_agrees_with_the_oracle(fields, ZoneInfo(name), start, start + timedelta(hours=40))


def test_it_picks_the_same_days_as_a_day_by_day_walk():
    dice = random.Random(7)
    start = datetime(2027, 12, 31, 12, tzinfo=UTC)
    year = [start + timedelta(days=n) for n in range(1, 430)]
    for _ in range(300):
        (d, days), (m, months), (w, weekdays) = (
            random_field(dice, low, high, wildcard=0.25) for low, high in ((1, 31), (1, 12), (0, 7))
        )
        either = all if "*" in (d, w) else any
        expected = [
            noon
            for noon in year
            if noon.month in months
            and either([noon.day in days, {noon.isoweekday(), noon.isoweekday() % 7} & weekdays])
        ]
        if expected:
            slots = Cron.parse(f"0 12 {d} {m} {w}").upcoming(start, ZoneInfo("UTC"))
            assert list(takewhile(lambda slot: slot <= year[-1], slots)) == expected, (d, m, w)
