"""Writes to GitHub across outages, rate limits, refusals and kills."""

import math
import socket
from datetime import timedelta

import pytest

from app.automations import preferences, targets
from app.core.problems import Conflict, Unavailable
from app.inbox import summary, triage
from app.maintenance import housekeeping
from app.outbox import overview
from app.runs import event_queue
from app.runs.delivery import actions as delivery
from app.runs.review import actions as review
from app.store.tables import Automation, QueuedWrite
from tests.support.fake_agent import script
from tests.support.github.driving import deliver, handle_events, on, pointed_at, poll, put_on_github
from tests.support.repositories import git
from tests.support.servers import server_process
from tests.support.waiting import eventually

CHANGE = {"isolation": "worktree", "permission": "edit", "check_command": "test -f fix.txt"}
FIX = "echo fixed > fix.txt; echo Fixed it."
TRIAGE = {"enabled": True, "trigger": on(), "github_writes": {"comment": True, "labels": ["bug"]}}
ANSWER = "echo Hello; echo Labels: bug"


@pytest.fixture
def settings(settings, hub):
    return pointed_at(hub, settings)


def outbox(dawnrun):
    with dawnrun.ctx.db.read() as tx:
        return overview.read(tx)


def taken(hub):
    return [request.path.removeprefix("/repos/") for request in hub.asked("POST") if request.status < 300]


@pytest.mark.both_databases
def test_writes_outlast_an_outage_and_a_restart_and_arrive_once_in_order(dawnrun, hub, widgets):
    automation = dawnrun.create(ANSWER, **TRIAGE)
    widgets.open_issue(), widgets.open_issue()
    poll(dawnrun)
    hub.fail(503, times=math.inf)

    runs = handle_events(dawnrun)

    assert [run.status for run in runs] == ["completed"] * 2
    assert (len(outbox(dawnrun)), len(outbox(dawnrun).held_up)) == (1, 4)
    dawnrun.restart()
    deliver(dawnrun, days=2)
    hub.recover()
    deliver(dawnrun, minutes=1)
    assert taken(hub) == [
        f"acme/widgets/issues/{n}/{what}" for n in (1, 2) for what in ("comments", "labels")
    ]
    assert not outbox(dawnrun)
    assert "Comment on acme/widgets#2: done." in dawnrun.text(runs[1], "notice")
    assert dawnrun.automation(automation).failure_streak == 0


def test_a_rate_limit_is_waited_out_even_after_retry(dawnrun, hub, widgets):
    dawnrun.create(ANSWER, **TRIAGE)
    widgets.open_issue()
    hub.rate_limit("POST /comments", seconds=600)
    [run] = handle_events(dawnrun)

    delivery.retry(dawnrun.ctx, run.id)
    deliver(dawnrun, minutes=9)
    assert taken(hub) == []

    hub.wait(minutes=11)
    deliver(dawnrun, minutes=2)
    assert len(taken(hub)) == 2


def test_one_repositorys_trouble_holds_up_no_other(dawnrun, hub, widgets):
    zoo = hub.repo("acme/zoo")
    dawnrun.create(ANSWER, **TRIAGE)
    dawnrun.create(ANSWER, **TRIAGE | {"trigger": on(repository="acme/zoo")})
    widgets.open_issue(), zoo.open_issue()
    hub.fail(502, "/widgets/issues/1/comments", times=math.inf)

    handle_events(dawnrun)

    assert (len(widgets.comments), len(zoo.comments)) == (0, 1)


