from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from app.core.github.trigger import GitHubTrigger
from app.core.problems import Invalid
from app.core.triggers import DAYS, CronSchedule, Daily, Hourly, Manual, Weekdays, Weekly
from app.github.trigger_map import from_trigger_map, to_trigger_map, was_saved

REPOSITORY = "acme/widgets"
WINTER = datetime(2026, 1, 5, tzinfo=ZoneInfo("Europe/Oslo"))


def write(trigger, saved=None, now=WINTER):
    return to_trigger_map(trigger, repository=REPOSITORY, local_now=now, saved=saved)


def read(triggers, now=WINTER):
    return from_trigger_map(triggers, repository=REPOSITORY, include_non_writers=False, local_now=now)


def on(*events, **filters):
    return GitHubTrigger(**{"repository": REPOSITORY} | filters, events=events)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu", "America/St_Johns", "Pacific/Kiritimati"])
@pytest.mark.parametrize("month", [2, 7])
def test_every_weekly_time_converts_to_utc_and_back(zone, month):
    for date in range(1, 8):
        for quarter in range(96):
            local = datetime(2026, month, date, quarter // 4, quarter % 4 * 15, tzinfo=ZoneInfo(zone))
            weekly, utc = (
                Weekly(day=DAYS[local.isoweekday() % 7], time=f"{local:%H:%M}"),
                local.astimezone(UTC),
            )
            moment = {"day_of_week": utc.isoweekday() % 7, "hour_utc": utc.hour, "minute_utc": utc.minute}

            assert write(weekly, now=local) == {"interval": {"cadence": ["weekly"], **moment}}
            assert read(write(weekly, now=local), local) == (weekly, ())


def test_a_saved_time_shifts_when_the_clocks_change():
    assert read(write(Daily(time="09:00")), WINTER.replace(month=7))[0] == Daily(time="10:00")


def test_githubs_defaults_are_read():
    assert read({}) == (Manual(), ())
    assert read({"interval": {"cadence": ["weekly"]}})[0] == Weekly(day="mon", time="01:00")


@pytest.mark.parametrize(
    ("trigger", "cause"),
    [
        (Hourly(), "no hourly"),
        (Weekdays(), "no weekdays"),
        (CronSchedule(expression="0 9 * * *"), "no cron"),
        (Daily(time="09:10"), "quarter hours"),
        (on("issue_opened", repository="acme/other"), "own repository"),
    ],
)
def test_what_the_cloud_cannot_hold_is_refused(trigger, cause):
    with pytest.raises(Invalid, match=cause):
        write(trigger)


def test_each_event_gets_its_own_filters_and_required_choices_are_spelled_out():
    assert write(on("issue_labeled", "pull_request_comment", query="crash", labels=["bug"])) == {
        "issue_labeled": {"query": "crash", "labels": ["bug"]},
        "pull_request_comment": {"comment_types": ["timeline_comment", "review_comment"]},
    }


@pytest.mark.parametrize(
    "foreign",
    [
        {"workflow_run": {"workflows": ["CI"]}},
        {"interval": {"cadence": ["hourly"]}},
        {"interval": {"cadence": ["daily", "weekly"]}},
        {"interval": {"cadence": ["daily"]}},
        {"pull_request_opened": {"query": "another query"}},
        {"pull_request_opened": {}},
        {"pull_request_review_submitted": {"query": "crash", "states": ["newly_invented"]}},
        {"issue_comment": True},
    ],
)
def test_what_one_trigger_cannot_express_is_read_only_and_survives_edits(foreign):
    saved = {"issue_opened": {"query": "crash", "write_scope": "trigger"}} | foreign

    assert read(saved) == (on("issue_opened", query="crash"), tuple(foreign))
    assert write(read(saved)[0], saved) == saved
    assert write(on("issue_opened"), saved) == {"issue_opened": {"write_scope": "trigger"}} | foreign
    assert write(Manual(), saved) == foreign


def test_a_read_only_trigger_is_never_overwritten():
    with pytest.raises(Invalid, match="Change it on GitHub"):
        write(Daily(), {"interval": {"cadence": ["hourly"]}})


def test_weekly_to_daily_drops_the_day_and_keeps_unknown_keys():
    saved = {"interval": {"cadence": ["weekly"], "day_of_week": 3, "write_scope": "repository"}}

    assert write(Daily(time="09:15"), saved) == {
        "interval": {"cadence": ["daily"], "hour_utc": 8, "minute_utc": 15, "write_scope": "repository"}
    }


def test_a_reply_may_add_defaults_but_not_keep_a_removed_filter():
    sent = {"issue_labeled": {}}

    assert was_saved(sent, {"issue_labeled": {"labels": [], "write_scope": "trigger"}})
    assert not was_saved(sent, {"issue_labeled": {"labels": ["bug"]}})
    assert not was_saved(sent, sent | {"issue_opened": {}})
