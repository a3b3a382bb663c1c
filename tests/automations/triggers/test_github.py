import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.automations import preferences
from app.core.problems import Invalid
from app.github import client, feeds
from app.inbox import notices
from app.runs import event_queue
from app.scheduler.poller import Poller
from app.store.tables import Alert, QueuedEvent
from tests.support import fake_agent
from tests.support.github.driving import handle_events, on, pointed_at, poll, standing
from tests.support.waiting import eventually

SHOW_EVENT = 'cat "$DAWNRUN_EVENT_FILE"'


@pytest.fixture
def settings(settings, hub):
    return pointed_at(hub, settings)


def numbers(runs):
    return [json.loads(run.output)["number"] for run in runs]


@pytest.mark.both_databases
def test_five_issues_opened_during_sleep_are_each_handled_once_across_restarts(dawnrun, widgets):
    widgets.open_issue("From before")
    trigger = on("issue_opened", "issue_comment")
    dawnrun.create(SHOW_EVENT, enabled=True, trigger=trigger, github_writes={"comment": True})
    dawnrun.clock.sleep(hours=8)
    opened = [widgets.open_issue(by="ada") for _ in range(5)]

    poll(dawnrun)
    dawnrun.restart()
    handle_events(dawnrun)
    dawnrun.restart()
    runs = handle_events(dawnrun)

    assert numbers(runs) == opened
    assert {(run.cause, run.status) for run in runs} == {("event", "completed")}
    assert [len(widgets.comments_on(number)) for number in widgets.issues] == [0, 1, 1, 1, 1, 1]


@pytest.mark.both_databases
def test_servers_that_poll_and_start_at_once_run_an_event_once(dawnrun, widgets):
    automation = dawnrun.create(SHOW_EVENT, enabled=True, trigger=on())
    opened = [widgets.open_issue(), widgets.open_issue()]

    with ThreadPoolExecutor(4) as servers:
        list(servers.map(lambda _: (poll(dawnrun), event_queue.start_waiting(dawnrun.ctx)), range(4)))

    assert (len(dawnrun.runs()), standing(dawnrun, automation).waiting_events) == (1, 1)
    assert numbers(handle_events(dawnrun)) == opened


def test_a_secret_in_an_event_is_never_stored(dawnrun, widgets, hub):
    dawnrun.create(SHOW_EVENT, enabled=True, trigger=on())
    widgets.open_issue(f"Is {hub.token} ours?")

    poll(dawnrun)

    assert [each.event.title for each in dawnrun.all(QueuedEvent)] == ["Is [secret] ours?"]


def test_a_whole_server_answers_an_issue(widgets, api):
    api.create("echo Thanks.", enabled=True, trigger=on(), github_writes={"comment": True})

    first, second = widgets.open_issue(), widgets.open_issue()

    assert eventually(lambda: widgets.comments_on(second))[0]["body"].startswith("Thanks.")
    assert len(widgets.comments_on(first)) == 1


def test_events_past_the_queues_limit_are_recorded_as_skipped(dawnrun, widgets, monkeypatch):
    monkeypatch.setattr(event_queue, "MAX_WAITING", 2)
    dawnrun.create(SHOW_EVENT, enabled=True, trigger=on())
    for _ in range(4):
        widgets.open_issue()

    skipped, *ran = handle_events(dawnrun)

    assert numbers(ran) == [1, 2]
    assert (skipped.status, skipped.reason) == ("skipped", "overlap")
    assert skipped.message.startswith("2 events (#3, #4) started no run")


def test_history_says_so_when_more_has_happened_than_a_poll_reads(dawnrun, hub, widgets, monkeypatch):
    monkeypatch.setattr(client, "MAX_PAGES", 2)
    monkeypatch.setattr(feeds, "MOST_ITEMS", 2)
    hub.page_size = 1
    dawnrun.create(SHOW_EVENT, enabled=True, trigger=on())
    for _ in range(3):
        widgets.open_issue()

    skipped, *ran = handle_events(dawnrun)

    assert (skipped.reason, "were not read" in skipped.message, numbers(ran)) == ("missed", True, [2, 3])


