import math

import pytest

from app.automations import targets
from app.core.problems import Conflict, Invalid
from app.hosts import inventory
from app.runs import event_queue
from tests.support.github.driving import follow, handle_events, look_at_tasks, on, poll, put_on_github
from tests.support.repositories import git
from tests.support.waiting import eventually


@pytest.fixture
def automation(dawnrun, widgets, repo):
    put_on_github(repo, widgets)
    return dawnrun.create("Tidy up.", agent="copilot-cloud", workspace=str(repo), model="large")


def handed_over(dawnrun):
    dawnrun.host.start_waiting()
    return eventually(lambda: (run := dawnrun.runs()[-1]).executor == "github" and run)


@pytest.fixture
def run(dawnrun, automation):
    dawnrun.start(automation)
    return handed_over(dawnrun)


@pytest.mark.both_databases
def test_a_task_is_followed_to_its_pull_request_across_a_restart(dawnrun, widgets, repo, automation, run):
    [(task_id, task)] = widgets.tasks.items()
    assert task["session"]["prompt"] == "Tidy up."
    assert task["request"] == {"create_pull_request": True, "model": "large"}

    dawnrun.restart()
    widgets.advance(task_id, "waiting_for_user")
    assert follow(dawnrun, run).message == "Needs input on GitHub"
    number = widgets.advance(task_id, "completed", branch="copilot/tidy", pull=True)
    ended = follow(dawnrun, run)

    assert (ended.status, ended.message, bool(ended.unread_since)) == ("completed", None, True)
    assert widgets.issues[number]["html_url"] in ended.output
    assert dawnrun.automation(automation).last_commit == git(repo, "rev-parse", "HEAD")


def test_a_cloud_agents_run_holds_no_seat_and_cannot_be_stopped_from_dawnrun(dawnrun, run):
    dawnrun.ctx.settings.max_parallel_runs = 1

    assert dawnrun.run_now(dawnrun.create()).status == "completed"
    with pytest.raises(Conflict, match=r"Stop it at https://github\.example/acme/widgets/tasks/"):
        targets.stop(dawnrun.ctx, run.id)


@pytest.mark.parametrize(
    ("state", "status", "reason"),
    [
        ("failed", "failed", "agent_error"),
        ("timed_out", "failed", "timed_out"),
        ("cancelled", "cancelled", "stopped"),
    ],
)
def test_an_unsuccessful_task_gives_its_run_the_same_outcome(
    dawnrun, widgets, automation, run, state, status, reason
):
    widgets.advance(*widgets.tasks, state)

    ended = follow(dawnrun, run)

    assert (ended.status, ended.reason) == (status, reason)
    assert dawnrun.automation(automation).last_success_at is None


def test_a_run_survives_an_outage_but_fails_after_a_day_with_a_bad_token(dawnrun, hub, run):
    dawnrun.clock.sleep(days=2)
    hub.fail(503)
    assert "cannot be read just now" in follow(dawnrun, run).message
    assert (follow(dawnrun, run).status, dawnrun.run(run).message) == ("running", None)

    hub.fail(401, times=math.inf)

    assert follow(dawnrun, run).message.startswith("Its outcome is unknown.")


def test_status_polling_waits_out_a_rate_limit(dawnrun, hub, run):
    hub.rate_limit(seconds=300)

    assert look_at_tasks(dawnrun) == 300


def test_a_copilot_plan_without_tasks_is_named_as_the_cause(dawnrun, widgets, automation):
    widgets.copilot_allowed = False

    run = dawnrun.run_now(automation)

    assert (run.status, run.reason) == ("failed", "agent_unavailable")
    assert "Business or Enterprise" in run.message


@pytest.fixture
def assigned(dawnrun, widgets):
    dawnrun.create(
        "Fix it.", agent="copilot-cloud", enabled=True, trigger=on("issue_opened", "issue_assigned")
    )
    widgets.open_issue()
    poll(dawnrun)
    event_queue.start_waiting(dawnrun.ctx)
    return handed_over(dawnrun)


def test_an_issue_is_assigned_to_copilot_and_that_starts_nothing_more(dawnrun, hub, widgets, assigned):
    [request] = hub.asked("POST /assignees")
    assert request.body["agent_assignment"]["custom_instructions"].startswith(
        "Fix it.\n\nThis run was started"
    )
    assert follow(dawnrun, assigned).status == "running"

    pull = widgets.copilot_answers(1)

    assert follow(dawnrun, assigned).summary == f"Copilot opened pull request #{pull}."
    assert len(handle_events(dawnrun)) == 1


def test_an_issue_that_copilot_never_answers_ends_at_the_time_limit(dawnrun, assigned):
    dawnrun.clock.sleep(minutes=31)

    assert follow(dawnrun, assigned).reason == "timed_out"


def test_a_follow_up_is_a_comment_to_copilot_once_there_is_a_pull_request(dawnrun, widgets, run):
    with pytest.raises(Conflict, match="no pull request"):
        targets.follow_up(dawnrun.ctx, run.id, "Add a test.")
    number = widgets.advance(*widgets.tasks, "completed", branch="copilot/tidy", pull=True)
    follow(dawnrun, run)

    targets.follow_up(dawnrun.ctx, run.id, "Add a test.")

    assert widgets.comments_on(number)[0]["body"].startswith("@copilot Add a test.")
    assert "Posted as an @copilot comment" in dawnrun.text(run, "notice")


def test_the_cloud_agent_needs_a_repository_on_github_and_takes_no_check(dawnrun, repo):
    with pytest.raises(Invalid, match="needs a repository on GitHub"):
        dawnrun.create(agent="copilot-cloud", workspace=str(repo))
    with pytest.raises(Invalid, match="does not apply") as refusal:
        dawnrun.create(agent="copilot-cloud", trigger=on(), check_command="pytest")
    assert refusal.value.field == "check_command"


def test_the_cloud_agent_is_ready_only_with_a_token(ctx):
    assert inventory.agents(ctx, "local")[-1].ready
    ctx.settings.github_token = None

    assert "gh auth login" in inventory.agents(ctx, "local")[-1].next_step
