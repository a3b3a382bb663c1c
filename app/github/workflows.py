"""Reads a repository's failed workflow runs as events, with the ends of their jobs' logs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from itertools import islice
from typing import Annotated

from pydantic import AwareDatetime, Field

from app.core.github.event import FailedJob, FailedWorkflow, RepositoryEvent
from app.core.problems import NotFound, Problem, Unavailable
from app.core.runs.events import OutsideText
from app.github.client import PAGE_SIZE, GitHub
from app.github.errors import Refused
from app.github.feeds import OVERLAP, Feed
from app.github.replies import Link, Login, Reply, only
from app.github.repositories import get_repository

# GitHub lists runs by their start, and ends each within this time.
LONGEST_RUN = timedelta(days=35)
JOBS_WITH_LOGS = 5
NAMED_JOBS = 30
LOG_CHARACTERS = 6000
# A failure there is the work of a run, which must not start the next.
AGENTS_BRANCHES = ("dawnrun/", "copilot/")
# Nobody without write access can cause these, whichever bot GitHub names as the actor.
WRITERS_CAUSES = ("push", "schedule", "merge_group", "workflow_dispatch")

_DECORATION = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]", re.MULTILINE)


class _Workflow(Reply):
    name: OutsideText = ""
    path: OutsideText = ""


class _WorkflowRun(_Workflow):
    id: int
    workflow_id: int
    run_attempt: int = 1
    display_title: OutsideText = ""
    event: OutsideText = ""
    conclusion: str = ""
    head_branch: OutsideText = ""
    head_sha: Annotated[str, Field(pattern="^[0-9a-f]{40,64}$")]
    html_url: Link = ""
    actor: Login = ""
    repository: Annotated[int, only("id")]
    # None once a fork has been deleted.
    head_repository: Annotated[int | None, only("id")] = None
    pull_requests: tuple[Annotated[int, only("number")], ...] = ()
    created_at: AwareDatetime
    updated_at: AwareDatetime

    @property
    def key(self) -> str:
        return f"{self.id}:{self.run_attempt}"

    @property
    def is_own_code(self) -> bool:
        return self.head_repository == self.repository


class _Step(Reply):
    name: OutsideText = ""
    conclusion: str = ""


class _Job(_Step):
    id: int
    html_url: Link = ""
    completed_at: AwareDatetime | None = None
    steps: tuple[_Step, ...] = ()


def new_failures(feed: Feed) -> Iterator[RepositoryEvent]:
    github, repository = feed.github, feed.repository
    failed = feed.read(
        _WorkflowRun,
        "actions/runs",
        {"status": "failure"},
        lambda run: run.created_at,
        look_back=timedelta() if feed.is_first else LONGEST_RUN,
        under="workflow_runs",
    )
    default_branch = cache(lambda: get_repository(github, repository).default_branch)
    for run in failed:
        is_wanted = run.is_own_code and not run.head_branch.startswith(AGENTS_BRANCHES)
        is_new = run.conclusion == "failure" and feed.take(run.key, run.updated_at)
        if is_new and is_wanted and not _ended_earlier(feed, run):
            yield _event(github, repository, run, default_branch())


def only_writers_cause(event: RepositoryEvent) -> bool:
    return event.workflow is not None and event.workflow.cause in WRITERS_CAUSES


def failures_at(github: GitHub, repository: str, commit: str) -> Iterator[RepositoryEvent]:
    """Yields the workflows that have failed on a commit, once all of its workflows have ended."""
    runs = _newest(github, repository, head_sha=commit)
    if all(run.conclusion for run in runs):
        yield from (_event(github, repository, run, "") for run in runs if run.conclusion == "failure")


def have_passed_since(github: GitHub, event: RepositoryEvent) -> bool:
    """Returns whether each of an event's workflows has passed on its branch, run again or on later code."""
    passed = _newest(github, event.repository, status="success", branch=event.workflows[0].branch)
    return all(
        any(run.is_own_code and run.workflow_id == it.workflow_id and run.id >= it.run_id for run in passed)
        for it in event.workflows
    )


