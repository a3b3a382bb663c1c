"""Holds runs to the daily budgets, their own and the overall one."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, or_
from sqlmodel import Session, col, func, select

from app.context import Context
from app.core.budgets import Budget, Used
from app.core.preferences import AlertKind
from app.core.runs.session import Spend
from app.core.runs.statuses import Reason, RunFailed, RunSkipped, Status
from app.outbox import alerting
from app.store import events, preferences, turns
from app.store.tables import Automation, QueuedEvent, Run, Spending
from app.store.tables.runs import Turn

OVERALL = "The overall"


def count_run(ctx: Context, tx: Session, run: Run) -> None:
    """Counts a run whose agent starts, or skips it. Runs that start together can't both be the last."""
    if not run.is_assistant:
        require_room(ctx, tx, run)
        tx.add(Spending(at=ctx.clock.now(), automation_id=run.automation_id, runs=1))


def require_room(ctx: Context, tx: Session, run: Run) -> None:
    if reached := used_up(ctx, tx, run.automation_id):
        raise RunSkipped(Reason.OVER_BUDGET, reached)


def spend(ctx: Context, tx: Session, run: Run, spent: Spend) -> RunFailed | None:
    """Books what the agent reports. If that uses up a budget, returns how the run ends should it go on."""
    totals: list[Run | Turn | None] = [run, turns.open_of(tx, run.id)]
    for total in filter(None, totals):
        if spent.tokens is not None:
            total.tokens = (total.tokens or 0) + spent.tokens
        if spent.usd is not None:
            total.usd = (total.usd or 0) + spent.usd
    tx.add(Spending(at=ctx.clock.now(), automation_id=run.automation_id, tokens=spent.tokens, usd=spent.usd))
    reached = used_up(ctx, tx, run.automation_id, counting_runs=False)
    return RunFailed(Reason.OVER_BUDGET, reached) if reached else None


def used_today(ctx: Context, tx: Session, *, automation_id: int | None = None) -> Used:
    midnight = _midnight(ctx.clock.now(), ctx.clock.zone())
    query = select(func.sum(Spending.runs), func.sum(Spending.tokens), func.sum(Spending.usd))
    if automation_id is not None:
        query = query.where(Spending.automation_id == automation_id)
    started, tokens, usd = tx.exec(
        query.where(col(Spending.at) >= midnight, col(Spending.at) < midnight + timedelta(days=1))
    ).one()
    return Used(started or 0, None if tokens is None else int(tokens), usd)


def used_up(
    ctx: Context, tx: Session, of_automation: int | None, *, counting_runs: bool = True
) -> str | None:
    """Says which of today's budgets holds a run back, as the user has set them by now."""
    automation = tx.get(Automation, of_automation) if of_automation else None
    budgets = (
        (
            automation.definition.budget if automation else Budget(),
            of_automation,
            "This automation's",
            "under “What it may cost”",
        ),
        (preferences.read(tx).budget, None, OVERALL, "in Settings"),
    )
    for budget, automation_id, whose, where in budgets:
        budget = budget if counting_runs else budget.model_copy(update={"runs": None})
        if budget != Budget() and (
            limit := budget.limit_reached(used_today(ctx, tx, automation_id=automation_id))
        ):
            return f"{whose} budget of {limit} a day is used up. Wait for midnight, or raise it {where}."
    return None


def overall_limit_reached(ctx: Context, tx: Session) -> str | None:
    overall = preferences.read(tx).budget
    return overall.limit_reached(used_today(ctx, tx)) if overall != Budget() else None


def holding_runs_back(ctx: Context, tx: Session) -> list[tuple[Automation | None, str]]:
    """Returns the overall budget if it is used up, or else each automation's own that holds back a run."""
    if limit := overall_limit_reached(ctx, tx):
        return [(None, limit)]
    skipped = select(Run.automation_id).where(*_held_back_today(ctx.clock.now(), ctx.clock.zone()))
    queued = select(QueuedEvent.automation_id).where(events.IS_WAITING)
    held_back = or_(col(Automation.id).in_(skipped), col(Automation.id).in_(queued))
    return [
        (each, limit)
        for each in tx.exec(select(Automation).where(held_back))
        if (limit := each.definition.budget.limit_reached(used_today(ctx, tx, automation_id=each.id)))
    ]


def alert_once_a_day(tx: Session, run: Run, *, now: datetime, zone: ZoneInfo) -> None:
    """Alerts that the overall budget has held a run back, unless that was said today."""
    same = select(Run.id).where(*_held_back_today(now, zone), Run.message == run.message, Run.id != run.id)
    is_overall = run.status is Status.SKIPPED and (run.message or "").startswith(OVERALL)
    if is_overall and not tx.exec(same.limit(1)).first():
        title = "No automation runs until midnight"
        alerting.raise_general_alert(tx, AlertKind.PAUSE, title, run.message or "", now=now)


def _held_back_today(now: datetime, zone: ZoneInfo) -> tuple[ColumnElement[bool], ...]:
    return col(Run.finished_at).between(_midnight(now, zone), now), col(Run.reason) == Reason.OVER_BUDGET


def _midnight(now: datetime, zone: ZoneInfo) -> datetime:
    return datetime.combine(now.astimezone(zone), time.min, zone)
