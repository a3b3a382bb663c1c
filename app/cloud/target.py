"""Starts the runs that GitHub executes, keeps their rows up to date, and follows them up."""

import threading
from collections.abc import Sequence
from datetime import datetime, timedelta
from urllib.parse import quote

from sqlmodel import Session, col, delete, select

from app.context import Context
from app.core.github.cloud import ON_GITHUB, Progress
from app.core.permissions.actions import ActionKind
from app.core.preferences import AlertKind
from app.core.problems import Conflict, Invalid, Problem, Unavailable
from app.core.runs.events import TEXT_CHARACTERS
from app.core.runs.statuses import ACTIVE, Cause, Reason, RunFailed, RunStopped, Status
from app.core.text.formatting import span
from app.github import issues, tasks
from app.github.automations import run_now as run_on_github
from app.github.client import GitHub, connect_signed_in
from app.github.errors import RateLimited
from app.github.replies import PullRequest
from app.outbox import alerting
from app.runs import notifying, queue, settling
from app.runs.execution.transcript import Transcript
from app.runs.queue import Started
from app.store import automations, runs, sessions
from app.store.database import retry_while_away
from app.store.tables import Automation, CloudLink, CloudTask, Run

# Leaves room for the mention and the marker.
MAX_CHARACTERS = TEXT_CHARACTERS - 100

# A session has one writer at a time.
_posting = threading.Lock()
TASK_START_TIMEOUT = timedelta(minutes=10)
# Nothing here can stop such a run, so one that can't be read must not hold its automation for ever.
UNREADABLE_TIMEOUT = timedelta(days=1)


def run_now(ctx: Context, automation_id: int) -> Started:
    # The row comes first, so that a second click finds it and is not billed too.
    with ctx.db.write() as tx:
        automation, link = automations.get(tx, automation_id), link_of(tx, automation_id)
        if active := runs.active_of(tx, automation_id):
            return Started(active, is_new=False)
        queue.require_reviewed(automation)
        queue.require_not_paused(tx)
        if why := link.why_no_run_now(automation.definition):
            raise Conflict(why)
        run = add_run(tx, automation, link, Cause.MANUAL, at=ctx.clock.now(), task_id=None)
    try:
        with connect_signed_in(ctx.settings) as github:
            task_id = run_on_github(github, link.repository, link.github_id)
    except Problem:
        # Should a task have begun after all, Refresh finds it.
        with ctx.db.write() as tx:
            tx.exec(delete(Run).where(col(Run.id) == run.id))
        raise
    retry_while_away(lambda: _save_task_id(ctx, automation_id, run.id, task_id))
    return Started(run, is_new=True)


def stop(ctx: Context, run_id: int) -> Run:
    with ctx.db.read() as tx:
        run, task = runs.get(tx, run_id), tx.get_one(CloudTask, run_id)
    if run.is_active:
        raise Conflict(f"GitHub lets no other program stop its agent. Stop it at {task.url}")
    return run


def follow_up(ctx: Context, run_id: int, prompt: str) -> Run:
    """Posts the prompt as a comment on the run's pull request, the only public way to reach the agent."""
    if len(prompt) > MAX_CHARACTERS:
        raise Invalid(
            f"A comment on GitHub holds at most {MAX_CHARACTERS:,} characters. Shorten it.", field="prompt"
        )
    with _posting:
        with ctx.db.read() as tx:
            run, task, end = runs.get(tx, run_id), tx.get_one(CloudTask, run_id), sessions.end_of(tx, run_id)
        if not task.pull_number:
            raise Conflict(f"This run has made no pull request to comment on. Continue it at {task.url}")
        with connect_signed_in(ctx.settings) as github:
            transcript = Transcript(ctx, run, ctx.secrets() | github.secrets, position=end)
            text = f"@copilot {transcript.clean(prompt)}"
            comment = issues.comment(
                github, task.repository, task.pull_number, "", own=text, key=f"{task.url}:{end}"
            )
        subject = f"{task.repository}#{task.pull_number}"
        transcript.say("prompt", prompt)
        transcript.notice(f"Posted as an @copilot comment on {subject}. Copilot answers there.")
        transcript.activity(ActionKind.OTHER, f"Comment on {subject}", detail=comment.html_url)
        transcript.flush()
    return run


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


def link_of(tx: Session, automation_id: int) -> CloudLink:
    name = automations.get(tx, automation_id).name
    if link := tx.get(CloudLink, automation_id):
        return link
    raise Conflict(f"{name!r} is a local automation, so GitHub has nothing of it.")


def run_of(tx: Session, automation_id: int, task_id: str) -> Run | None:
    query = select(Run).join(CloudTask).where(Run.automation_id == automation_id)
    return tx.exec(query.where(col(CloudTask.task_id) == task_id)).first()


def add_run(
    tx: Session, automation: Automation, link: CloudLink, cause: Cause, *, at: datetime, task_id: str | None
) -> Run:
    run = runs.add(tx, automation, cause, now=at, executor=ON_GITHUB)
    tx.add(CloudTask(run_id=run.id, repository=link.repository, task_id=task_id, url=link.url))
    return run


def of_task(github: GitHub, repository: str, task: tasks.Task) -> Progress:
    if task.progress.status is Status.FAILED and not task.sessions:
        # A list of tasks does not say why one failed.
        task = tasks.find_task(github, repository, task.id) or task
    pull = tasks.pull_request_of(github, repository, task)
    links = _links(github, repository, task.branch, pull) | {"url": tasks.page_of(github, repository, task)}
    return task.progress._replace(links=links, at=task.updated_at)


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


def _save_task_id(ctx: Context, automation_id: int, run_id: int, task_id: str) -> None:
    with ctx.db.write() as tx:
        found_by_refresh = run_of(tx, automation_id, task_id)
        if found_by_refresh and found_by_refresh.id != run_id:
            tx.exec(delete(Run).where(col(Run.id) == found_by_refresh.id))
        if task := tx.get(CloudTask, run_id):
            task.task_id = task_id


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
