"""Adds runs and follow-ups to the queue, stops them, and hands them to a host."""

from typing import NamedTuple

from sqlmodel import Session, col, or_

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.github.writes import IN_OUTBOX
from app.core.problems import Conflict
from app.core.runs.events import Event, RunInput
from app.core.runs.statuses import Cause, Status, TurnCause
from app.core.text.formatting import storable
from app.core.text.secrets import Mask
from app.outbox import github_writes
from app.runs import approvals, postponing
from app.runs.execution import budgets
from app.runs.execution.live import LiveRun, stopped
from app.runs.execution.seats import Seats
from app.runs.steps import record
from app.store import automations, events, findings, preferences, runs, sessions, turns, waits
from app.store.tables import Automation, Postponement, QueuedEvent, Run


class Started(NamedTuple):
    run: Run
    is_new: bool


def run_now(ctx: Context, automation_id: int) -> Started:
    """Start a run, also of a disabled automation. If one is active, that is the answer."""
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
    """Like Run now, but with the event of an earlier run, if that had one."""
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
        postponing.try_now(tx, active, now=ctx.clock.now())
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
    add_turn(ctx, tx, run, TurnCause.FOLLOW_UP, prompt)


def add_turn(ctx: Context, tx: Session, run: Run, cause: TurnCause, prompt: str) -> None:
    if reached := budgets.used_up(ctx, tx, run.automation_id, counting_runs=not run.is_assistant):
        raise Conflict(reached)
    run.stop_requested = False
    turns.enqueue(tx, run, cause, storable(prompt), now=ctx.clock.now())


def stop(ctx: Context, run_id: int) -> Run:
    """What has not begun is cancelled at once; what has is told to stop, and ends its own processes."""
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        if run.status is Status.PENDING or run.is_in_outbox:
            cancel(ctx, tx, run)
        elif run.follow_up is Status.PENDING:
            record.end_follow_up(tx, run, stopped(), now=ctx.clock.now())
        elif run.is_busy:
            run.stop_requested = True
        return run


def cancel(ctx: Context, tx: Session, run: Run) -> None:
    """Ends a run that has no thread."""
    record.conclude(tx, run, stopped(), now=ctx.clock.now(), zone=ctx.clock.zone())


def waiting(ctx: Context, *, limit: int, attended_only: bool = False) -> list[int]:
    """What this machine can take next."""
    # A follow-up needs the files and the agent's memory of the machine that had the run.
    here = [col(Run.host) == LOCAL_HOST, or_(col(Run.executor).is_(None), Run.executor == ctx.executor)]
    here.append(waits.is_due(ctx.clock.now()))
    if attended_only:
        here.append(or_(col(Run.cause).in_((Cause.MANUAL, Cause.TRIAL)), turns.runs_with(Status.PENDING)))
    with ctx.db.read() as tx:
        found = runs.waiting_ids(tx, *here, limit=limit)
        return [] if found and preferences.read(tx).paused else found


def take(ctx: Context, run_id: int, seats: Seats) -> LiveRun | None:
    """None if by now it was stopped, all is paused, or it belongs to another process."""
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        run = tx.get(Run, run_id)
        if not run or run.executor not in (None, ctx.executor) or preferences.read(tx).paused:
            return None
        automation = tx.get(Automation, run.automation_id) if run.automation_id else None
        if queued := (turns.open_of(tx, run_id) if run.follow_up is Status.PENDING else None):
            queued.status, queued.started_at, run.executor = Status.RUNNING, now, ctx.executor
        elif not runs.move(tx, run_id, Status.RUNNING, now=now, executor=ctx.executor, message=None):
            return None
        elif automation and automation.config != run.config:
            limited = run.definition.limited_by(automation.definition)
            if turns.of_run(tx, run_id):
                limited = limited.changed(isolation=run.definition.isolation)
            run.config = limited.model_dump_json()
        postponement = None if queued else tx.get(Postponement, run_id)
        live = LiveRun(
            ctx,
            run,
            automation,
            queued=queued,
            postponement=postponement,
            has_turns=bool(postponement and turns.of_run(tx, run_id)),
            stay_awake=preferences.read(tx).stay_awake,
            seats=seats,
            session_end=sessions.end_of(tx, run_id),
        )
        for grant in approvals.granted_for_good(tx, run_id) if live.continues else ():
            live.definition = live.definition.with_grant(grant)
        return live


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
