"""Reads a repository's failed workflow runs as events, with the ends of their jobs' logs."""

import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Annotated

from pydantic import AwareDatetime, Field

from app.core.github.event import FailedJob, FailedWorkflow, RepositoryEvent
from app.core.problems import NotFound, Problem, Unavailable
from app.core.runs.events import OutsideText
from app.github.client import PAGE_SIZE, GitHub
from app.github.position import Position
from app.github.replies import Link, Reply, User
from app.github.repositories import get_repository

# GitHub lists runs by their start, and this is how long before its failure one is still found.
LONGEST_RUN = timedelta(days=3)
JOBS_WITH_LOGS = 5
NAMED_JOBS = 30
LOG_CHARACTERS = 6000
# A failure there is the work of a run, which must not start the next.
AGENTS_BRANCHES = ("dawnrun/", "copilot/")
# Nobody without write access can cause these, whichever bot GitHub names as the actor.
WRITERS_CAUSES = ("push", "schedule", "merge_group", "workflow_dispatch")

_DECORATION = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]", re.MULTILINE)


class _Repository(Reply):
    id: int


class _Pull(Reply):
    number: int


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
    actor: User = User()
    repository: _Repository
    # None once a fork has been deleted.
    head_repository: _Repository | None = None
    pull_requests: tuple[_Pull, ...] = ()
    created_at: AwareDatetime
    run_started_at: AwareDatetime | None = None
    updated_at: AwareDatetime

    @property
    def key(self) -> str:
        return f"{self.id}:{self.run_attempt}"

    @property
    def is_own_code(self) -> bool:
        return self.head_repository == self.repository

    @property
    def may_start_a_run(self) -> bool:
        is_agents = self.head_branch.startswith(AGENTS_BRANCHES)
        return self.conclusion == "failure" and self.is_own_code and not is_agents


class _Step(Reply):
    name: OutsideText = ""
    conclusion: str = ""


class _Job(_Step):
    id: int
    html_url: Link = ""
    steps: tuple[_Step, ...] = ()


def new_failures(
    github: GitHub, repository: str, position: Position | None
) -> tuple[list[RepositoryEvent], Position]:
    """Returns the failures since the position, and the new position. A first reading finds none."""
    failed, etag = _read(github, repository, position)
    new = [
        run for run in failed if position and position.is_new(run.key, run.updated_at) and run.may_start_a_run
    ]
    default_branch = get_repository(github, repository).default_branch if new else ""
    events = [_event(github, repository, run, default_branch) for run in reversed(new)]
    return events, (position or Position()).after({run.key: run.updated_at for run in failed}, etag)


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
    actions = f"/repos/{event.repository}/actions"
    try:
        listed = github.each(
            _Job, f"{actions}/runs/{workflow.run_id}/attempts/{workflow.attempt}/jobs", under="jobs"
        )
        failed = list(
            islice((job for job in listed if job.conclusion in ("failure", "timed_out")), NAMED_JOBS)
        )
    except Unavailable:
        raise
    except Problem as problem:
        return event.model_copy(update={"body": f"Its jobs could not be read. {problem}"})
    jobs = tuple(
        FailedJob(
            name=job.name,
            url=job.html_url,
            failed_steps=tuple(step.name for step in job.steps if step.conclusion == "failure"),
            log=_log(github, f"{actions}/jobs/{job.id}/logs") if index < JOBS_WITH_LOGS else "",
        )
        for index, job in enumerate(failed)
    )
    return event.model_copy(update={"workflow": workflow.model_copy(update={"jobs": jobs})})


def _newest(github: GitHub, repository: str, **filters: str) -> list[_WorkflowRun]:
    listed = github.each(_WorkflowRun, f"/repos/{repository}/actions/runs", filters, under="workflow_runs")
    return list(islice(listed, PAGE_SIZE))


def _read(
    github: GitHub, repository: str, position: Position | None
) -> tuple[list[_WorkflowRun], str | None]:
    """Returns the failed runs that may have ended since the position, newest first, and the list's ETag."""
    earliest, etag = (position.since - LONGEST_RUN, position.etag) if position else (None, None)
    path, found = f"/repos/{repository}/actions/runs", dict[str, _WorkflowRun]()
    for page in github.pages(_WorkflowRun, path, {"status": "failure"}, under="workflow_runs", etag=etag):
        etag = etag if found else page.etag
        found |= {run.key: run for run in page.items}
        if not (earliest and page.items) or page.items[-1].created_at < earliest:
            break
    # GitHub may touch a run long after it has ended.
    recent = [
        run for run in found.values() if not earliest or (run.run_started_at or run.created_at) >= earliest
    ]
    return recent, etag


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
        actor=run.actor.login,
        # For a push, GitHub also lists other people's pull requests from their copies of the branch.
        number=run.pull_requests[0].number if run.pull_requests and run.event == "pull_request" else 0,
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


def _log(github: GitHub, path: str) -> str:
    try:
        log = _DECORATION.sub("", github.end_of_download(path))
    except Unavailable:
        raise
    except Problem as problem:
        return f"The log could not be read. {problem}"
    # What follows the last error is the job's clean-up.
    before, error, after = log.rpartition("##[error]")
    log = before + error + after.partition("\n")[0] if error else log.rstrip()
    return log if len(log) <= LOG_CHARACTERS else "…" + log[-LOG_CHARACTERS:]
