"""Runs that wait out an outage or a limit, and runs that go on after they were cut off."""

import json
import socket
from datetime import timedelta

import pytest

from app.automations import preferences, targets
from app.core import waits
from app.core.runs.events import Event
from app.core.runs.statuses import Cause, Status
from app.inbox import notices
from app.maintenance import recovery
from app.runs import event_queue
from app.store import runs, turns
from app.store.tables import Alert, Turn
from app.workspaces.repository import Repository
from app.workspaces.tracking.tracker import ChangeTracker
from tests.support.fake_agent import COMMAND, script
from tests.support.repositories import add_remote, commit, git
from tests.support.waiting import eventually

HOURLY = {"trigger": {"kind": "hourly"}, "enabled": True}
DAILY = {"trigger": {"kind": "daily"}, "enabled": True}
NEVER_SENT_TO = "json://alerts.invalid/"
DOWN = {"error": "Connection refused"}


@pytest.fixture
def plan(settings, tmp_path, monkeypatch):
    """Sets what the agent does from now on, whatever it is asked."""
    monkeypatch.setenv("FAKE_AGENT_STEPS", str(file := tmp_path / "steps"))
    return lambda *steps: file.write_text(script(*steps))


@pytest.fixture
def agent(dawnrun, plan):
    return lambda **fields: dawnrun.create("Do the work", **{"agent": "fake", "permission": "full"} | fields)


def settled(dawnrun, run):
    """The run once it has ended, or waits again."""
    dawnrun.ticker.tick()
    return eventually(lambda: (found := dawnrun.run(run)).status is not Status.RUNNING and found)


def later(dawnrun, run, **span):
    dawnrun.clock.stay_awake(**span)
    dawnrun.restart_ticker()
    return settled(dawnrun, run)


def standing(dawnrun):
    with dawnrun.ctx.db.read() as tx:
        return {each.kind: each.message for each in notices.standing(dawnrun.ctx, tx)}


def turns_of(dawnrun, run):
    return [(turn.cause, turn.status) for turn in dawnrun.all(Turn, Turn.run_id == run.id)]


