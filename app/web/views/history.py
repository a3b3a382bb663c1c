"""History for all automations, the pages of one automation and of a group, and the welcome page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Request, Response

from app.api.parameters import BlankIsNone, Ctx, GroupId, Search
from app.automations import editing, forecast, plugin_copies
from app.automations.triggers import webhook
from app.core.definition import LOCAL_HOST
from app.core.limits import NOTES_BYTES
from app.core.runs.statuses import Status
from app.hosts import inventory
from app.runs import budgets
from app.store import automations, changes, groups, history, preferences, search
from app.store.history import RunFilter
from app.store.tables import Run
from app.web.cards import cards_of, warning_of
from app.web.layout import page
from app.web.rendering import Cursor, fragment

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
        runs = history.newest(tx, wanted, cursor=cursor, limit=ROWS)
        passages = search.passages(tx, [run.id for run in runs.items], q) if q else {}
        return page(request, "history/all.html", wanted=wanted, runs=runs, passages=passages)


@router.get("/welcome")
def welcome(request: Request, ctx: Ctx) -> Response:
    return page(request, "history/welcome.html", agents=inventory.agents(ctx, LOCAL_HOST))


@router.get("/automations/{automation_id:int}")
def one_history(
    request: Request, ctx: Ctx, automation_id: int, status: StatusFilter = None, cursor: Cursor = None
) -> Response:
    wanted = RunFilter(automation_id, status)
    automation = editing.find(ctx, automation_id)
    with ctx.db.read() as tx:
        latest = history.newest(tx, RunFilter(automation_id), limit=ROWS)
        return page(
            request,
            "history/one.html",
            automation=automation,
            next_run_at=forecast.next_run_at(automation),
            paused=preferences.read(tx).paused,
            wanted=wanted,
            runs=history.newest(tx, wanted, cursor=cursor, limit=ROWS) if status or cursor else latest,
            chart=run_chart(latest.items),
            used=budgets.used_today(ctx, tx, automation_id=automation_id),
            tally=changes.tally(tx, automation_id, now=ctx.clock.now()),
            copies=plugin_copies.states(ctx, automation_id),
            warning=warning_of(ctx, automation),
            group=groups.get(tx, automation.group_id) if automation.group_id else None,
        )


@router.get("/automations/{automation_id:int}/notes")
def show_notes(request: Request, ctx: Ctx, automation_id: int) -> Response:
    return page(request, "history/notes.html", automation=editing.find(ctx, automation_id), limit=NOTES_BYTES)


@router.get("/automations/{automation_id:int}/webhook")
def show_webhook(request: Request, ctx: Ctx, automation_id: int) -> Response:
    """Renders the address and the secret, which are in the page only once the user asks for them."""
    endpoint = webhook.endpoint(ctx, automation_id)
    return fragment(request, "history/webhook_update.html", endpoint=endpoint, automation_id=automation_id)


@router.get("/groups/{group_id}")
def show_group(request: Request, ctx: Ctx, group_id: GroupId) -> Response:
    with ctx.db.read() as tx:
        group = groups.get(tx, group_id)
        cards = cards_of(ctx, tx, group.members)
        shown = history.listed(tx, [run.id for card in cards for run in card.outcomes])
        paused = preferences.read(tx).paused
    return page(
        request,
        "groups/group.html",
        group=group,
        cards=cards,
        runs={run.id: run for run in shown},
        paused=paused,
        copies=plugin_copies.states(ctx, group.members[0].id),
        hooks=ctx.link(webhook.ADDRESS),
    )


@dataclass(frozen=True)
class Bar:
    run: Run
    seconds: float
    # Shares of the chart's height, from 0 to 1.
    height: float
    spend: float | None


@dataclass(frozen=True)
class RunChart:
    bars: list[Bar]
    longest: float
    # Money where any run reports it, otherwise tokens; None where neither is known.
    spend_unit: str | None
    most_spent: float


def run_chart(newest_first: Sequence[Run]) -> RunChart:
    runs = newest_first[::-1]
    lengths = [
        (run.finished_at - run.started_at).total_seconds() if run.started_at and run.finished_at else 0
        for run in runs
    ]
    unit = next((unit for unit in ("usd", "tokens") if any(getattr(run, unit) for run in runs)), None)
    spends = [getattr(run, unit) if unit else None for run in runs]
    longest, most = max([*lengths, 1]), max(filter(None, spends), default=0)
    bars = [
        Bar(run, max(seconds, 0), max(seconds, 0) / longest, None if spend is None else spend / most)
        for run, seconds, spend in zip(runs, lengths, spends, strict=True)
    ]
    return RunChart(bars, longest, unit, most)
