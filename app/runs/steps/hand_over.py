"""Hands a run to the Copilot cloud agent. From then on it needs no seat here, and app/cloud follows it."""

from functools import partial

from sqlmodel import Session

from app.core.github.cloud import ON_GITHUB
from app.core.github.event import RepositoryEvent
from app.core.permissions.actions import ActionKind
from app.core.problems import Problem
from app.core.statuses import Reason, RunFailed
from app.github import issues, tasks
from app.github.client import GitHub, connect_signed_in
from app.machine import remotes
from app.outbox import own_changes
from app.runs.execution import budgets, policy_checks
from app.runs.execution.live import LiveRun
from app.store.tables import CloudTask, Run


def hand_over(run: LiveRun, event: RepositoryEvent | None) -> None:
    if run.definition.model is None:
        policy_checks.require_model(run, None)
    context = event.as_untrusted_block() if event else ""
    run.transcript.say("prompt", run.definition.prompt)
    run.transcript.say("context", context)
    repository = remotes.repository_for(run.ctx, run.definition)
    run.begin()
    run.write(lambda tx, _: budgets.count_run(run, tx))
    try:
        with connect_signed_in(run.ctx.settings) as github:
            if event and not event.is_pull_request:
                task = _assign(run, github, event, context)
            else:
                task = _start(run, github, repository, context)
    except Problem as problem:
        raise RunFailed(Reason.AGENT_UNAVAILABLE, str(problem)) from None
    run.transcript.activity(ActionKind.OTHER, f"Hand the work to Copilot in {repository}", detail=task.url)
    run.transcript.flush()
    run.write(partial(_leave_to_github, task))


def _start(run: LiveRun, github: GitHub, repository: str, context: str) -> CloudTask:
    definition = run.definition
    prompt = f"{definition.prompt}\n\n{context}" if context else definition.prompt
    task = tasks.start_task(
        github, repository, prompt, base_branch=remotes.base_branch_for(definition), model=definition.model
    )
    run.transcript.notice(f"Started a task in {repository}.")
    url = tasks.page_of(github, repository, task)
    return CloudTask(run_id=run.id, repository=repository, task_id=task.id, url=url, tip=run.tip)


def _assign(run: LiveRun, github: GitHub, event: RepositoryEvent, context: str) -> CloudTask:
    repository, number = event.repository, event.number
    is_new = issues.assign_to_copilot(
        github,
        repository,
        number,
        instructions=f"{run.definition.prompt}\n\n{context}",
        remember=partial(own_changes.save, run.ctx),
        base_branch=remotes.base_branch_for(run.definition),
        model=run.definition.model,
    )
    run.transcript.notice(
        f"Assigned {repository}#{number} to Copilot."
        if is_new
        else f"Copilot had {repository}#{number} already, so no prompt was sent. This run follows its work."
    )
    url = f"{github.web_url}/{repository}/issues/{number}"
    return CloudTask(run_id=run.id, repository=repository, issue_number=number, url=url, tip=run.tip)


def _leave_to_github(task: CloudTask, tx: Session, row: Run) -> None:
    tx.merge(task)
    row.executor, row.stop_requested = ON_GITHUB, False