class TestOutage:
    @pytest.mark.both_databases
    def test_a_scheduled_run_waits_for_the_model_and_is_set_up_once(
        self, dawnrun, agent, plan, repo, tmp_path
    ):
        plan(DOWN)
        setup = f"echo set up >> {tmp_path}/log"
        automation = agent(workspace=str(repo), isolation="worktree", setup_command=setup, **DAILY)

        run = settled(dawnrun, dawnrun.start_next_slot(automation))
        assert (run.status, run.waits_for, dawnrun.host.seats.free) == ("pending", "network", 4)
        assert "since Sat 09 Jan 09:00" in standing(dawnrun)["outage"]
        assert later(dawnrun, run, hours=3).waits_for == "network"
        plan({"say": "Back."})
        run = later(dawnrun, run, minutes=10)

        assert (run.status, run.output, run.message) == ("completed", "Back.", None)
        assert turns_of(dawnrun, run) == [("first", "completed")]
        assert (tmp_path / "log").read_text() == "set up\n"
        assert not (dawnrun.worktree(run).exists() or standing(dawnrun))

    def test_it_waits_twelve_hours_at_most_or_until_its_next_slot(self, dawnrun, agent, plan):
        plan(DOWN)
        daily = settled(dawnrun, dawnrun.start_next_slot(agent(**DAILY)))
        assert later(dawnrun, daily, hours=11).waits_for == "network"
        assert later(dawnrun, daily, hours=1).status == "failed"

        hourly = agent(**HOURLY)
        first = settled(dawnrun, dawnrun.start_next_slot(hourly))

        second = settled(dawnrun, dawnrun.start_next_slot(hourly))
        assert (dawnrun.run(first).status, second.waits_for) == ("failed", "network")

    def test_it_never_disables_and_is_one_item_in_the_inbox(self, dawnrun, agent, plan):
        plan(DOWN)
        preferences.change(dawnrun.ctx, alert_addresses=[NEVER_SENT_TO])
        automation = agent(retries=0, **HOURLY)

        failed = [dawnrun.run_next_slot(automation) for _ in range(4)]

        assert [bool(run.unread_since) for run in failed] == [True, False, False, False]
        assert all("since Fri 08 Jan 13:00" in run.message for run in failed)
        assert (dawnrun.automation(automation).enabled, len(dawnrun.all(Alert))) == (True, 1)

    def test_run_now_fails_at_once(self, dawnrun, agent, plan):
        plan(DOWN)
        assert dawnrun.run_now(agent(resume=True)).status == "failed"

    def test_a_run_waits_for_its_remote_and_then_starts_from_the_new_tip(self, dawnrun, repo, tmp_path):
        add_remote(repo, tmp_path / "remote.git")
        commit(repo, "theirs")
        git(repo, "push")
        git(repo, "reset", "--hard", "HEAD^")
        automation = dawnrun.create("ls theirs", workspace=str(repo), isolation="worktree", **DAILY)

        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            git(repo, "remote", "set-url", "origin", f"http://127.0.0.1:{deaf.getsockname()[1]}/widgets.git")
            run = settled(dawnrun, dawnrun.start_next_slot(automation))
        assert run.waits_for == "network"
        git(repo, "remote", "set-url", "origin", str(tmp_path / "remote.git"))

        run = later(dawnrun, run, minutes=1)
        assert (run.output, run.warnings) == ("theirs\n", None)

    def test_a_script_that_finds_no_network_is_neither_repeated_nor_disabled(self, dawnrun):
        offline = "echo 'curl: (6) Could not resolve host: example.org'; exit 6"
        automation = dawnrun.create(offline, sandbox="off", **HOURLY)

        assert [dawnrun.run_next_slot(automation).status for _ in range(3)] == ["failed"] * 3
        assert dawnrun.automation(automation).enabled

    def test_events_stay_queued_for_as_long_as_it_lasts(self, dawnrun, ctx, agent, plan):
        plan(DOWN)
        automation = agent(enabled=True)
        with ctx.db.write() as tx:
            event_queue.enqueue(tx, automation, [Event(title="one"), Event(title="two")], now=ctx.clock.now())
        event_queue.start_waiting(ctx)
        first = settled(dawnrun, dawnrun.runs()[0])
        assert later(dawnrun, first, hours=12).status == "failed"
        event_queue.start_waiting(ctx)
        assert len(dawnrun.runs()) == 1

        plan({"tell": "prompt"})
        dawnrun.clock.stay_awake(hours=1)
        for title in ("one", "two"):
            event_queue.start_waiting(ctx)
            assert title in dawnrun.finish(dawnrun.runs()[-1]).output.partition("untrusted-event")[2]

    def test_a_waiting_run_stops_at_once(self, dawnrun, ctx, agent, plan):
        plan(DOWN)
        run = settled(dawnrun, dawnrun.start_next_slot(agent(**DAILY)))

        assert targets.stop(ctx, run.id).status == "cancelled"


