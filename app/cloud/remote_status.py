"""Fetches the status of a run's task or issue from GitHub."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from urllib.parse import quote

from app.cloud import progress
from app.cloud.progress import RemoteStatus
from app.context import Context
from app.core.github.cloud import Progress
from app.core.problems import Problem, Unavailable
from app.core.runs.statuses import Reason, Status
from app.core.text.formatting import span
from app.github import issues, tasks
from app.github.client import GitHub, connect_signed_in
from app.github.errors import RateLimited
from app.github.replies import PullRequest
from app.store.tables import CloudTask, Run

TASK_START_TIMEOUT = timedelta(minutes=10)
# Nothing here can stop such a run, so one that can't be read must not hold its automation for ever.
UNREADABLE_TIMEOUT = timedelta(days=1)


def refresh_each(ctx: Context, under_way: Sequence[tuple[Run, CloudTask]]) -> float:
    """Updates each run's status. Returns the seconds to wait after a rate limit, or 0."""
    for run, task in under_way:
        now, wait = ctx.clock.now(), 0
        try:
            with connect_signed_in(ctx.settings) as github:
                latest = _fetch_status(github, run, task, now=now)
        except Problem as problem:
            latest = _status_when_unreadable(run, problem, age=now - (task.handed_over_at or run.created_at))
            wait = problem.wait_seconds if isinstance(problem, RateLimited) else 0
        if latest.differs_from(run, task):
            with ctx.db.write() as tx:
                progress.save_status(ctx, tx, run.id, latest)
        if wait:
            return wait
    return 0


def of_task(github: GitHub, repository: str, task: tasks.Task) -> RemoteStatus:
    if task.progress.status is Status.FAILED and not task.sessions:
        # A list of tasks does not say why one failed.
        task = tasks.find_task(github, repository, task.id) or task
    pull = tasks.pull_request_of(github, repository, task)
    links = _links(github, repository, task.branch, pull) | {"url": tasks.page_of(github, repository, task)}
    return RemoteStatus(task.progress, links, task.updated_at)


def _fetch_status(github: GitHub, run: Run, task: CloudTask, *, now: datetime) -> RemoteStatus:
    age = now - (task.handed_over_at or run.started_at or run.created_at)
    if task.issue_number:
        return _of_issue(github, task.repository, task.issue_number, age, run.definition.timeout_seconds)
    if task.task_id and (found := tasks.find_task(github, task.repository, task.task_id)):
        return of_task(github, task.repository, found)
    if age < TASK_START_TIMEOUT:
        return RemoteStatus(Progress(Status.PENDING, message="Waiting for the task to appear on GitHub."))
    gone = "GitHub shows no task for this run: it never began, or was removed. Look there, then run it again."
    return RemoteStatus(Progress(Status.FAILED, Reason.AGENT_UNAVAILABLE, gone))


def _of_issue(github: GitHub, repository: str, number: int, age: timedelta, limit: int) -> RemoteStatus:
    """Infers the status from Copilot's pull request, since an assigned issue has no task to ask about."""
    if pull := issues.copilot_pull_request(github, repository, number):
        return RemoteStatus(Progress(Status.COMPLETED), _links(github, repository, pull.head.ref, pull))
    if age.total_seconds() < limit:
        return RemoteStatus(Progress(Status.RUNNING, message="Waiting for Copilot's draft pull request."))
    late = f"Copilot opened no pull request in {span(limit)}, and may still be at work. Look on GitHub."
    return RemoteStatus(Progress(Status.FAILED, Reason.TIMED_OUT, late))


def _status_when_unreadable(run: Run, problem: Problem, *, age: timedelta) -> RemoteStatus:
    if isinstance(problem, Unavailable) or age < UNREADABLE_TIMEOUT:
        return RemoteStatus(Progress(run.status, message=f"Its progress cannot be read just now. {problem}"))
    return RemoteStatus(
        Progress(Status.FAILED, Reason.AGENT_UNAVAILABLE, f"Its outcome is unknown. {problem}")
    )


def _links(
    github: GitHub, repository: str, branch: str | None, pull: PullRequest | None
) -> dict[str, object]:
    links: dict[str, object] = {"pull_number": pull.number, "pull_url": pull.html_url} if pull else {}
    if branch:
        links |= {"branch": branch, "branch_url": f"{github.web_url}/{repository}/tree/{quote(branch)}"}
    return links
