"""Alerts, to a real receiver on loopback."""

import re

import pytest

from app.automations import alert_addresses, preferences
from app.core.problems import Unavailable
from app.outbox import alert_delivery, alerting, overview
from tests.support.fake_agent import script
from tests.support.findings import found, reporting
from tests.support.receiver import Receiver
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_databases

EVERY_FIVE_MINUTES = {"enabled": True, "trigger": {"kind": "cron", "expression": "*/5 * * * *"}}


@pytest.fixture
def receiver(dawnrun):
    dawnrun.ctx.url = "http://127.0.0.1:7878"
    with Receiver() as receiver:
        alert_addresses.add(dawnrun.ctx, receiver.url)
        yield receiver


def titles(dawnrun, receiver):
    alert_delivery.send_due(dawnrun.ctx)
    return [alert["title"] for alert in receiver.alerts]


def test_three_failures_in_a_row_pause_it_with_one_alert_and_resuming_clears_the_count(
    dawnrun, receiver, clock
):
    automation = dawnrun.create("false", name="Flaky", **EVERY_FIVE_MINUTES)
    for _ in range(5):
        dawnrun.run_now(automation)
    last = [dawnrun.run_next_slot(automation) for _ in range(3)][-1]

    paused = dawnrun.automation(automation)
    assert (paused.enabled, paused.next_run_at, "3 failed runs" in paused.paused_because) == (
        False,
        None,
        True,
    )
    assert titles(dawnrun, receiver) == ["Flaky is paused"]
    assert f"http://127.0.0.1:7878/runs/{last.id}" in receiver.alerts[0]["message"]

    dawnrun.edit(automation, enabled=True)
    dawnrun.run_next_slot(automation), dawnrun.run_next_slot(automation)
    assert dawnrun.automation(automation).enabled


def test_a_recovery_replaces_the_failures_that_were_held_back(dawnrun, receiver, clock):
    automation = dawnrun.create(
        "false", name="Build", enabled=True, trigger={"kind": "cron", "expression": "*/20 * * * *"}
    )
    dawnrun.run_next_slot(automation), dawnrun.run_next_slot(automation)
    dawnrun.edit(automation, prompt="true")
    dawnrun.run_next_slot(automation), dawnrun.run_next_slot(automation)

    clock.stay_awake(hours=2)

    assert titles(dawnrun, receiver) == ["Build failed", "Build has recovered"]


def test_repeated_alerts_within_an_hour_are_sent_as_one(dawnrun, receiver, clock):
    preferences.change(dawnrun.ctx, alert_on=["finding"])
    automation = dawnrun.create("echo news", name="Watch", **EVERY_FIVE_MINUTES)
    for _ in range(4):
        dawnrun.run_next_slot(automation)
    assert titles(dawnrun, receiver) == ["Watch has something for you"]

    clock.stay_awake(hours=1)

    assert titles(dawnrun, receiver)[1:] == ["Watch has something for you (3 times)"]


def test_a_grouped_alert_names_all_that_it_stands_for(dawnrun, receiver, clock):
    preferences.change(dawnrun.ctx, alert_on=["finding"])
    automation = dawnrun.create()
    for key, severity in (("first", "low"), ("grave", "high"), ("slight", "low")):
        dawnrun.run_now(dawnrun.edit(automation, prompt=reporting(found(key, severity))))

    clock.stay_awake(hours=1)
    alert_delivery.send_due(dawnrun.ctx)

    message = receiver.alerts[1]["message"]
    assert re.findall(r"- (\w+): Trouble with (\w+)", message) == [("High", "grave"), ("Low", "slight")]
    assert (message.count("I looked"), message.endswith(f"/automations/{automation.id}")) == (1, True)