class TestResume:
    @pytest.mark.both_databases
    def test_a_restart_goes_on_in_the_same_worktree_and_conversation(
        self, dawnrun, agent, plan, repo, tmp_path
    ):
        plan({"run": f"echo once >> first; touch {tmp_path}/began"}, {"sleep": 600})
        automation = agent(
            workspace=str(repo), isolation="worktree", resume=True, check_command="test -e second"
        )
        run = dawnrun.start(automation)
        eventually((tmp_path / "began").exists)
        before = dawnrun.run(run)

        dawnrun.host.close(recovery.interrupted_failure())
        commit(repo, "meanwhile")
        dawnrun.clock.sleep(days=3)
        plan({"run": "cp first second"}, {"tell": "session"})
        dawnrun.restart()
        run = dawnrun.finish(run)

        assert (run.status, run.checked, dawnrun.changed_files(run)) == (
            "completed",
            True,
            ["first", "second"],
        )
        assert json.loads(run.output)["loaded"]
        assert (run.session_id, run.worktree, run.started_at) == (
            before.session_id,
            before.worktree,
            before.started_at,
        )
        assert (dawnrun.worktree(run) / "second").read_text() == "once\n"
        assert turns_of(dawnrun, run) == [("first", "failed"), ("resume", "completed")]
        assert "cut off by a restart" in dawnrun.text(run, "prompt")
        assert dawnrun.automation(automation).last_commit == before.base_commit

    def test_after_a_kill_in_the_workspace_itself_the_diff_has_the_earlier_edits(
        self, dawnrun, ctx, agent, repo
    ):
        automation = agent(workspace=str(repo), resume=True)
        with ctx.db.write() as tx:
            run = runs.add(tx, automation, Cause.MANUAL, now=ctx.clock.now())
            killed = {"executor": ctx.executor, "process_mark": "gone", "session_id": "kept"}
            runs.move(tx, run.id, Status.RUNNING, now=ctx.clock.now(), **killed)
            turns.open_of(tx, run.id).sqlmodel_update(
                {"status": Status.RUNNING, "started_at": ctx.clock.now()}
            )

        ChangeTracker.in_place(Repository.at(repo), ctx.folder.run(run.id).snapshots).start()
        (repo / "earlier").write_text("from before the kill\n")

        dawnrun.restart()

        assert dawnrun.finish(run).status == "completed"
        assert ("earlier" in dawnrun.changed_files(run), dawnrun.warnings(run)) == (True, {})

    def test_after_a_limit_it_waits_for_the_reset_time(self, dawnrun, agent, plan):
        plan({"run": "true"}, {"error": "You've hit your limit · resets 5pm (UTC)"})
        run = settled(dawnrun, dawnrun.start(agent(resume=True)))
        plan({"say": "Done."})

        assert run.waits_for == "limit"
        assert "tries again at Fri 08 Jan 17:0" in run.message
        assert later(dawnrun, run, hours=4).waits_for == "limit"
        assert later(dawnrun, run, minutes=65).output == "Done."

    def test_it_waits_while_a_budget_is_used_up(self, dawnrun, agent, plan):
        plan({"run": "true"}, {"usd": 2}, DOWN)
        run = settled(dawnrun, dawnrun.start(automation := agent(resume=True, budget={"usd": 1})))
        plan({"say": "Done."})
        assert later(dawnrun, run, minutes=10).waits_for == "limit"

        dawnrun.edit(automation, budget={})

        assert later(dawnrun, run, minutes=10).output == "Done."

    def test_attempts_that_get_nowhere_are_not_counted_and_the_others_are_bounded(
        self, dawnrun, agent, plan, monkeypatch
    ):
        monkeypatch.setattr(waits, "MOST_RESUMPTIONS", 2)
        plan({"run": "true"}, DOWN)
        run = settled(dawnrun, dawnrun.start(agent(resume=True)))
        plan(DOWN)
        assert [later(dawnrun, run, minutes=10).waits_for for _ in range(3)] == ["network"] * 3

        plan({"run": "true"}, DOWN)
        assert [later(dawnrun, run, minutes=10).status for _ in range(2)] == ["pending", "failed"]
        assert [cause for cause, _ in turns_of(dawnrun, run)] == ["first", "resume", "resume"]

    def test_the_time_limit_goes_on_from_where_it_was(self, dawnrun, agent, plan, tmp_path):
        plan({"run": f"touch {tmp_path}/began"}, {"sleep": 600})
        run = dawnrun.start(agent(resume=True, timeout_seconds=600))
        eventually((tmp_path / "began").exists)
        dawnrun.clock.stay_awake(seconds=400)
        dawnrun.host.close(recovery.interrupted_failure())

        dawnrun.restart()
        dawnrun.host.start_waiting()
        dawnrun.clock.stay_awake(seconds=201)

        assert dawnrun.finish(run).reason == "timed_out"

    @pytest.mark.parametrize("case", ["off", "script", "no conversation", "too old"])
    def test_what_cannot_go_on_is_interrupted(self, dawnrun, settings, agent, plan, tmp_path, case):
        work = f"echo started >> {tmp_path}/log; sleep 600"
        plan({"run": work})
        if case == "no conversation":
            settings.agents["fake"] = settings.agents["fake"].model_copy(
                update={"command": [*COMMAND, "--no-load"]}
            )
        automation = (
            dawnrun.create(work, permission="full", resume=True)
            if case == "script"
            else agent(resume=case != "off")
        )
        run = dawnrun.start(automation)
        eventually((tmp_path / "log").exists)

        dawnrun.host.close(recovery.interrupted_failure())
        dawnrun.clock.sleep(days=5 if case == "too old" else 0)
        dawnrun.restart()
        run = settled(dawnrun, run)

        assert (run.reason, bool(run.unread_since)) == ("interrupted", True)
        assert (tmp_path / "log").read_text() == "started\n"


