"""Every slot is recorded once, across sleep, restarts and changes of the clock."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from app.automations import preferences
from app.automations.triggers import schedule
from app.core.problems import Conflict, Invalid
from app.runs import queue
from app.store.tables import Automation
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_databases

DAILY_AT_8 = {"enabled": True, "trigger": {"kind": "daily", "time": "08:00"}}
HOURLY = {"enabled": True, "trigger": {"kind": "hourly"}}


def january(day, hour, minute=0):
    """The 8th is a Friday."""
    return datetime(2027, 1, day, hour, minute, tzinfo=UTC)


def held(signals):
    """The fields of a script that begins, and then waits for the file `go`."""
    prompt = f"echo begun; until [ -e {signals}/go ]; do sleep 0.02; done"
    return {"prompt": prompt, "allowed_paths": [str(signals)]}


def test_a_slot_runs_when_it_is_due_and_not_before(dawnrun, clock):
    automation = dawnrun.create(**HOURLY)
    clock.stay_awake(minutes=59, seconds=57)
    assert dawnrun.ticker.tick() == 3
    assert dawnrun.runs() == []

    clock.stay_awake(seconds=3)
    dawnrun.run_until_idle()

    [run] = dawnrun.runs()
    assert (run.cause, run.status, run.due_at) == ("schedule", "completed", january(8, 13))
    assert dawnrun.automation(automation).next_run_at == january(8, 14)


def test_after_a_weekend_off_the_latest_slot_is_caught_up_and_the_rest_are_missed(dawnrun, clock):
    dawnrun.create(**DAILY_AT_8)
    clock.jump_to(january(11, 11, 12))
    dawnrun.run_until_idle()

    missed, run = dawnrun.runs()
    assert (missed.status, missed.reason, missed.missed_count) == ("skipped", "missed", 2)
    assert (missed.due_at, missed.missed_until) == (january(9, 8), january(10, 8))
    assert (run.cause, run.due_at, run.started_at) == ("catch_up", january(11, 8), january(11, 11, 12))


@pytest.mark.parametrize("option", [{"catch_up": False}, {"catch_up_within_seconds": 3 * 3600}])
def test_without_catch_up_all_three_slots_are_missed(dawnrun, clock, option):
    dawnrun.create(**DAILY_AT_8, **option)
    clock.jump_to(january(11, 11, 12))
    dawnrun.run_until_idle()

    [missed] = dawnrun.runs()
    assert (missed.reason, missed.missed_count, missed.missed_until) == ("missed", 3, january(11, 8))
    assert "Catch-up is" in missed.message


@pytest.mark.parametrize(("late", "cause"), [(59, "schedule"), (60, "catch_up")])
def test_a_slot_is_a_catch_up_from_a_minute_late(dawnrun, clock, late, cause):
    dawnrun.create(**HOURLY)
    clock.stay_awake(hours=1, seconds=late)
    dawnrun.run_until_idle()

    assert [run.cause for run in dawnrun.runs()] == [cause]


@pytest.mark.parametrize("taken", [False, True])
def test_a_slot_that_was_claimed_before_a_crash_runs_once(dawnrun, clock, signals, taken):
    dawnrun.create(f"echo ran >> {signals}/count", permission="edit", allowed_paths=[str(signals)], **HOURLY)
    clock.stay_awake(hours=1)
    schedule.claim_due(dawnrun.ctx)
    if taken:
        assert queue.take(dawnrun.ctx, dawnrun.runs()[0].id, dawnrun.host.seats)

    dawnrun.restart()
    dawnrun.run_until_idle()

    assert [run.status for run in dawnrun.runs()] == ["completed"]
    assert (signals / "count").read_text() == "ran\n"


def test_nothing_starts_until_the_machine_has_stayed_awake_for_a_minute(dawnrun, clock):
    def awake_for(seconds):
        for _ in range(seconds // 5):
            dawnrun.ticker.tick()
            clock.stay_awake(seconds=5)

    dawnrun.create(**DAILY_AT_8)
    dawnrun.ticker.tick()
    for _ in range(3):
        clock.sleep(hours=10)
        awake_for(25)
    clock.sleep(hours=1)
    awake_for(60)
    assert dawnrun.runs() == []

    dawnrun.run_until_idle()
    assert [run.cause for run in dawnrun.runs()] == ["catch_up"]


def test_a_sleep_in_the_middle_of_a_tick_is_noticed(dawnrun, clock, monkeypatch):
    dawnrun.create(**DAILY_AT_8)
    with monkeypatch.context() as patched:
        patched.setattr(clock, "reload_zone", lambda: clock.sleep(hours=30))
        clock.stay_awake(seconds=10)
        dawnrun.ticker.tick()

    dawnrun.ticker.tick()

    assert (dawnrun.ctx.heartbeat.just_woke, dawnrun.runs()) == (True, [])


def test_run_now_starts_at_once_after_the_machine_wakes(dawnrun, clock):
    automation = dawnrun.create()
    dawnrun.ticker.tick()
    clock.sleep(hours=1)
    queue.run_now(dawnrun.ctx, automation.id)

    dawnrun.run_until_idle()

    assert dawnrun.ctx.heartbeat.just_woke
    assert [run.status for run in dawnrun.runs()] == ["completed"]


def test_sleep_does_not_count_against_the_time_limit(dawnrun, clock, signals):
    run = dawnrun.start(dawnrun.create(**held(signals), timeout_seconds=600))
    eventually(lambda: "begun" in dawnrun.text(run, "output"))

    clock.stay_awake(minutes=2)
    clock.sleep(hours=8)
    clock.stay_awake(minutes=2)
    eventually(lambda: clock.waiting_for == [5])
    (signals / "go").touch()

    assert dawnrun.finish(run).status == "completed"


def test_no_more_runs_execute_at_once_than_there_are_seats(dawnrun, clock, signals):
    dawnrun.ctx.settings.max_parallel_runs = 2
    for _ in range(6):
        dawnrun.create(**held(signals), **HOURLY)
    clock.stay_awake(hours=1, minutes=5)

    for _ in range(3):
        dawnrun.ticker.tick()
    assert [run.status for run in dawnrun.runs()] == ["running"] * 2 + ["pending"] * 4

    (signals / "go").touch()
    dawnrun.run_until_idle()
    assert [run.status for run in dawnrun.runs()] == ["completed"] * 6


@pytest.mark.parametrize("seed", range(2))
def test_a_month_of_sleeps_restarts_and_backward_steps_accounts_for_each_slot_once(dawnrun, clock, seed):
    chance = random.Random(seed)
    automation = dawnrun.create(**DAILY_AT_8)
    while clock.now() < january(8, 12) + timedelta(days=30):
        match chance.choice(["sleep", "wake", "wake", "restart", "step back", "toggle"]):
            case "sleep":
                clock.sleep(hours=chance.uniform(0, 70))
            case "wake":
                clock.stay_awake(seconds=chance.uniform(1, 25))
            case "restart":
                dawnrun.restart()
            case "step back":
                clock.sleep(hours=-chance.uniform(0, 30))
            case "toggle":
                dawnrun.edit(automation, prompt=f"echo {chance.random()}")
        dawnrun.run_until_idle()
    dawnrun.restart()
    dawnrun.run_until_idle()

    covered = [
        run.due_at + timedelta(days=day) for run in dawnrun.runs() for day in range(run.missed_count or 1)
    ]
    slots = (dawnrun.automation(automation).next_run_at - january(9, 8)).days
    assert slots >= 30
    assert covered == [january(9, 8) + timedelta(days=day) for day in range(slots)]


def test_a_slot_is_not_run_again_when_the_clock_steps_back_over_an_edit(dawnrun, clock):
    automation = dawnrun.create(**HOURLY)
    dawnrun.run_next_slot(automation)
    clock.sleep(minutes=-10)
    dawnrun.edit(automation, enabled=False)
    dawnrun.edit(automation, enabled=True)

    dawnrun.run_next_slot(automation)

    assert len(dawnrun.runs()) == 1


def test_presets_follow_the_machine_to_another_zone_and_cron_stays(dawnrun, clock):
    clock.travel_to("Australia/Sydney")
    preset = dawnrun.create(enabled=True, trigger={"kind": "daily", "time": "21:00"})
    cron = dawnrun.create(enabled=True, trigger={"kind": "cron", "expression": "0 21 * * *"})
    dawnrun.ticker.tick()

    clock.travel_to("Europe/Berlin")
    dawnrun.ticker.tick()

    assert dawnrun.automation(preset).next_run_at == datetime(
        2027, 1, 9, 21, tzinfo=ZoneInfo("Europe/Berlin")
    )
    assert dawnrun.automation(cron).next_run_at == datetime(
        2027, 1, 9, 21, tzinfo=ZoneInfo("Australia/Sydney")
    )
    assert dawnrun.run_next_slot(preset).cause == "schedule"
    assert len(dawnrun.runs(preset)) == 1


def test_an_hourly_schedule_loses_no_hours_to_a_change_of_zone(dawnrun, clock):
    clock.travel_to("Australia/Sydney")
    automation = dawnrun.create(**HOURLY)
    clock.travel_to("Asia/Kolkata")

    dawnrun.ticker.tick()

    assert dawnrun.automation(automation).next_run_at == january(8, 13, 30)


def test_one_unreadable_automation_holds_up_no_other(dawnrun, clock):
    broken, sound = dawnrun.create(**HOURLY), dawnrun.create(**HOURLY)
    with dawnrun.ctx.db.write() as tx:
        tx.get(Automation, broken.id).config = "{"
    clock.stay_awake(hours=1)

    dawnrun.run_until_idle()

    assert [(run.automation_id, run.status) for run in dawnrun.runs()] == [(sound.id, "completed")]
    assert "cannot be read" in dawnrun.automation(broken).paused_because
    assert dawnrun.ctx.heartbeat.trouble(awake=clock.awake()) is None


def test_a_slot_that_is_due_during_a_run_is_skipped_as_an_overlap(dawnrun, signals):
    automation = dawnrun.create(**held(signals), timeout_seconds=86_400, **HOURLY)
    first = dawnrun.start_next_slot(automation)

    second = dawnrun.start_next_slot(automation)

    assert (second.status, second.reason) == ("skipped", "overlap")
    assert queue.run_now(dawnrun.ctx, automation.id) == (dawnrun.run(first), False)


def test_disabling_leaves_an_active_run_going_and_enabling_catches_nothing_up(dawnrun, clock, signals):
    automation = dawnrun.create(**held(signals), **HOURLY)
    run = dawnrun.start_next_slot(automation)

    dawnrun.edit(automation, enabled=False)
    (signals / "go").touch()
    assert dawnrun.finish(run).status == "completed"

    clock.stay_awake(days=1, minutes=5)
    assert dawnrun.edit(automation, enabled=True).next_run_at == january(9, 14)


def test_the_end_date_disables_with_no_catch_up(dawnrun, clock):
    automation = dawnrun.create(**DAILY_AT_8, ends_at=january(10, 12))
    clock.jump_to(january(12, 9))
    dawnrun.run_until_idle()

    assert [(run.reason, run.missed_count) for run in dawnrun.runs()] == [("missed", 2)]
    assert not dawnrun.automation(automation).enabled
    with pytest.raises(Invalid, match="end date has passed"):
        dawnrun.edit(automation, enabled=True)


def test_pausing_stops_new_runs_and_resuming_catches_up_once(dawnrun, clock, signals):
    hourly, busy = dawnrun.create(**HOURLY), dawnrun.create(**held(signals))
    active = dawnrun.start(busy)
    preferences.change(dawnrun.ctx, paused=True)
    (signals / "go").touch()
    assert dawnrun.finish(active).status == "completed"

    clock.stay_awake(hours=3, minutes=5)
    dawnrun.run_until_idle()
    with pytest.raises(Conflict, match="paused"):
        dawnrun.start(hourly)
    assert dawnrun.runs(hourly) == []

    preferences.change(dawnrun.ctx, paused=False)
    dawnrun.run_until_idle()
    assert [(run.status, run.missed_count) for run in dawnrun.runs(hourly)] == [
        ("skipped", 2),
        ("completed", None),
    ]