def test_a_waiting_approval_sends_one_alert_that_names_the_command(dawnrun, receiver, clock):
    steps = script({"run": "make deploy"}, {"run": "make it so"}, {"say": "Gave up."})
    run = dawnrun.start(
        dawnrun.create(steps, name="Ship", agent="fake", permission="ask", approval_wait_seconds=60)
    )
    for command in ("make deploy", "make it so"):
        eventually(
            lambda command=command: [
                each for each in dawnrun.waiting_approvals() if each.action.command == command
            ]
        )
        clock.stay_awake(seconds=60)
    dawnrun.finish(run)

    assert titles(dawnrun, receiver) == ["Ship needs your approval"]
    assert "make deploy" in receiver.alerts[0]["message"]


def test_a_failed_delivery_is_shown_and_leaves_the_run_green(dawnrun):
    with Receiver(status=500) as receiver:
        alert_addresses.add(dawnrun.ctx, receiver.url)
        preferences.change(dawnrun.ctx, alert_on=["finding"])
        run = dawnrun.run_now(dawnrun.create())
        alert_delivery.send_due(dawnrun.ctx)
        with pytest.raises(Unavailable, match="not delivered"):
            alert_delivery.send_test(dawnrun.ctx)

    with dawnrun.ctx.db.read() as tx:
        [alert] = alerting.failed_deliveries(tx, run_id=run.id)
    assert ("not delivered" in alert.failure, dawnrun.run(run).status) == (True, "completed")


def test_one_failure_between_frequent_runs_sends_no_alert(dawnrun, receiver, clock):
    automation = dawnrun.create("false", **EVERY_FIVE_MINUTES)
    dawnrun.run_next_slot(automation)
    dawnrun.edit(automation, prompt="true")
    dawnrun.run_next_slot(automation)

    clock.stay_awake(hours=2)

    assert titles(dawnrun, receiver) == []


def find(dawnrun, *names):
    preferences.change(dawnrun.ctx, alert_on=["finding"])
    for name in names:
        dawnrun.run_now(dawnrun.create(name=name))
    alert_delivery.send_due(dawnrun.ctx)


def undelivered(dawnrun):
    with dawnrun.ctx.db.read() as tx:
        return [alert.title for alert in overview.read(tx).alerts]


def test_an_address_that_was_down_gets_its_alerts_in_order_and_holds_up_no_other(dawnrun, receiver, clock):
    both = ["First has something for you", "Second has something for you"]
    receiver.status = 503
    with Receiver() as other:
        alert_addresses.add(dawnrun.ctx, other.url)
        find(dawnrun, "First", "Second")
        assert undelivered(dawnrun) == both

        receiver.status = 200
        receiver.alerts.clear()
        clock.sleep(days=9)

        assert (titles(dawnrun, receiver), titles(dawnrun, other), undelivered(dawnrun)) == (both, both, [])
    assert "late by 9 d." in receiver.alerts[0]["message"]


def test_an_alert_that_always_fails_holds_up_no_other_even_after_an_outage(dawnrun, receiver, clock):
    receiver.status, receiver.chokes_on = 503, "Awkward"
    find(dawnrun, "Awkward", "Second", "Third")
    for _ in range(9):
        clock.stay_awake(minutes=5)
        alert_delivery.send_due(dawnrun.ctx)
    receiver.status = 200
    receiver.alerts.clear()
    clock.stay_awake(minutes=5)

    find(dawnrun, "Fourth")

    others = [title.split()[0] for title in titles(dawnrun, receiver) if "Awkward" not in title]
    assert (others, undelivered(dawnrun)) == (
        ["Second", "Third", "Fourth"],
        ["Awkward has something for you"],
    )


def test_a_refused_alert_is_sent_again_only_on_retry(dawnrun, receiver, clock):
    receiver.status = 404
    find(dawnrun, "Watch")
    receiver.status = 200
    clock.stay_awake(hours=1)
    assert (len(titles(dawnrun, receiver)), len(undelivered(dawnrun))) == (1, 1)

    alert_delivery.retry(dawnrun.ctx)

    assert (len(titles(dawnrun, receiver)), undelivered(dawnrun)) == (2, [])
