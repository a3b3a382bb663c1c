"""Automations that start at one time, or when another's run ends."""

from datetime import timedelta

import pytest

from app.automations import editing, preferences
from app.core.problems import Invalid
from app.runs import event_queue

SHOW_INPUT = 'cat "$DAWNRUN_INPUT_FILE"'


def once(dawnrun, **fields):
    at = dawnrun.clock.now() + timedelta(hours=2)
    return dawnrun.create(trigger={"kind": "once", "at": at}, enabled=True, **fields)


def after(dawnrun, source, when="completed", prompt=SHOW_INPUT):
    trigger = {"kind": "after", "automation_id": source.id, "when": when}
    return dawnrun.create(prompt, trigger=trigger, enabled=True)


def drain(dawnrun):
    for _ in range(3):
        event_queue.start_waiting(dawnrun.ctx)
        dawnrun.run_until_idle()


def test_once_runs_at_its_time_and_then_is_done(dawnrun):
    automation = once(dawnrun)

    run = dawnrun.run_next_slot(automation)
    renamed = dawnrun.edit(automation, name="Done")

    assert (run.status, run.cause, run.due_at) == ("completed", "schedule", automation.definition.trigger.at)
    assert renamed.next_run_at is None


@pytest.mark.parametrize(
    ("catch_up", "outcome"), [(True, ("catch_up", None)), (False, ("schedule", "missed"))]
)
def test_once_is_caught_up_like_any_slot(dawnrun, catch_up, outcome):
    automation = once(dawnrun, catch_up=catch_up)
    dawnrun.clock.sleep(days=2)

    dawnrun.run_until_idle()

    assert [(run.cause, run.reason) for run in dawnrun.runs(automation)] == [outcome]


def test_a_time_that_has_passed_is_refused(dawnrun):
    with pytest.raises(Invalid, match="has passed"):
        dawnrun.create(trigger={"kind": "once", "at": dawnrun.clock.now()}, enabled=True)


@pytest.mark.both_databases
def test_a_chain_gets_each_answer_in_order_and_outlasts_a_restart(dawnrun):
    source = dawnrun.create("echo run $DAWNRUN_RUN_ID; echo '$(exit 1)'")
    follower, on_failure = after(dawnrun, source), after(dawnrun, source, "failed")
    answers = [dawnrun.run_now(source).output for _ in range(2)]

    dawnrun.restart()
    drain(dawnrun)

    assert [(run.cause, run.output) for run in dawnrun.runs(follower)] == [
        ("chain", each) for each in answers
    ]
    assert not dawnrun.runs(on_failure)


def test_a_failure_starts_its_follower_with_the_cause(dawnrun):
    source = dawnrun.create("echo broken; exit 3")
    on_success, follower = after(dawnrun, source), after(dawnrun, source, "failed")

    failed = dawnrun.run_now(source)
    drain(dawnrun)

    assert [run.output for run in dawnrun.runs(follower)] == [f"broken\n\n\n{failed.message}"]
    assert not dawnrun.runs(on_success)


def test_only_a_new_finding_starts_its_follower(dawnrun):
    finding = '{"key": "CVE-1", "severity": "high", "title": "Old zlib"}'
    audit = dawnrun.create(f"echo '{finding}' >> $DAWNRUN_FINDINGS_FILE")
    follower = after(dawnrun, audit, "finding")

    dawnrun.run_now(audit), dawnrun.run_now(audit)
    drain(dawnrun)

    assert ["Old zlib" in run.output for run in dawnrun.runs(follower)] == [True]


def test_a_chain_waits_while_a_budget_is_used_up(dawnrun, ctx):
    preferences.change(ctx, budget={"runs": 1})
    follower = after(dawnrun, source := dawnrun.create())
    dawnrun.run_now(source)
    drain(dawnrun)
    assert not dawnrun.runs(follower)

    dawnrun.clock.stay_awake(days=1)
    dawnrun.restart_ticker()
    drain(dawnrun)

    assert [run.output for run in dawnrun.runs(follower)] == ["done\n"]


def test_a_circle_and_a_missing_source_are_refused(dawnrun):
    first = dawnrun.create(name="First")
    third = after(dawnrun, after(dawnrun, first))

    for source_id, cause in ((first.id, "circle"), (third.id, "circle"), (999, "no automation 999")):
        with pytest.raises(Invalid, match=cause):
            dawnrun.edit(first, trigger={"kind": "after", "automation_id": source_id})
    assert dawnrun.automation(first).trigger_kind == "manual"


def test_deleting_the_source_pauses_its_follower_and_says_why(dawnrun, ctx):
    follower = after(dawnrun, source := dawnrun.create(name="Audit"))

    editing.delete(ctx, source.id)

    follower = dawnrun.automation(follower)
    assert (follower.enabled, "Audit, which was deleted" in follower.paused_because) == (False, True)