def with_failed_jobs(github: GitHub, event: RepositoryEvent) -> RepositoryEvent:
    """Adds the failed jobs and their logs to a workflow's event, which takes several requests."""
    if not (workflow := event.workflow):
        return event
    try:
        listed = _jobs(github, event.repository, workflow.run_id, workflow.attempt)
        failed = [job for job in listed if job.conclusion in ("failure", "timed_out")][:NAMED_JOBS]
    except Unavailable:
        raise
    except Problem as problem:
        return event.model_copy(update={"body": f"Its jobs could not be read. {problem}"})
    jobs = tuple(
        FailedJob(
            name=job.name,
            url=job.html_url,
            failed_steps=tuple(step.name for step in job.steps if step.conclusion == "failure"),
            log=_log(github, event.repository, job) if index < JOBS_WITH_LOGS else "",
        )
        for index, job in enumerate(failed)
    )
    return event.model_copy(update={"workflow": workflow.model_copy(update={"jobs": jobs})})


def _newest(github: GitHub, repository: str, **filters: str) -> list[_WorkflowRun]:
    listed = github.each(_WorkflowRun, f"/repos/{repository}/actions/runs", filters, under="workflow_runs")
    return list(islice(listed, PAGE_SIZE))


def _jobs(github: GitHub, repository: str, run_id: int, attempt: int) -> Iterator[_Job]:
    return github.each(
        _Job, f"/repos/{repository}/actions/runs/{run_id}/attempts/{attempt}/jobs", under="jobs"
    )


def _ended_earlier(feed: Feed, run: _WorkflowRun) -> bool:
    """Returns whether a run ended before the position, since GitHub may touch one long after its end."""
    if run.created_at >= feed.position.since:
        return False
    with suppress(NotFound, Refused):
        jobs = _jobs(feed.github, feed.repository, run.id, run.run_attempt)
        ended_at = max(filter(None, (job.completed_at for job in jobs)), default=run.updated_at)
        return ended_at < feed.position.since - OVERLAP
    return False


def _event(github: GitHub, repository: str, run: _WorkflowRun, default_branch: str) -> RepositoryEvent:
    try:
        # A run has its workflow's name only if that sets no `run-name`.
        workflow = github.get(_Workflow, f"/repos/{repository}/actions/workflows/{run.workflow_id}")
    except NotFound:
        workflow = run
    return RepositoryEvent(
        key=f"{repository.lower()}:workflow_failed:{run.key}",
        event="workflow_failed",
        repository=repository,
        at=run.updated_at,
        actor=run.actor,
        # For a push, GitHub also lists other people's pull requests from their copies of the branch.
        number=run.pull_requests[0] if run.pull_requests and run.event == "pull_request" else 0,
        title=run.display_title,
        url=run.html_url,
        workflow=FailedWorkflow(
            name=workflow.name,
            path=workflow.path,
            workflow_id=run.workflow_id,
            run_id=run.id,
            attempt=run.run_attempt,
            cause=run.event,
            branch=run.head_branch,
            is_default_branch=run.head_branch == default_branch,
            commit=run.head_sha,
        ),
    )


def _log(github: GitHub, repository: str, job: _Job) -> str:
    try:
        log = _DECORATION.sub("", github.end_of_download(f"/repos/{repository}/actions/jobs/{job.id}/logs"))
    except Unavailable:
        raise
    except Problem as problem:
        return f"The log could not be read. {problem}"
    # What follows the last error is the job's clean-up.
    before, error, after = log.rpartition("##[error]")
    log = before + error + after.partition("\n")[0] if error else log.rstrip()
    return log if len(log) <= LOG_CHARACTERS else "…" + log[-LOG_CHARACTERS:]
