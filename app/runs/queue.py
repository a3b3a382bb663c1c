"""Runs and follow-ups on their way in: asking for one, taking one, and stopping one."""

from typing import NamedTuple

from sqlmodel import Session, col, or_, select

from app.context import Context
from app.core.actors import Actor
from app.core.definition import LOCAL_HOST
from app.core.problems import Conflict
from app.core.statuses import Cause, Status
from app.core.text import storable
from app.runs import outcome
from app.runs.execution.live import LiveRun, stopped
from app.store import automations, preferences, runs, sessions
from app.store.signals import QUEUE, RUNS, announce, control_of
from app.store.tables import Automation, Run


class Started(NamedTuple):
    run: Run
    is_new: bool


def run_now(ctx: Context, automation_id: int, *, by: Actor = Actor.PROGRAM) -> Started:
    """Start a run, also of a disabled automation. If one is active, that is the answer."""
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        if active := runs.active_of(tx, automation_id):
            return Started(active, is_new=False)
        require_reviewed(automation, by)
        require_not_paused(tx)
        return Started(runs.add(tx, automation, Cause.MANUAL, now=ctx.clock.now()), is_new=True)


def follow_up(ctx: Context, run_id: int, prompt: str) -> Run:
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        if run.is_busy:
            raise Conflict("The agent is still at work. Wait for its answer, or stop it.")
        if run.session_id is None:
            raise Conflict("This run has no conversation to continue. Use Run now to start a new one.")
        run.follow_up, run.follow_up_prompt, run.stop_requested = Status.PENDING, storable(prompt), False
        announce(tx, RUNS, QUEUE)
        return run


def stop(ctx: Context, run_id: int) -> Run:
    """What has not begun is cancelled at once; what has is told to stop, and ends its own processes."""
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        if run.status is Status.PENDING:
            outcome.conclude(tx, run, stopped(), now=ctx.clock.now(), zone=ctx.clock.zone())
        elif run.follow_up is Status.PENDING:
            run.follow_up = run.follow_up_prompt = None
        elif run.is_busy:
            run.stop_requested = True
        announce(tx, RUNS, control_of(run_id))
        return run


def waiting(ctx: Context, *, limit: int, attended_only: bool = False) -> list[int]:
    """What this machine can take next."""
    # A follow-up needs the files and the agent's memory of the machine that had the run.
    here = [col(Run.host) == LOCAL_HOST, or_(col(Run.executor).is_(None), Run.executor == ctx.executor)]
    if attended_only:
        here.append(or_(Run.cause == Cause.MANUAL, col(Run.follow_up).is_not(None)))
    with ctx.db.read() as tx:
        found = runs.waiting_ids(tx, *here, limit=limit)
        return [] if found and preferences.read(tx).paused else found


def take(ctx: Context, run_id: int) -> LiveRun | None:
    """None if it was stopped meanwhile, or another process was quicker."""
    with ctx.db.write() as tx:
        run = tx.get(Run, run_id)
        if run and run.follow_up is Status.PENDING and run.executor in (None, ctx.executor):
            run.follow_up, run.executor = Status.RUNNING, ctx.executor
            announce(tx, RUNS)
        elif not (run and runs.move(tx, run_id, Status.RUNNING, now=ctx.clock.now(), executor=ctx.executor)):
            return None
        automation = tx.get(Automation, run.automation_id) if run.automation_id else None
        return LiveRun(ctx, run, automation, session_end=sessions.end_of(tx, run_id))


def require_reviewed(automation: Automation, by: Actor) -> None:
    if automation.needs_review and by is not Actor.DASHBOARD:
        raise Conflict(
            f"An agent wrote {automation.name!r}, and nobody has reviewed it. "
            "Open it in the dashboard and save it."
        )


def require_not_paused(tx: Session) -> None:
    if preferences.read(tx).paused:
        raise Conflict("All automations are paused. Resume them in Settings or from the status bar.")


def take_for_worker(ctx: Context, run_id: int) -> LiveRun | None:
    """A job may be stale: by now all may be paused, or what waits may be a follow-up for another worker."""
    with ctx.db.read() as tx:
        elsewhere = tx.exec(select(Run.id).where(Run.id == run_id, Run.executor != ctx.executor)).first()
        if elsewhere or preferences.read(tx).paused:
            return None
    return take(ctx, run_id)