def test_a_write_that_is_refused_later_fails_its_run_until_retry_delivers_it(dawnrun, hub, widgets):
    dawnrun.create(ANSWER, **TRIAGE)
    widgets.open_issue()
    hub.fail(503, "GET /1/comments")
    [run] = handle_events(dawnrun)
    hub.fail(403, "POST /comments")

    deliver(dawnrun, minutes=1)

    assert (dawnrun.run(run).reason, widgets.labels_of(1)) == ("write_failed", ["bug"])
    triage.read_all(dawnrun.ctx)
    preferences.change(dawnrun.ctx, retention_days=1)
    dawnrun.clock.sleep(days=3)
    housekeeping.clean_up(dawnrun.ctx)
    assert [each.write.description for each in outbox(dawnrun).refused] == ["Comment on acme/widgets#1"]
    retried = delivery.retry(dawnrun.ctx, run.id)
    assert (retried.status, retried.message, len(widgets.comments)) == ("completed", None, 1)
    with pytest.raises(Conflict, match="no write"):
        delivery.retry(dawnrun.ctx, run.id)


def test_all_that_an_expired_token_left_is_retried_at_once_in_order(api, hub, widgets):
    hub.fail(401, "POST", times=math.inf)
    api.create("echo Hello", **TRIAGE)
    # Three failures in a row would pause it.
    api.create("echo Hi", **TRIAGE)
    widgets.open_issue(), widgets.open_issue()
    eventually(lambda: [run["reason"] for run in api.read("/runs")["items"]] == ["write_failed"] * 4)
    assert "1 more run were refused" in api.get(f"{api.url}/inbox").text
    refused = [each["description"] for each in api.read("/outbox")["refused"]]
    hub.recover()

    api.post("/outbox/writes/retry").raise_for_status()

    eventually(lambda: {run["status"] for run in api.read("/runs")["items"]} == {"completed"})
    assert [f"Comment on acme/widgets#{each['issue_url'][-1]}" for each in widgets.comments] == refused


def test_three_refused_comments_stop_no_triage_and_run_again_has_the_event(dawnrun, hub, widgets):
    triaging = dawnrun.create('grep -o "Spam [0-9]" "$DAWNRUN_EVENT_FILE" | head -1', **TRIAGE)
    for number in range(1, 6):
        widgets.open_issue(f"Spam {number}")
    hub.fail(410, "POST /comments", times=3)

    runs = handle_events(dawnrun)

    assert [run.reason for run in runs] == ["write_failed"] * 3 + [None] * 2
    assert dawnrun.automation(triaging).enabled
    with dawnrun.ctx.db.read() as tx:
        said = summary.lines(tx, runs[0].created_at - timedelta(hours=1), now=dawnrun.clock.now())
    assert [line.text for line in said] == ["5 runs: 2 completed, 3 failed."]
    assert dawnrun.finish(targets.run_again(dawnrun.ctx, runs[1].id).run).output.strip() == "Spam 2"


def test_a_discarded_write_is_never_sent(dawnrun, hub, widgets):
    dawnrun.create(ANSWER, **TRIAGE)
    widgets.open_issue()
    hub.fail(503, "GET /1/comments")
    [run] = handle_events(dawnrun)

    delivery.discard(dawnrun.ctx, run.id)
    deliver(dawnrun, hours=1)

    assert (taken(hub), len(outbox(dawnrun))) == ([], 0)


def test_run_again_keeps_the_event(dawnrun, widgets):
    dawnrun.create('grep -o "The dial" "$DAWNRUN_EVENT_FILE"', enabled=True, trigger=on())
    widgets.open_issue("The dial is slow")
    [first] = handle_events(dawnrun)

    again = dawnrun.finish(targets.run_again(dawnrun.ctx, first.id).run)

    assert (again.id != first.id, again.output) == (True, first.output)
    assert len(handle_events(dawnrun)) == 2


