"""Renders the frame around every view: the sidebar, the inbox's badge and the status bar."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from sqlmodel import Session

from app.automations import forecast, templates
from app.context import Context
from app.core.definition import Definition
from app.core.problems import Problem
from app.core.statuses import ACTIVE
from app.runs import approvals
from app.store import automations, github, history, preferences
from app.store.github import GitHubState
from app.store.history import Outcome
from app.store.tables import Approval, Automation
from app.web.rendering import Ctx, Search, action_result, fragment

CARDS = 50
OUTCOMES = 10

router = APIRouter()


@dataclass(frozen=True)
class Card:
    automation: Automation
    # None where the saved settings cannot be read. The card is still there, to be deleted.
    definition: Definition | None
    next_run_at: datetime | None
    outcomes: list[Outcome]
    approval: Approval | None
    to_review: int
    github: GitHubState

    @property
    def state(self) -> Hashable:
        """The card's cache key, which changes whenever it would look different."""
        automation = self.automation
        standing = automation.needs_review, automation.paused_because, self.next_run_at, repr(self.github)
        runs = tuple(self.outcomes), self.approval and self.approval.id, self.to_review
        return automation.id, automation.revision, self.definition is None, standing, runs

    @property
    def can_run_now(self) -> bool:
        link = self.github.link
        return not (link and self.definition and link.why_no_run_now(self.definition))

    @property
    def can_duplicate(self) -> bool:
        link = self.github.link
        return not (link and self.definition and link.answers_events(self.definition))

    @property
    def active_run(self) -> Outcome | None:
        return next((outcome for outcome in self.outcomes if outcome.status in ACTIVE), None)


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


@router.post("/templates/seen")
def record_templates_seen(ctx: Ctx) -> Response:
    templates.record_as_seen(ctx)
    return action_result()


def _frame(ctx: Context, name: str = "", limit: int = CARDS) -> dict[str, Any]:
    from_plugins = templates.from_plugins(ctx)
    with ctx.db.read() as tx:
        chosen, waiting = preferences.read(tx), approvals.waiting(tx)
        listed = automations.listed(tx, name=name, limit=limit + 1)
        asking = {each.automation_id: each.approval for each in waiting}
        cards = cards_of(tx, listed[:limit], asking, cloud_hidden=chosen.cloud_hidden)
        return {
            "cards": cards,
            "cloud_hidden": chosen.cloud_hidden,
            "more_cards": limit + CARDS if len(listed) > limit else None,
            "filtered": bool(name),
            "built_in": templates.built_in(),
            "from_plugins": from_plugins,
            "new_templates": any(each.key not in chosen.seen_templates for each in from_plugins),
            "unread": history.count_unread(tx),
            "active": history.count_active(tx),
            "waiting": waiting,
            "next": next(
                (each for each in automations.soonest(tx, limit=3) if _definition_and_next_run(each)[1]), None
            ),
            "paused": chosen.paused,
            "just_woke": ctx.heartbeat.just_woke,
            "trouble": ctx.heartbeat.trouble(awake=ctx.clock.awake()),
        }


def cards_of(
    tx: Session, listed: Sequence[Automation], asking: Mapping[int | None, Approval], *, cloud_hidden: bool
) -> list[Card]:
    ids = [automation.id for automation in listed]
    outcomes, states_of = history.recent_outcomes(tx, ids, each=OUTCOMES), github.states_of(tx, ids)
    to_review = Counter(history.automations_awaiting_review(tx))
    return [
        Card(
            each,
            *_definition_and_next_run(each),
            outcomes[each.id],
            asking.get(each.id),
            to_review[each.id],
            states_of[each.id],
        )
        for each in listed
        if not (cloud_hidden and states_of[each.id].link)
    ]


def _github_state(ctx: Context, automation_id: int) -> GitHubState:
    with ctx.db.read() as tx:
        return github.state_of(tx, automation_id)


def _definition_and_next_run(automation: Automation) -> tuple[Definition | None, datetime | None]:
    try:
        return automation.definition, forecast.next_run_at(automation)
    except Problem:
        return None, None
