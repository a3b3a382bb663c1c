"""Repository events between their poll and their run. They wait in the database, and take turns."""

from collections.abc import Sequence
from datetime import datetime

from sqlmodel import Session, col, delete, select

from app.context import Context
from app.core.github.event import RepositoryEvent
from app.core.schedule.throttle import IDLE_SECONDS, JUST_WOKE_SECONDS
from app.core.statuses import Cause, Reason, Status
from app.core.text import counted
from app.store import automations, github, preferences, runs
from app.store.signals import AUTOMATIONS, QUEUE, announce
from app.store.tables import Arrival, Automation, Run

MAX_WAITING = 100
NAMED_IN_HISTORY = 20


def enqueue(tx: Session, automation: Automation, events: Sequence[RepositoryEvent], *, now: datetime) -> None:
    if not events:
        return
    room = max(0, MAX_WAITING - len(github.waiting_for(tx, automation.id)))
    tx.add_all(Arrival(automation_id=automation.id, event=event) for event in events[:room])
    full = f"{MAX_WAITING} were waiting already. Narrow the trigger's filters, or shorten the runs."
    _account_for(tx, automation, events[room:], Reason.OVERLAP, full, now=now)
    announce(tx, AUTOMATIONS, QUEUE)


def start_waiting(ctx: Context) -> float:
    """Make a run of each idle automation's oldest event, and return the seconds until the next look."""
    # Mostly there is nothing, and finding that out needs no turn to write.
    with ctx.db.read() as tx:
        if not _whose_turn(tx):
            return IDLE_SECONDS
    if ctx.heartbeat.just_woke:
        return JUST_WOKE_SECONDS
    with ctx.db.write() as tx:
        for automation in (automations.get(tx, each) for each in _whose_turn(tx)):
            if automation.enabled:
                oldest = github.waiting_for(tx, automation.id)[0]
                oldest.run_id = runs.add(tx, automation, Cause.EVENT, now=ctx.clock.now()).id
            else:
                drop_waiting(tx, automation, now=ctx.clock.now())
    return IDLE_SECONDS


def _whose_turn(tx: Session) -> Sequence[int]:
    busy = select(Run.id).where(Run.automation_id == Arrival.automation_id, runs.IS_ACTIVE).exists()
    idle = tx.exec(select(Arrival.automation_id).where(github.IS_WAITING, ~busy).distinct()).all()
    return [] if idle and preferences.read(tx).paused else idle


def drop_waiting(tx: Session, automation: Automation, *, now: datetime) -> None:
    waiting = [arrival.event for arrival in github.waiting_for(tx, automation.id)]
    tx.exec(delete(Arrival).where(github.IS_WAITING, col(Arrival.automation_id) == automation.id))
    why = "the automation was disabled or given another trigger first."
    _account_for(tx, automation, waiting, Reason.MISSED, why, now=now)


def _account_for(
    tx: Session,
    automation: Automation,
    events: Sequence[RepositoryEvent],
    reason: Reason,
    why: str,
    *,
    now: datetime,
) -> None:
    """One row of History for events that get no run."""
    if not events:
        return
    named = ", ".join(f"#{event.number}" for event in events[:NAMED_IN_HISTORY])
    more = ", …" if len(events) > NAMED_IN_HISTORY else ""
    message = f"{counted(len(events), 'event')} ({named}{more}) started no run: {why}"
    run = runs.add(tx, automation, Cause.EVENT, now=now)
    runs.move(tx, run.id, Status.SKIPPED, now=now, reason=reason, message=message)
