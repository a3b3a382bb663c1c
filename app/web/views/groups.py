"""A group's page, with the grid of its members' outcomes, and the actions on all of them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Request, Response

from app.automations import groups
from app.context import Context
from app.core.fields import StorableText
from app.core.text.formatting import counted
from app.store import automations, history, preferences
from app.store.tables import Automation
from app.web.cards import cards_of, waiting_approvals
from app.web.layout import page
from app.web.rendering import Ctx, action_result
from app.web.views.automations import open_review

router = APIRouter(prefix="/groups/{group_id}")

GroupId = Annotated[StorableText, Path(max_length=100)]


def address_of(automation: Automation) -> str:
    return f"/groups/{automation.group_id}" if automation.group_id else f"/automations/{automation.id}"


@router.get("")
def show_group(request: Request, ctx: Ctx, group_id: GroupId) -> Response:
    with ctx.db.read() as tx:
        cards = cards_of(tx, automations.members_of(tx, group_id), waiting_approvals(tx), cloud_hidden=False)
        shown = history.summaries_of(tx, [run.id for card in cards for run in card.outcomes])
        paused = preferences.read(tx).paused
    return page(request, "groups/group.html", cards=cards, runs={run.id: run for run in shown}, paused=paused)


@router.post("/run")
def run_all(ctx: Ctx, group_id: GroupId) -> Response:
    if unreviewed := _first_unreviewed(ctx, group_id):
        return open_review(unreviewed)
    starts = groups.run_all(ctx, group_id)
    if refusals := [each.refusal for each in starts if each.refusal]:
        return action_result(say=f"{counted(len(refusals), 'folder')} did not start. {refusals[0]}")
    return action_result(go=f"/groups/{group_id}")


@router.post("/switch/{to}")
def switch_all(ctx: Ctx, group_id: GroupId, to: Literal["on", "off"]) -> Response:
    if to == "on" and (unreviewed := _first_unreviewed(ctx, group_id)):
        return open_review(unreviewed)
    groups.edit_all(ctx, group_id, {"enabled": to == "on"})
    return action_result()


@router.post("/delete")
def delete_all(ctx: Ctx, group_id: GroupId) -> Response:
    groups.delete(ctx, group_id)
    return action_result(go="/")


def _first_unreviewed(ctx: Context, group_id: str) -> int | None:
    return next((each.id for each in groups.members(ctx, group_id) if each.needs_review), None)
