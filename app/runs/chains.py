"""Queues a run for each automation that follows the one whose run has just ended."""

from datetime import datetime

from sqlmodel import Session

from app.core.runs.events import RunInput
from app.core.runs.findings import NEWS
from app.core.runs.statuses import Cause, Status
from app.core.triggers import ChainCondition
from app.runs import event_queue
from app.store import automations, findings
from app.store.tables import Finding, Run


def start_followers(tx: Session, run: Run, *, now: datetime) -> None:
    """Call in the transaction that ends the run, so that a kill neither loses nor repeats a start."""
    if run.automation_id is None:
        return
    for follower, trigger in automations.followers(tx, run.automation_id):
        if follower.enabled and (text := _input_from(tx, run, trigger.when)) is not None:
            title = f"After {run.definition.name}, run {run.id}"
            given = RunInput(source=Cause.CHAIN, title=title, url=f"/runs/{run.id}", text=text)
            event_queue.enqueue(tx, follower, [given], now=now)


def _input_from(tx: Session, run: Run, when: ChainCondition) -> str | None:
    """Returns None if the run is not one that the follower waits for."""
    answer = run.output or ""
    if when == "completed" and run.status is Status.COMPLETED:
        return answer
    if when == "failed" and run.status is Status.FAILED:
        return f"{answer}\n\n{run.message}".strip()
    if when == "finding" and (news := findings.of_run(tx, run.id, NEWS)):
        lines = (_as_json(each.finding) for each in news)
        return "\n".join([answer.rstrip(), "", "New findings:", *lines]).lstrip()
    return None


def _as_json(finding: Finding) -> str:
    fields = {"key", "severity", "title", "body", "path", "line", "url"}
    return finding.model_dump_json(include=fields, exclude_none=True)
