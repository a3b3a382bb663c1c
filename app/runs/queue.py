"""Adds runs and later turns to the queue, stops them, and hands them to a host."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlmodel import Session, col, or_

from app.context import Context
from app.core.definition import Definition
from app.core.github.writes import IN_OUTBOX
from app.core.problems import Conflict
from app.core.runs.events import Event, RunInput
from app.core.runs.statuses import (
    Cause,
    Outage,
    Reason,
    RunEnded,
    RunFailed,
    RunStopped,
    Status,
    TurnCause,
    WaitingFor,
)
from app.core.slots import has_ended
from app.core.text.formatting import storable
from app.core.text.secrets import Mask
from app.outbox import github_writes
from app.runs import approvals, budgets, settling
from app.runs.execution.control import Seats, stopped
from app.runs.execution.live import LiveTurn
from app.runs.settling import Outcome
from app.store import automations, events, findings, preferences, runs, turns
from app.store.tables import Automation, QueuedEvent, Run, Turn


class Started(NamedTuple):
    run: Run
    is_new: bool


def run_now(ctx: Context, automation_id: int) -> Started:
    """Starts a run, also of a disabled automation, or returns the one that is active."""
    with ctx.db.write() as tx:
        return _run_now(ctx, tx, automation_id)


def run_with_input(ctx: Context, automation_id: int, text: str) -> Started:
    text = Mask(ctx.secrets()).apply(text)
    with ctx.db.write() as tx:
        started = _run_now(ctx, tx, automation_id)
        if not started.is_new:
            raise Conflict("A run is active, and cannot take this input. Send it again when that has ended.")
        given = RunInput(source=Cause.MANUAL, title="Run now, with input", text=text)
        tx.add(QueuedEvent(automation_id=automation_id, run_id=started.run.id, event=given))
        return started


def run_again(ctx: Context, run_id: int) -> Started:
    """Starts a run as Run now does, with the event of an earlier run if that had one."""
    with ctx.db.write() as tx:
        earlier, event = runs.get(tx, run_id), events.event_of(tx, run_id)
        if earlier.automation_id is None:
            raise Conflict("This run belongs to no automation, so it cannot be run again.")
        started = (
            _run_event_again(ctx, tx, earlier.automation_id, event)
            if event
            else _run_now(ctx, tx, earlier.automation_id)
        )
        if started.is_new:
            findings.fix_again(tx, run_id, started.run.id)
        # The new run makes the hand-over that the earlier one could not.
        if started.is_new and earlier.executor == IN_OUTBOX:
            github_writes.discard(tx, run_id)
        return started


def _run_now(ctx: Context, tx: Session, automation_id: int) -> Started:
    automation = automations.get(tx, automation_id)
    if active := runs.active_of(tx, automation_id):
        if (turn := turns.open_of(tx, active.id)) and turn.not_before and active.status is Status.PENDING:
            turn.not_before, active.waiting_for = None, None
        return Started(active, is_new=False)
    return _start(ctx, tx, automation)


def _run_event_again(ctx: Context, tx: Session, automation_id: int, event: Event) -> Started:
    active = runs.busy(tx, Run.automation_id == automation_id, runs.IS_ACTIVE)
    if same := next((run for run in active if events.event_of(tx, run.id) == event), None):
        return Started(same, is_new=False)
    # The cloud agent works on any number of events at once.
    if not all(run.is_on_github for run in active):
        raise Conflict("Another run of this automation is active. Run this event again when it has ended.")
    started = _start(ctx, tx, automations.get(tx, automation_id))
    tx.add(QueuedEvent(automation_id=automation_id, run_id=started.run.id, event=event))
    return started


def _start(ctx: Context, tx: Session, automation: Automation) -> Started:
    require_reviewed(automation)
    require_not_paused(tx)
    return Started(runs.add(tx, automation, Cause.MANUAL, now=ctx.clock.now()), is_new=True)


def follow_up(ctx: Context, run_id: int, prompt: str) -> Run:
    with ctx.db.write() as tx:
        add_follow_up(ctx, tx, run := runs.get(tx, run_id), prompt)
        return run


def add_follow_up(ctx: Context, tx: Session, run: Run, prompt: str) -> None:
    if run.is_busy:
        raise Conflict("The agent is still at work. Wait for its answer, or stop it.")
    if run.session_id is None:
        raise Conflict("This run has no conversation to continue. Use Run now to start a new one.")
    if reached := budgets.used_up(ctx, tx, run.automation_id, counting_runs=not run.is_assistant):
        raise Conflict(reached)
    run.stop_requested = False
    if run.is_assistant:
        # How a chat's first answer ended is no longer news.
        run.message = None
    prompt = Mask(ctx.secrets()).apply(storable(prompt))
    turns.enqueue(tx, run, TurnCause.FOLLOW_UP, now=ctx.clock.now(), prompt=prompt)


def stop(ctx: Context, run_id: int) -> Run:
    """Cancels at once what has not begun. What has is told to stop, and ends its own processes."""
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        if run.open_turn is Status.PENDING or run.is_in_outbox:
            cancel(ctx, tx, run)
        elif run.is_busy:
            run.stop_requested = True
        return run


def cancel(ctx: Context, tx: Session, run: Run, ending: RunEnded | None = None) -> None:
    """Ends work that has no thread."""
    settling.settle(tx, run, Outcome(ending or stopped()), now=ctx.clock.now(), zone=ctx.clock.zone())


def end_overdue(ctx: Context) -> None:
    """Ends the turns that have waited past their limit, or whose automation has been disabled meanwhile."""
    # There are usually none, so check before taking the write lock.
    with ctx.db.read() as tx:
        if not any(_overdue(tx, now=ctx.clock.now())):
            return
    with ctx.db.write() as tx:
        for run, ending in list(_overdue(tx, now=ctx.clock.now())):
            cancel(ctx, tx, run, ending)


def _overdue(tx: Session, *, now: datetime) -> Iterator[tuple[Run, RunEnded]]:
    for turn in turns.postponed(tx):
        run, wait = runs.get(tx, turn.run_id), turn.wait
        assert wait and run.automation_id
        if wait.give_up_at and wait.give_up_at <= now:
            is_outage = wait.waiting_for is WaitingFor.NETWORK
            yield (
                run,
                Outage(wait.message, wait.reason) if is_outage else RunFailed(wait.reason, wait.message),
            )
        elif not (
            turns.is_attended(run, turn)
            or has_ended(run.definition, now=now)
            or automations.get(tx, run.automation_id).enabled
        ):
            yield (
                run,
                RunStopped(Reason.STOPPED, f"Its automation was disabled while it waited. {wait.message}"),
            )


def waiting(ctx: Context, *, limit: int, attended_only: bool = False) -> list[int]:
    """Returns the runs whose turn this machine can take next."""
    # A later turn needs the files and the agent's memory of the machine that had the run.
    here = [col(Run.host) == ctx.host, or_(col(Run.executor).is_(None), Run.executor == ctx.executor)]
    if attended_only:
        here.append(or_(col(Run.cause).in_((Cause.MANUAL, Cause.TRIAL)), col(Run.status) != Status.PENDING))
    with ctx.db.read() as tx:
        found = turns.due(tx, *here, now=ctx.clock.now(), limit=limit)
        return [] if found and preferences.read(tx).paused else found


def take(ctx: Context, run_id: int, seats: Seats) -> LiveTurn | None:
    """Claims a run's waiting turn. Returns None if by now it has none, all is paused, or it is another's."""
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        run, turn = tx.get(Run, run_id), turns.open_of(tx, run_id)
        if not (run and turn and turn.status is Status.PENDING) or run.executor not in (None, ctx.executor):
            return None
        # A pause lets work that is under way come to its end.
        if preferences.read(tx).paused and (turn.wait or not turn.cause.goes_on):
            return None
        turn.status, definition = Status.RUNNING, _rights_left(tx, run, turn)
        if run.is_active:
            config = definition.model_dump_json() if definition is not run.definition else run.config
            runs.move(tx, run_id, Status.RUNNING, now=now, executor=ctx.executor, message=None, config=config)
        else:
            run.executor, run.waiting_for = ctx.executor, None
            turn.started_at = turn.started_at if turn.cause.goes_on else turn.started_at or now
        return LiveTurn(ctx, tx, run, turn, definition, seats)


def _rights_left(tx: Session, run: Run, turn: Turn) -> Definition:
    """Returns the run's definition with what "Always" has added, less what an edit has taken away."""
    definition, automation = (
        run.definition,
        tx.get(Automation, run.automation_id) if run.automation_id else None,
    )
    if automation is None or automation.config == run.config:
        return definition
    for grant in approvals.granted_for_good(tx, run.id):
        definition = definition.with_grant(grant)
    newer, is_fresh = automation.definition, turn.cause is TurnCause.FIRST and turn.started_at is None
    # A worktree keeps a run that has not begun out of the user's own files.
    if is_fresh and newer.in_worktree and newer.workspace == definition.workspace:
        definition = definition.changed(
            isolation=newer.isolation, base_branch=definition.base_branch or newer.base_branch
        )
    return definition.limited_by(newer)


def require_reviewed(automation: Automation) -> None:
    if automation.needs_review:
        raise Conflict(
            f"An agent wrote {automation.name!r}, and nobody has reviewed it. "
            "Open it in the dashboard and save it.",
            page=f"/automations/{automation.id}/edit",
        )


def require_not_paused(tx: Session) -> None:
    if preferences.read(tx).paused:
        raise Conflict("All automations are paused. Resume them in Settings or from the status bar.")