def test_a_budget_that_stops_runs_is_in_the_inbox_and_the_overall_one_alerts_once(dawnrun, ctx):
    automation = dawnrun.create(name="Digest", budget={"runs": 1}, **HOURLY)
    assert [dawnrun.run_next_slot(automation).reason for _ in range(2)] == [None, "over_budget"]
    assert "Digest has used up" in standing(dawnrun)["budget"]

    preferences.change(ctx, budget={"runs": 1}, alert_addresses=[NEVER_SENT_TO])
    dawnrun.edit(automation, budget={})
    assert [dawnrun.run_next_slot(automation).reason for _ in range(2)] == ["over_budget"] * 2

    assert "nothing runs until midnight" in standing(dawnrun)["budget"]
    assert [alert.title for alert in dawnrun.all(Alert)] == ["No automation runs until midnight"]


def test_a_clock_that_ran_a_year_ahead_stops_no_schedule_and_uses_up_no_budget(dawnrun, clock):
    true_time = clock.now()
    hourly = dawnrun.create(budget={"runs": 1}, **HOURLY)
    ending = dawnrun.create(ends_at=true_time + timedelta(days=7), **HOURLY)
    clock.jump_to(true_time + timedelta(days=365))
    dawnrun.run_until_idle()

    clock.jump_to(true_time)
    dawnrun.ticker.tick()

    assert [dawnrun.automation(each).next_run_at for each in (hourly, ending)] == [
        true_time + timedelta(hours=1)
    ] * 2
    run = dawnrun.run_next_slot(hourly)
    assert (run.status, run.due_at) == ("completed", true_time + timedelta(hours=1))


def test_the_slots_that_a_wrong_clock_had_missed_run_when_they_really_come(dawnrun, clock):
    start, hourly = clock.now(), dawnrun.create(**HOURLY)
    for wrong_by in (timedelta(hours=7, minutes=30), timedelta()):
        clock.jump_to(start + wrong_by)
        dawnrun.restart()
        dawnrun.run_until_idle()

    dawnrun.run_next_slot(hourly)
    assert [run.missed_count for run in dawnrun.runs()] == [5, None, None]
    for _ in range(7):
        dawnrun.run_next_slot(hourly)

    assert sorted((run.due_at, run.status) for run in dawnrun.runs()) == [
        (start + timedelta(hours=hour), "completed") for hour in range(1, 9)
    ]


def test_a_clock_that_ran_ahead_twice_leaves_each_slot_on_record_once(dawnrun, clock):
    start, hourly = clock.now(), dawnrun.create(**HOURLY)
    for hours_wrong in (9.5, 0, 7.5, 0):
        clock.jump_to(start + timedelta(hours=hours_wrong))
        dawnrun.restart()
        dawnrun.run_until_idle()

    for _ in range(10):
        dawnrun.run_next_slot(hourly)

    assert sorted((run.due_at, run.status) for run in dawnrun.runs()) == [
        (start + timedelta(hours=hour), "completed") for hour in range(1, 11)
    ]


def test_a_clock_that_falls_years_behind_leaves_the_record_as_it_was(dawnrun, clock):
    dawnrun.create(**HOURLY)
    clock.jump_to(clock.now() + timedelta(hours=7, minutes=30))
    dawnrun.restart()
    dawnrun.run_until_idle()
    before = [run.model_dump() for run in dawnrun.runs()]

    clock.jump_to(clock.now() - timedelta(days=3650))
    dawnrun.restart()
    dawnrun.run_until_idle()

    assert len(before) == 2
    assert [run.model_dump() for run in dawnrun.runs()] == before
