"""Starts and finds the cloud agent's tasks. GitHub offers no way to stop one or to read its transcript."""

from collections.abc import Collection
from functools import partial
from itertools import islice
from urllib.parse import quote

from pydantic import AwareDatetime

from app.core.github.cloud import Progress, progress_of
from app.core.problems import NotFound, Unavailable
from app.core.runs.events import OutsideText
from app.core.runs.statuses import Status
from app.github.client import PAGE_SIZE, GitHub
from app.github.issues import pull_request_from
from app.github.replies import Link, PullRequest, Reply, nested

HISTORY_LENGTH = 50


class _Artifact(Reply):
    type: str = ""
    # For a pull request: its database id, not its number.
    id: int | str | None = nested("data", "id", default=None)
    branch: OutsideText = nested("data", "head_ref")


class _Session(Reply):
    prompt: str = ""
    error: OutsideText = nested("error", "message")


class Task(Reply):
    id: str
    state: str
    created_at: AwareDatetime
    updated_at: AwareDatetime | None = None
    html_url: Link = ""
    artifacts: tuple[_Artifact, ...] = ()
    # Only `find_task` fills these.
    sessions: tuple[_Session, ...] = ()

    @property
    def progress(self) -> Progress:
        progress = progress_of(self.state)
        errors = [session.error for session in self.sessions if session.error]
        if errors and progress.status is Status.FAILED:
            return progress._replace(message=f"{progress.message} GitHub says: {errors[-1][:400]}")
        return progress

    @property
    def branch(self) -> str | None:
        return next((each.branch for each in self.artifacts if each.type == "branch"), None) or None


def start_task(
    github: GitHub,
    repository: str,
    prompt: str,
    *,
    base_branch: str | None = None,
    model: str | None = None,
    earlier: Collection[str] | None = None,
) -> Task:
    """Starts a task that ends in a draft pull request. `earlier` is from `newest_ids`."""
    earlier = newest_ids(github, repository) if earlier is None else earlier
    options = {name: value for name, value in {"base_ref": base_branch, "model": model}.items() if value}
    fields = {"prompt": prompt, "create_pull_request": True, **options}
    started = partial(find_started, github, repository, prompt, earlier=earlier)
    return github.write(Task, "POST", _tasks_of(repository), fields, find_result=started)


def newest_ids(github: GitHub, repository: str) -> tuple[str, ...]:
    newest = github.newest(Task, _tasks_of(repository), HISTORY_LENGTH, under="tasks")
    return tuple(task.id for task in newest)


def find_started(github: GitHub, repository: str, prompt: str, *, earlier: Collection[str]) -> Task | None:
    """Returns a task with this prompt that is newer than the `earlier` ones, if there is one."""
    newest_first, is_unsure = {"sort": "created_at", "direction": "desc"}, False
    for page, _ in github.pages(Task, _tasks_of(repository), newest_first, under="tasks"):
        known = [listed.created_at for listed in page if listed.id in earlier]
        for listed in page:
            if listed.id in earlier or (known and listed.created_at < max(known)):
                continue
            # Others start tasks too, and only a task's detail shows its prompt.
            task = find_task(github, repository, listed.id) or listed
            if any(session.prompt == prompt for session in task.sessions):
                return task
            is_unsure |= task.progress.status is Status.PENDING and not task.sessions
        if known:
            break
    if is_unsure:
        raise Unavailable("A new task on GitHub does not show its prompt yet, and it may be this one.")
    return None


def _tasks_of(repository: str) -> str:
    return f"/agents/repos/{repository}/tasks"


def find_task(github: GitHub, repository: str, task_id: str) -> Task | None:
    """Returns the task, or None if GitHub doesn't have it.

    That is usual just after Run now: GitHub reserves the id first, and the task may never appear.
    """
    try:
        return github.get(Task, f"{_tasks_of(repository)}/{quote(task_id, safe='')}")
    except NotFound:
        return None


def pull_request_of(github: GitHub, repository: str, task: Task) -> PullRequest | None:
    if task.branch:
        return pull_request_from(github, repository, task.branch, state="all")
    if ids := [artifact.id for artifact in task.artifacts if artifact.type == "pull"]:
        newest = islice(github.each(PullRequest, f"/repos/{repository}/pulls", {"state": "all"}), PAGE_SIZE)
        return next((pull for pull in newest if pull.id in ids), None)
    return None


def page_of(github: GitHub, repository: str, task: Task) -> str:
    return task.html_url or f"{github.web_url}/{repository}/tasks/{quote(task.id, safe='')}"
