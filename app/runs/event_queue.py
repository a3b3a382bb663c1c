"""Queues the events of any kind of trigger, chains included, and starts a run for each in turn."""

from collections.abc import Sequence
from datetime import datetime

from sqlmodel import Session, col, delete, select

from app.context import Context
from app.core.github.cloud import ON_GITHUB
from app.core.github.event import RepositoryEvent
from app.core.runs.events import Event, RunInput
from app.core.runs.findings import NEWS
from app.core.runs.statuses import Cause, Reason, Status
from app.core.schedule.delays import IDLE_SECONDS, JUST_WOKE_SECONDS
from app.core.text.formatting import counted
from app.core.triggers import ChainCondition
from app.runs import budgets
from app.store import automations, events, findings, outages, preferences, runs
from app.store.tables import Automation, Finding, QueuedEvent, Run

MAX_WAITING = 100
HELD_SECONDS = 10
# A repository's events are skipped instead, since a budget of runs is how users thin them out.
WAIT_FOR_BUDGET = ("webhook", "after")
NAMED_IN_HISTORY = 20


def enqueue(tx: Session, automation: Automation, new: Sequence[Event], *, now: datetime) -> None:
    if not new:
        return
    room = max(0, MAX_WAITING - events.count_waiting(tx, automation.id))
    tx.add_all(QueuedEvent(automation_id=automation.id, event=event) for event in new[:room])
    full = f"{MAX_WAITING} were waiting already. Narrow the trigger's filters, or shorten the runs."
    _record_skipped(tx, automation, new[room:], Reason.OVERLAP, full, now=now)


def start_waiting(ctx: Context) -> float:
    """Queues a run for each idle automation's oldest event. Returns the seconds until the next check."""
    # There is usually nothing to do, so check before taking the write lock.
    with ctx.db.read() as tx:
        idle = _idle_with_events(tx)
        held = _held_back(ctx, tx, idle)
    if not set(idle) - held:
        return HELD_SECONDS if idle else IDLE_SECONDS
    if ctx.heartbeat.just_woke:
        return JUST_WOKE_SECONDS
    with ctx.db.write() as tx:
        for automation in (automations.get(tx, each) for each in _idle_with_events(tx) if each not in held):
            if automation.enabled:
                oldest, *later = events.waiting_for(tx, automation.id)
                if automation.definition.makes_changes:
                    _join_failed_workflows(tx, oldest, later)
                oldest.run_id = runs.add(tx, automation, oldest.event.cause, now=ctx.clock.now()).id
            else:
                drop_waiting(tx, automation, now=ctx.clock.now())
    return HELD_SECONDS if held else IDLE_SECONDS


def _join_failed_workflows(tx: Session, oldest: QueuedEvent, later: Sequence[QueuedEvent]) -> None:
    """Makes one event of the workflows that have failed on one commit, so that one change fixes them."""
    for each in later:
        first, other = oldest.event, each.event
        if not (isinstance(first, RepositoryEvent) and isinstance(other, RepositoryEvent)):
            return
        if first.is_of_one_commit_with(other):
            oldest.event = first.model_copy(update={"also_failed": first.also_failed + other.workflows})
            tx.delete(each)


def _held_back(ctx: Context, tx: Session, idle: Sequence[int]) -> set[int]:
    """Returns those whose next run would only meet an outage or a used-up budget."""
    in_outage = outages.held_automations(tx, now=ctx.clock.now()) if idle else set()
    return {
        each.id
        for each in (automations.get(tx, automation_id) for automation_id in idle)
        if each.enabled
        and (
            each.id in in_outage
            or (each.trigger_kind in WAIT_FOR_BUDGET and budgets.used_up(ctx, tx, each.id))
        )
    }


def _idle_with_events(tx: Session) -> Sequence[int]:
    # The cloud agent works on any number of events at once.
    is_here = runs.IS_ACTIVE, col(Run.executor).is_distinct_from(ON_GITHUB)
    busy = select(Run.id).where(Run.automation_id == QueuedEvent.automation_id, *is_here).exists()
    idle = tx.exec(select(QueuedEvent.automation_id).where(events.IS_WAITING, ~busy).distinct()).all()
    return [] if idle and preferences.read(tx).paused else idle


def put_back(tx: Session, run: Run) -> None:
    """Returns a run's event to the front of the queue."""
    if queued := tx.exec(select(QueuedEvent).where(QueuedEvent.run_id == run.id)).first():
        queued.run_id = None


def drop_waiting(tx: Session, automation: Automation, *, now: datetime) -> None:
    waiting = [queued.event for queued in events.waiting_for(tx, automation.id)]
    tx.exec(delete(QueuedEvent).where(events.IS_WAITING, col(QueuedEvent.automation_id) == automation.id))
    why = "the automation was disabled or given another trigger first."
    _record_skipped(tx, automation, waiting, Reason.MISSED, why, now=now)


def _record_skipped(
    tx: Session,
    automation: Automation,
    skipped: Sequence[Event],
    reason: Reason,
    why: str,
    *,
    now: datetime,
) -> None:
    """Adds one skipped run to History that names the events which get no run."""
    if not skipped:
        return
    named = ", ".join(event.short_name() for event in skipped[:NAMED_IN_HISTORY])
    more = ", …" if len(skipped) > NAMED_IN_HISTORY else ""
    message = f"{counted(len(skipped), 'event')} ({named}{more}) started no run: {why}"
    runs.add(
        tx,
        automation,
        skipped[0].cause,
        now=now,
        status=Status.SKIPPED,
        finished_at=now,
        reason=reason,
        message=message,
    )


def start_followers(tx: Session, run: Run, *, now: datetime, is_correction: bool) -> None:
    """Queues them in the transaction that ends the run, so that a kill neither loses nor repeats a start."""
    if run.automation_id is None:
        return
    for follower, trigger in automations.followers(tx, run.automation_id):
        has_had_it = is_correction and trigger.when == "finding"
        if follower.enabled and not has_had_it and (text := _input_from(tx, run, trigger.when)) is not None:
            title = f"After {run.definition.name}, run {run.id}"
            given = RunInput(source=Cause.CHAIN, title=title, url=f"/runs/{run.id}", text=text)
            enqueue(tx, follower, [given], now=now)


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
