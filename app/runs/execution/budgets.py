"""Holds runs to the daily budgets, their own and the overall one."""

from datetime import datetime, time

from sqlmodel import Session, col, func, select

from app.context import Context
from app.core.budgets import Budget, Used
from app.core.session import Spend
from app.core.statuses import Reason, RunFailed, RunSkipped
from app.runs.execution.live import LiveRun
from app.store import preferences, runs
from app.store.database import retry_while_away
from app.store.signals import RUNS, announce
from app.store.tables import Spending


def count_run(run: LiveRun) -> None:
    """Looking and counting share a transaction, so runs that start together can't both be the last."""

    def look_and_count() -> None:
        with run.ctx.db.write() as tx:
            if reached := _reached(run, tx, counting_runs=True):
                raise RunSkipped(Reason.OVER_BUDGET, reached)
            tx.add(Spending(at=run.ctx.clock.now(), automation_id=run.row.automation_id, runs=1))

    retry_while_away(look_and_count)


def spend(run: LiveRun, spent: Spend) -> RunFailed | None:
    """Book what the agent reports. If that uses up a budget, return how the run ends should it go on."""

    def book() -> str | None:
        with run.ctx.db.write() as tx:
            row = runs.get(tx, run.id)
            if spent.tokens is not None:
                row.tokens = (row.tokens or 0) + spent.tokens
            if spent.usd is not None:
                row.usd = (row.usd or 0) + spent.usd
            now = run.ctx.clock.now()
            tx.add(Spending(at=now, automation_id=row.automation_id, tokens=spent.tokens, usd=spent.usd))
            announce(tx, RUNS)
            return _reached(run, tx, counting_runs=False)

    reached = retry_while_away(book)
    return RunFailed(Reason.OVER_BUDGET, reached) if reached else None


def used_today(ctx: Context, tx: Session, *, automation_id: int | None = None) -> Used:
    zone = ctx.clock.zone()
    midnight = datetime.combine(ctx.clock.now().astimezone(zone), time.min, zone)
    query = select(func.sum(Spending.runs), func.sum(Spending.tokens), func.sum(Spending.usd))
    if automation_id is not None:
        query = query.where(Spending.automation_id == automation_id)
    started, tokens, usd = tx.exec(query.where(col(Spending.at) >= midnight)).one()
    return Used(started or 0, None if tokens is None else int(tokens), usd)


def _reached(run: LiveRun, tx: Session, *, counting_runs: bool) -> str | None:
    budgets = (
        (run.definition.budget, run.row.automation_id, "This automation's", "under Advanced"),
        (preferences.read(tx).budget, None, "The overall", "in Settings"),
    )
    for budget, automation_id, whose, where in budgets:
        budget = budget if counting_runs else budget.model_copy(update={"runs": None})
        if budget != Budget() and (
            limit := budget.limit_reached(used_today(run.ctx, tx, automation_id=automation_id))
        ):
            return f"{whose} budget of {limit} a day is used up. Wait for midnight, or raise it {where}."
    return None
