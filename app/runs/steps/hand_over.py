"""Stores a run's hand-over to the Copilot cloud agent. From then on it needs no seat or thread here."""

from sqlmodel import Session

from app.core.github.event import RepositoryEvent
from app.core.github.writes import IN_OUTBOX, HandOver
from app.core.runs.events import Event
from app.machine import remotes
from app.outbox import github_writes
from app.runs.execution import budgets, policy_checks
from app.runs.execution.live import LiveRun, stopped
from app.store.tables import Run


def hand_over(run: LiveRun, event: Event | None) -> None:
    if run.definition.model is None:
        policy_checks.require_model(run, None)
    context = event.as_untrusted_block() if event else ""
    run.transcript.say("prompt", run.definition.prompt)
    run.transcript.say("context", context)
    issue = event if isinstance(event, RepositoryEvent) and event.is_issue else None
    repository = issue.repository if issue else remotes.repository_for(run.ctx, run.definition)
    prompt = f"{run.definition.prompt}\n\n{context}" if context else run.definition.prompt
    content = HandOver(prompt, issue.number if issue else None, run.tip)

    def store(tx: Session, row: Run) -> None:
        if row.stop_requested:
            raise stopped()
        budgets.count_run(run, tx)
        github_writes.add(tx, row, repository, content, now=run.ctx.clock.now())
        row.executor = IN_OUTBOX

    run.transcript.flush()
    run.raise_if_interrupted()
    run.write(store)