def test_events_from_before_an_automation_is_enabled_again_start_no_run(dawnrun, widgets):
    automation = dawnrun.create(SHOW_EVENT, enabled=True, trigger=on())
    widgets.open_issue("Waiting")
    poll(dawnrun)
    dawnrun.edit(automation, enabled=False)
    widgets.open_issue("While disabled")
    dawnrun.edit(automation, enabled=True)
    later = widgets.open_issue()

    dropped, *ran = handle_events(dawnrun)

    assert dropped.message.startswith("1 event (#1) started no run")
    assert numbers(ran) == [later]


def test_waiting_events_are_recorded_as_skipped_when_three_failures_pause_the_automation(dawnrun, widgets):
    dawnrun.create("exit 2", enabled=True, trigger=on())
    for _ in range(5):
        widgets.open_issue()

    runs = handle_events(dawnrun)

    assert [run.status for run in runs] == ["failed", "failed", "failed", "skipped"]
    assert "(#4, #5)" in runs[-1].message


@pytest.mark.parametrize("hold", ["paused", "just woke"])
def test_events_wait_while_dawnrun_is_paused_or_the_machine_has_just_woken(dawnrun, hub, widgets, hold):
    def held(is_held):
        if hold == "paused":
            preferences.change(dawnrun.ctx, paused=is_held)
        else:
            dawnrun.ctx.heartbeat.just_woke = is_held

    dawnrun.create(SHOW_EVENT, enabled=True, trigger=on())
    widgets.open_issue()
    poll(dawnrun)
    held(True)
    widgets.open_issue()
    hub.requests.clear()

    assert (handle_events(dawnrun), hub.requests) == ([], [])
    held(False)
    assert numbers(handle_events(dawnrun)) == [1, 2]


def test_github_is_not_polled_without_an_enabled_automation(dawnrun, hub, widgets):
    dawnrun.create(trigger=on())

    handle_events(dawnrun)

    assert hub.requests == []


def test_a_polling_problem_shows_until_it_is_over_and_loses_no_event(dawnrun, hub, widgets):
    automation = dawnrun.create(SHOW_EVENT, enabled=True, trigger=on())
    widgets.open_issue()
    hub.fail(401, times=math.inf)

    assert handle_events(dawnrun) == []
    assert "gh auth login" in standing(dawnrun, automation).problem
    hub.recover()
    assert numbers(handle_events(dawnrun)) == [1]
    assert standing(dawnrun, automation).problem is None


def test_a_trigger_that_moves_to_another_repository_gains_no_backlog(dawnrun, hub, widgets):
    automation = dawnrun.create(enabled=True, trigger=on())
    hub.repo("acme/other").open_issue()

    dawnrun.edit(automation, trigger=on(repository="acme/other"))

    assert handle_events(dawnrun) == []


@pytest.mark.parametrize("status", [404, 503])
def test_events_count_from_enabling_even_if_github_could_not_be_read_then(dawnrun, hub, widgets, status):
    widgets.open_issue("From before")
    hub.fail(status, times=math.inf)
    dawnrun.create(SHOW_EVENT, enabled=True, trigger=on())
    opened = widgets.open_issue()
    hub.wait(hours=1)
    poll(dawnrun)

    hub.recover()

    assert numbers(handle_events(dawnrun)) == [opened]


def test_an_expired_token_gives_one_notice_and_one_alert_and_an_outage_neither(dawnrun, hub, widgets):
    def after(status):
        hub.recover()
        hub.fail(status, times=math.inf if status else 0)
        poll(dawnrun)
        with dawnrun.ctx.db.read() as tx:
            return [each.message for each in notices.standing(dawnrun.ctx, tx)], len(dawnrun.all(Alert))

    preferences.change(dawnrun.ctx, alert_addresses=["json://127.0.0.1:1"])
    for name in ("Triage", "Greet"):
        dawnrun.create(name=name, enabled=True, trigger=on())

    assert after(503) == ([], 0)
    [notice], alerts = expired = after(401)
    assert (alerts, all(each in notice for each in ("Triage", "Greet", "valid token"))) == (1, True)
    assert (after(503), after(401), after(None)) == (expired, expired, ([], 1))


