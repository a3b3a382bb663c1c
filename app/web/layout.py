"""Renders the frame around every view: the sidebar, the Inbox's badge, the status bar and the palette."""

from functools import partial
from heapq import nsmallest
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from app.api.parameters import Ctx, Search
from app.automations import forecast, templates
from app.context import Context
from app.inbox import unread
from app.runs import approvals, budgets
from app.store import automations, github, history, preferences
from app.store.github import GitHubState
from app.web.cards import cards_of, sidebar_cards
from app.web.rendering import fragment

CARDS = 50

router = APIRouter()
NAMES_IN_PALETTE = 20


def page(request: Request, template: str, /, **values: Any) -> Response:
    """Renders a view inside the frame, or alone for a live update."""
    values["github_state"] = partial(_github_state, request.app.state.ctx)
    if "hx-request" in request.headers:
        return fragment(request, template, layout="layout/view_only.html", **values)
    return fragment(
        request, template, layout="layout/dashboard.html", frame=_frame(request.app.state.ctx), **values
    )


@router.get("/chrome")
def refresh_frame(
    request: Request, ctx: Ctx, filter: Search = "", cards: Annotated[int, Query(ge=1, le=100_000)] = CARDS
) -> Response:
    return fragment(request, "layout/frame.html", frame=_frame(ctx, filter, cards))


def _frame(ctx: Context, name: str = "", limit: int = CARDS) -> dict[str, Any]:
    from_plugins = templates.from_plugins(ctx)
    with ctx.db.read() as tx:
        chosen, waiting = preferences.read(tx), approvals.waiting(tx)
        listed = automations.listed(tx, name=name, limit=limit + 1, one_for_each_group=not name)
        return {
            "cards": sidebar_cards(ctx, tx, listed[:limit]),
            "cloud_hidden": chosen.cloud_hidden,
            "more_cards": limit + CARDS if len(listed) > limit else None,
            "filtered": bool(name),
            "built_in": templates.built_in(),
            "from_plugins": from_plugins,
            "new_templates": any(each.key not in chosen.seen_templates for each in from_plugins),
            "unread": unread.count(tx, now=ctx.clock.now()),
            "active": history.count_active(tx),
            "waiting": waiting,
            "next": next(
                (each for each in automations.soonest(tx, limit=3) if forecast.next_run_at(each)), None
            ),
            "paused": chosen.paused,
            "over_budget": budgets.overall_limit_reached(ctx, tx),
            "just_woke": ctx.heartbeat.just_woke,
            "trouble": ctx.heartbeat.trouble(awake=ctx.clock.awake()),
        }


def _github_state(ctx: Context, automation_id: int) -> GitHubState:
    with ctx.db.read() as tx:
        return github.state_of(tx, automation_id)


@router.get("/palette")
def show_palette(request: Request, ctx: Ctx, q: Search = "") -> Response:
    typed = _plain(q)

    def distance(name: str) -> tuple[bool, int]:
        return not typed.endswith(name), -sum(len(word) for word in typed.split() if word in name)

    # The page's script keeps those commands of the closest names that have every word.
    with ctx.db.read() as tx:
        names, chosen = automations.names(tx), preferences.read(tx)
        closest = nsmallest(NAMES_IN_PALETTE, names, key=lambda each: distance(_plain(names[each])))
        listed = [automations.get(tx, each) for each in closest]
        cards = cards_of(ctx, tx, listed)
    return fragment(
        request,
        "layout/_commands.html",
        cards=cards,
        templates=templates.list_all(ctx),
        paused=chosen.paused,
    )


def _plain(text: str) -> str:
    return " ".join(text.lower().replace(":", " ").split())
