import pytest

from app.core.runs.statuses import Status
from app.github import tasks
from app.github.errors import Refused, Unconfirmed


@pytest.mark.parametrize("branch", ["copilot/fix", None])
def test_a_task_is_followed_to_its_pull_request(repo, github, branch):
    task = tasks.start_task(github, repo.name, "Fix it", base_branch="dev")
    assert repo.tasks[task.id]["request"] == {"create_pull_request": True, "base_ref": "dev"}
    assert tasks.pull_request_of(github, repo.name, task) is None

    number = repo.advance(task.id, "completed", branch=branch, pull=True)
    repo.open_pull("Someone else's")
    task = tasks.find_task(github, repo.name, task.id)

    assert (task.progress.status, task.branch) == (Status.COMPLETED, branch)
    assert tasks.pull_request_of(github, repo.name, task).number == number


def test_a_failed_task_carries_githubs_message(repo, github):
    task_id = repo.add_task()
    repo.advance(task_id, "failed", error="The runner ran out of disk")

    assert "out of disk" in tasks.find_task(github, repo.name, task_id).progress.message


def test_a_new_state_a_new_artifact_and_an_odd_link_are_tolerated(hub, repo, github):
    novel = {"state": "paused", "artifacts": [{"type": "video", "data": {"id": "v"}}], "html_url": "data:,x"}
    hub.rewrite = lambda _, body: body | novel

    task = tasks.find_task(github, repo.name, repo.add_task())

    assert (task.progress.status, task.branch) == (Status.RUNNING, None)
    assert tasks.page_of(github, repo.name, task) == f"{hub.url}/{repo.name}/tasks/{task.id}"


def test_a_copilot_plan_without_tasks_is_named_as_the_cause(repo, github):
    repo.copilot_allowed = False

    with pytest.raises(Refused, match="Business or Enterprise"):
        tasks.start_task(github, repo.name, "Fix it")


def test_after_a_lost_reply_the_new_task_is_found_and_not_an_identical_older_one(hub, repo, github):
    older = repo.add_task("Fix it")
    hub.lose_reply("POST")

    task = tasks.start_task(github, repo.name, "Fix it")

    assert list(repo.tasks) == [older, task.id]


def test_someone_elses_new_task_is_not_adopted(hub, repo, github):
    hub.fail(504, "POST")
    hub.rewrite = lambda _, body: repo.add_task("Another prompt") and body

    with pytest.raises(Unconfirmed):
        tasks.start_task(github, repo.name, "Fix it")