@pytest.mark.usefixtures("migrated")
def test_a_kill_just_after_github_took_a_write_repeats_none(
    hub, widgets, repo, settings, monkeypatch, request
):
    put_on_github(repo, widgets)
    for name, value in {"URL": hub.url, "TOKEN": hub.token, "POLL_SECONDS": "0.2"}.items():
        monkeypatch.setenv(f"DAWNRUN_GITHUB_{name}", value)
    hub.lose_reply("POST /comments", how="hang")
    hub.lose_reply("POST /tasks", how="hang")
    with server_process(settings.home) as api:
        api.create(ANSWER, **TRIAGE | {"trigger": on(repository=(zoo := hub.repo("acme/zoo")).name)})
        zoo.open_issue()
        api.start(api.create("Tidy up.", agent="copilot-cloud", workspace=str(repo)))
        eventually(lambda: zoo.comments and widgets.tasks)
        api.process.kill()

    restarted = request.getfixturevalue("dawnrun")
    deliver(restarted, minutes=1)

    assert {write.state for write in restarted.all(QueuedWrite)} == {"delivered"}
    assert restarted.all(Automation)[0].last_success_at
    assert (len(zoo.comments), zoo.labels_of(1), len(widgets.tasks)) == (1, ["bug"], 1)
    assert {(run.status, run.is_on_github) for run in restarted.runs()} == {
        ("completed", False),
        ("running", True),
    }


class TestHandOvers:
    @pytest.fixture
    def automation(self, dawnrun, widgets, repo):
        put_on_github(repo, widgets)
        return dawnrun.create("Tidy up.", agent="copilot-cloud", workspace=str(repo))

    def held_up(self, dawnrun, automation):
        run = dawnrun.start(automation)
        return eventually(lambda: (found := dawnrun.run(run)).waiting_for == "network" and found)

    @pytest.mark.parametrize("takes_effect", [False, True])
    def test_a_503_starts_one_task(self, dawnrun, hub, widgets, automation, takes_effect):
        twin = widgets.add_task("Tidy up.")
        if takes_effect:
            hub.lose_reply("POST /tasks", how=503)
            hub.fail(503, f"GET /t-{hub.next_id() + 1}", times=3)
        else:
            hub.fail(503, "POST /tasks")
        run = self.held_up(dawnrun, automation)

        deliver(dawnrun, minutes=1)

        assert (dawnrun.run(run).executor, len(widgets.tasks)) == ("github", 2)
        assert twin not in dawnrun.all(QueuedWrite)[0].url

    def test_stop_takes_one_out_of_the_outbox(self, dawnrun, hub, widgets, automation):
        hub.fail(503, "GET /tasks")
        run = self.held_up(dawnrun, automation)

        targets.stop(dawnrun.ctx, run.id)
        deliver(dawnrun, hours=1)

        assert (dawnrun.run(run).status, widgets.tasks) == ("cancelled", {})

    def test_a_refused_one_is_retried_as_a_new_run(self, dawnrun, widgets, automation):
        widgets.copilot_allowed = False
        refused = dawnrun.run_now(automation)
        widgets.copilot_allowed = True

        again = delivery.retry(dawnrun.ctx, refused.id)
        dawnrun.host.start_waiting()

        eventually(lambda: dawnrun.run(again).is_on_github)
        assert (len(widgets.tasks), len(outbox(dawnrun))) == (1, 0)

    def test_a_refused_issue_is_retried_while_copilot_works_on_another(self, dawnrun, hub, widgets):
        dawnrun.create("Fix it.", agent="copilot-cloud", enabled=True, trigger=on())
        hub.fail(403, "POST /assignees")
        widgets.open_issue()
        [refused] = handle_events(dawnrun)
        widgets.open_issue()
        poll(dawnrun)
        event_queue.start_waiting(dawnrun.ctx)
        dawnrun.host.start_waiting()
        eventually(lambda: dawnrun.runs()[-1].is_on_github)

        again = delivery.retry(dawnrun.ctx, refused.id)
        dawnrun.host.start_waiting()

        eventually(lambda: dawnrun.run(again).is_on_github)
        assert [event["issue"]["number"] for event in widgets.events] == [2, 1]

    def test_the_next_issue_does_not_wait_for_copilot_to_answer_the_last(self, dawnrun, widgets):
        dawnrun.create("Fix it.", agent="copilot-cloud", enabled=True, trigger=on())
        numbers = [widgets.open_issue() for _ in range(3)]
        poll(dawnrun)

        def are_all_handed_over():
            event_queue.start_waiting(dawnrun.ctx)
            dawnrun.host.start_waiting()
            return [run.is_on_github and run.is_active for run in dawnrun.runs()] == [True] * 3

        eventually(are_all_handed_over)
        assert [event["issue"]["number"] for event in widgets.events] == numbers


