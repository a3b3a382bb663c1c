"""Follows runs that GitHub executes: fetches each one's status, and updates its row."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from urllib.parse import quote

from sqlmodel import Session

from app.context import Context
from app.core.github.cloud import ON_GITHUB, Progress
from app.core.preferences import AlertKind
from app.core.problems import Problem, Unavailable
from app.core.runs.statuses import ACTIVE, Cause, Reason, RunFailed, RunStopped, Status
from app.core.text.formatting import span
from app.github import issues, tasks
from app.github.client import GitHub, connect_signed_in
from app.github.errors import RateLimited
from app.github.replies import PullRequest
from app.outbox import alerting
from app.runs import notifying, settling
from app.store import runs
from app.store.tables import Automation, CloudLink, CloudTask, Run

TASK_START_TIMEOUT = timedelta(minutes=10)
# Nothing here can stop such a run, so one that can't be read must not hold its automation for ever.
UNREADABLE_TIMEOUT = timedelta(days=1)


def add_run(
    tx: Session, automation: Automation, link: CloudLink, cause: Cause, *, at: datetime, task_id: str | None
) -> Run:
    run = runs.add(tx, automation, cause, now=at, executor=ON_GITHUB)
    tx.add(CloudTask(run_id=run.id, repository=link.repository, task_id=task_id, url=link.url))
    return run


def save_status(ctx: Context, tx: Session, run_id: int, progress: Progress) -> None:
    run, task = tx.get(Run, run_id), tx.get(CloudTask, run_id)
    # Another server, or Refresh, may have been quicker.
    if not (run and task and run.is_active):
        return
    task.sqlmodel_update(dict(progress.links))
    run.message = progress.message
    if progress.status is not Status.PENDING:
        runs.move(tx, run.id, Status.RUNNING, now=run.created_at)
    if progress.status in ACTIVE:
        return
    if progress.status is Status.COMPLETED:
        run.summary, run.output = _result(task)
    ended_at = max(progress.at or ctx.clock.now(), run.started_at or run.created_at)
    if run.definition.cloud:
        _end_cloud_run(ctx, tx, run, progress, at=ended_at)
    else:
        kind = RunStopped if progress.reason is Reason.STOPPED else RunFailed
        ending = kind(progress.reason, progress.message or "") if progress.reason else None
        settling.conclude(tx, run, ending, now=ended_at, zone=ctx.clock.zone())


def _end_cloud_run(ctx: Context, tx: Session, run: Run, progress: Progress, *, at: datetime) -> None:
    """Ends a cloud automation's run, and raises its alert.

    Failures never pause the automation, since GitHub would go on running it.
    """
    runs.move(tx, run.id, progress.status, now=at, reason=progress.reason)
    notifying.read_cured_failures(tx, run)
    is_old = run.created_at < tx.get_one(Automation, run.automation_id).created_at
    if is_old or progress.status is Status.CANCELLED:
        return
    run.unread_since = now = ctx.clock.now()
    if progress.status is Status.COMPLETED:
        alerting.raise_alert(tx, AlertKind.FINDING, run, run.output or "", now=now)
    elif run.cause is not Cause.MANUAL:
        alerting.raise_alert(tx, AlertKind.FAILURE, run, run.message or "", now=now)


def _result(task: CloudTask) -> tuple[str, str]:
    """Returns the run's summary, and the same with a link. GitHub does not provide the agent's answer."""
    if task.pull_url:
        line, url = f"Copilot opened pull request #{task.pull_number}.", task.pull_url
    elif task.branch_url:
        line, url = f"Copilot pushed the branch {task.branch}.", task.branch_url
    else:
        line, url = "Copilot finished. Its answer is on GitHub.", task.url
    return line, f"{line} {url}"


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
        has_moved = latest.status not in (run.status, Status.PENDING)
        if has_moved or latest.message != run.message or not latest.links.items() <= dict(task).items():
            with ctx.db.write() as tx:
                save_status(ctx, tx, run.id, latest)
        if wait:
            return wait
    return 0


def of_task(github: GitHub, repository: str, task: tasks.Task) -> Progress:
    if task.progress.status is Status.FAILED and not task.sessions:
        # A list of tasks does not say why one failed.
        task = tasks.find_task(github, repository, task.id) or task
    pull = tasks.pull_request_of(github, repository, task)
    links = _links(github, repository, task.branch, pull) | {"url": tasks.page_of(github, repository, task)}
    return task.progress._replace(links=links, at=task.updated_at)


def _fetch_status(github: GitHub, run: Run, task: CloudTask, *, now: datetime) -> Progress:
    age = now - (task.handed_over_at or run.started_at or run.created_at)
    if task.issue_number:
        return _of_issue(github, task.repository, task.issue_number, age, run.definition.timeout_seconds)
    if task.task_id and (found := tasks.find_task(github, task.repository, task.task_id)):
        return of_task(github, task.repository, found)
    if age < TASK_START_TIMEOUT:
        return Progress(Status.PENDING, message="Waiting for the task to appear on GitHub.")
    gone = "GitHub shows no task for this run: it never began, or was removed. Look there, then run it again."
    return Progress(Status.FAILED, Reason.AGENT_UNAVAILABLE, gone)


def _of_issue(github: GitHub, repository: str, number: int, age: timedelta, limit: int) -> Progress:
    """Infers the status from Copilot's pull request, since an assigned issue has no task to ask about."""
    if pull := issues.copilot_pull_request(github, repository, number):
        return Progress(Status.COMPLETED, links=_links(github, repository, pull.branch, pull))
    if age.total_seconds() < limit:
        return Progress(Status.RUNNING, message="Waiting for Copilot's draft pull request.")
    late = f"Copilot opened no pull request in {span(limit)}, and may still be at work. Look on GitHub."
    return Progress(Status.FAILED, Reason.TIMED_OUT, late)


def _status_when_unreadable(run: Run, problem: Problem, *, age: timedelta) -> Progress:
    if isinstance(problem, Unavailable) or age < UNREADABLE_TIMEOUT:
        return Progress(run.status, message=f"Its progress cannot be read just now. {problem}")
    return Progress(Status.FAILED, Reason.AGENT_UNAVAILABLE, f"Its outcome is unknown. {problem}")


def _links(
    github: GitHub, repository: str, branch: str | None, pull: PullRequest | None
) -> dict[str, object]:
    links: dict[str, object] = {"pull_number": pull.number, "pull_url": pull.html_url} if pull else {}
    if branch:
        links |= {"branch": branch, "branch_url": f"{github.web_url}/{repository}/tree/{quote(branch)}"}
    return links
