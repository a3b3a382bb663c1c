"""The History views, for all automations and for one, and the welcome page."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from app.automations import editing, forecast, plugin_copies, sharing
from app.core.definition import LOCAL_HOST
from app.core.fields import StorableText
from app.core.runs.statuses import Status
from app.hosts import inventory
from app.runs.execution import budgets
from app.store import automations, history, search
from app.store.history import RunFilter
from app.web import charts
from app.web.layout import page
from app.web.rendering import BlankIsNone, Ctx, Cursor, Search, action_result

ROWS = 50

StatusFilter = Annotated[Status | None, BlankIsNone]
router = APIRouter()


@router.get("/")
def all_history(
    request: Request,
    ctx: Ctx,
    status: StatusFilter = None,
    name: Search = "",
    q: Search = "",
    cursor: Cursor = None,
) -> Response:
    wanted = RunFilter(status=status, name=name, text=q)
    with ctx.db.read() as tx:
        if not automations.listed(tx, limit=1):
            return welcome(request, ctx)
        runs = history.summaries(tx, wanted, cursor=cursor, limit=ROWS)
        passages = search.passages(tx, [run.id for run in runs.items], q) if q else {}
        return page(request, "history/all.html", wanted=wanted, runs=runs, passages=passages)


@router.get("/welcome")
def welcome(request: Request, ctx: Ctx) -> Response:
    return page(
        request,
        "history/welcome.html",
        agents=inventory.agents(ctx, LOCAL_HOST),
        sandbox=inventory.sandbox(ctx, LOCAL_HOST),
    )


@router.post("/starter")
def run_starter(ctx: Ctx, workspace: Annotated[StorableText, Form()] = "") -> Response:
    return action_result(go=f"/runs/{sharing.run_starter(ctx, workspace).id}")


@router.get("/automations/{automation_id:int}")
def one_history(
    request: Request, ctx: Ctx, automation_id: int, status: StatusFilter = None, cursor: Cursor = None
) -> Response:
    wanted = RunFilter(automation_id, status)
    automation = editing.find(ctx, automation_id)
    with ctx.db.read() as tx:
        latest = history.summaries(tx, RunFilter(automation_id), limit=ROWS)
        return page(
            request,
            "history/one.html",
            automation=automation,
            next_run_at=forecast.next_run_at(automation),
            wanted=wanted,
            runs=history.summaries(tx, wanted, cursor=cursor, limit=ROWS) if status or cursor else latest,
            chart=charts.run_chart(latest.items),
            used=budgets.used_today(ctx, tx, automation_id=automation_id),
            copies=plugin_copies.states(ctx, automation_id),
        )