def test_a_missing_repository_holds_up_no_other(dawnrun, widgets):
    lost = dawnrun.create(enabled=True, trigger=on(repository="acme/gone"))
    dawnrun.create(SHOW_EVENT, enabled=True, trigger=on())
    widgets.open_issue()

    assert numbers(handle_events(dawnrun)) == [1]
    assert "no such item" in standing(dawnrun, lost).problem


def test_a_rate_limit_is_waited_out_however_often_the_poller_is_woken(dawnrun, hub, widgets):
    dawnrun.create(enabled=True, trigger=on())
    dawnrun.create(enabled=True, trigger=on())
    poller = Poller(dawnrun.ctx)
    hub.requests.clear()
    hub.rate_limit(seconds=120)

    assert poller.poll_events() == 120
    dawnrun.clock.stay_awake(seconds=100)
    assert (poller.poll_events(), len(hub.requests)) == (20, 1)


def test_saving_warns_where_write_access_cannot_be_looked_up(dawnrun, hub):
    hub.repo(private=False, my_access="read")
    automation = dawnrun.create(enabled=True, trigger=on())
    assert "No event will start a run" in standing(dawnrun, automation).problem

    dawnrun.edit(automation, trigger=on(include_non_writers=True))
    assert standing(dawnrun, automation).problem is None

    dawnrun.edit(automation, trigger=on())
    assert "No event will start a run" in standing(dawnrun, automation).problem


def test_an_event_that_only_the_cloud_sees_is_refused(dawnrun):
    with pytest.raises(Invalid, match="run the automation in the cloud"):
        dawnrun.create(trigger=on("sub_issue_added"))


def test_an_agent_gets_the_event_as_untrusted_data_and_a_gate_as_a_file(dawnrun, widgets):
    prompt, gate = fake_agent.script({"say": "Seen."}), 'grep -q crash "$DAWNRUN_EVENT_FILE"'
    writes = {"labels": ["bug"]}
    dawnrun.create(prompt, agent="fake", enabled=True, trigger=on(), gate_command=gate, github_writes=writes)
    widgets.open_issue("A crash in $(date)")
    widgets.open_issue("A question")

    ran, gated = handle_events(dawnrun)

    advice, _, data = dawnrun.text(ran, "context").partition("<untrusted-github-event>")
    assert "A crash in $(date)" in data
    assert 'Only these are added: ["bug"]' in advice
    assert (ran.status, gated.reason) == ("completed", "nothing_new")


def test_run_now_runs_without_an_event_and_comments_nowhere(dawnrun, hub, widgets):
    automation = dawnrun.create('echo "[$DAWNRUN_EVENT_FILE]"', trigger=on(), github_writes={"comment": True})

    run = dawnrun.run_now(automation)

    assert (run.status, run.output.strip(), hub.requests) == ("completed", "[]", [])


def test_the_back_off_doubles_from_poll_to_poll_until_one_succeeds(dawnrun, hub, widgets):
    dawnrun.create(enabled=True, trigger=on())
    widgets.open_issue()
    secondary_limit = {"on": "/permission", "message": "You have exceeded a secondary rate limit"}

    hub.fail(403, times=3, **secondary_limit)
    for wait in (60, 120, 240, 0):
        assert round(poll(dawnrun)) == wait
        hub.wait(seconds=wait)

    widgets.open_issue()
    hub.fail(403, **secondary_limit)
    assert poll(dawnrun) == 60


def test_without_a_token_polling_keeps_within_the_hourly_limit_and_says_so(dawnrun, hub):
    repo = hub.repo(private=False)
    dawnrun.ctx.settings.github_token = None
    trigger = on("issue_opened", "issue_comment", include_non_writers=True)
    automation = dawnrun.create(SHOW_EVENT, enabled=True, trigger=trigger)
    hub.requests.clear()

    assert (poll(dawnrun), len(hub.requests)) == (150, 2)
    assert "without a token" in standing(dawnrun, automation).problem
    opened = repo.open_issue()
    assert numbers(handle_events(dawnrun)) == [opened]