class TestPullRequests:
    @pytest.fixture
    def origin(self, widgets, repo):
        return put_on_github(repo, widgets)

    def test_one_from_an_issues_run_links_the_issue(self, dawnrun, widgets, repo, origin):
        writes = {"pull_request": True}
        dawnrun.create(FIX, workspace=str(repo), enabled=True, trigger=on(), github_writes=writes, **CHANGE)
        widgets.open_issue()

        handle_events(dawnrun)

        assert "alone.**\n\nFixed it.\n\nCloses #1." in widgets.issues[2]["body"]

    def test_one_asked_for_in_an_outage_is_opened_afterwards(self, dawnrun, hub, widgets, repo, origin):
        run = dawnrun.run_now(dawnrun.create(FIX, workspace=str(repo), **CHANGE))
        hub.fail(503, "/pulls", times=math.inf)

        with pytest.raises(Unavailable, match="keeps trying"):
            delivery.open_pull_request(dawnrun.ctx, run.id)
        hub.recover()
        deliver(dawnrun, minutes=1)

        assert dawnrun.change(run).pull_request_url == widgets.issues[1]["html_url"]

    def test_one_waits_while_git_cannot_reach_the_remote(self, dawnrun, widgets, repo, origin):
        run = dawnrun.run_now(dawnrun.create(FIX, workspace=str(repo), **CHANGE))
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            git(repo, "config", "remote.origin.pushurl", f"http://127.0.0.1:{closed.getsockname()[1]}/a.git")
            with pytest.raises(Unavailable, match="git push failed"):
                delivery.open_pull_request(dawnrun.ctx, run.id)
        git(repo, "config", "--unset", "remote.origin.pushurl")

        deliver(dawnrun, minutes=1)

        assert dawnrun.change(run).pull_request_url == widgets.issues[1]["html_url"]

    def test_a_refused_push_can_be_retried_and_leaves_the_run_green(self, dawnrun, widgets, repo, origin):
        run = dawnrun.run_now(dawnrun.create(FIX, workspace=str(repo), **CHANGE))
        git(origin, "config", "receive.hideRefs", "refs/heads/dawnrun")
        with pytest.raises(Conflict, match="git push failed"):
            delivery.open_pull_request(dawnrun.ctx, run.id)
        assert (dawnrun.run(run).status, len(outbox(dawnrun).refused)) == ("completed", 1)
        git(origin, "config", "--unset", "receive.hideRefs")

        delivery.retry(dawnrun.ctx, run.id)

        assert git(origin, "show", f"{dawnrun.change(run).branch}:fix.txt") == "fixed"
        assert (len(widgets.pulls), len(outbox(dawnrun))) == (1, 0)

    def test_keep_after_a_follow_up_adds_a_commit_while_it_is_open(self, dawnrun, widgets, repo, origin):
        def writing(name):
            return script({"run": f"echo text > {name}"}, {"say": "Done."})

        def keep_after_writing(name):
            dawnrun.follow_up(run, writing(name))
            review.keep_as_branch(dawnrun.ctx, run.id)
            return delivery.wait_for_push(dawnrun.ctx, run.id)

        fields = CHANGE | {"agent": "fake", "permission": "auto", "github_writes": {"pull_request": True}}
        run = dawnrun.run_now(dawnrun.create(writing("fix.txt"), workspace=str(repo), **fields))
        pushed = f"main..{dawnrun.change(run).branch}"

        assert keep_after_writing("more.txt") == "Its pull request is up to date."
        assert (git(origin, "rev-list", "--count", pushed), len(widgets.pulls)) == ("2", 1)

        widgets.merge(1)
        assert "no longer open" in keep_after_writing("late.txt")
        assert (git(origin, "rev-list", "--count", pushed), len(outbox(dawnrun))) == ("2", 0)
