"""Actions on a saved automation, and the page for its notes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from app.automations import editing, notes, plugin_copies, sharing, targets
from app.core.limits import NOTES_BYTES
from app.web.layout import page
from app.web.rendering import Ctx, action_result

router = APIRouter(prefix="/automations/{automation_id:int}")


def open_review(automation_id: int) -> Response:
    """Only saving the dialog counts as a review, since nothing else shows what the agent wrote."""
    return action_result(go=f"/automations/{automation_id}/edit")


@router.post("/run")
def run_now(ctx: Ctx, automation_id: int) -> Response:
    if editing.find(ctx, automation_id).needs_review:
        return open_review(automation_id)
    return action_result(go=f"/runs/{targets.run_now(ctx, automation_id).run.id}")


@router.post("/switch/{to}")
def switch(ctx: Ctx, automation_id: int, to: Literal["on", "off"]) -> Response:
    if to == "on" and editing.find(ctx, automation_id).needs_review:
        return open_review(automation_id)
    editing.edit(ctx, automation_id, {"enabled": to == "on"})
    return action_result()


@router.post("/remove-end-date")
def remove_end_date(ctx: Ctx, automation_id: int) -> Response:
    editing.edit(ctx, automation_id, {"ends_at": None})
    return action_result()


@router.post("/delete")
def delete(ctx: Ctx, automation_id: int) -> Response:
    editing.delete(ctx, automation_id)
    return action_result(go="/")


@router.post("/export")
def export(ctx: Ctx, automation_id: int) -> Response:
    """Checks the export before sending the browser to it, so that a refusal shows as a message."""
    sharing.export(ctx, automation_id)
    notice = sharing.left_behind(ctx, automation_id)
    return action_result(go=f"/api/v1/automations/{automation_id}/export", say=notice)


@router.post("/refresh-plugins")
def refresh_plugins(ctx: Ctx, automation_id: int, location: str | None = None) -> Response:
    plugin_copies.refresh(ctx, automation_id, location)
    return action_result(say="Refreshed. The next run uses the new copy.")


@router.get("/notes")
def show_notes(request: Request, ctx: Ctx, automation_id: int) -> Response:
    return page(request, "history/notes.html", automation=editing.find(ctx, automation_id), limit=NOTES_BYTES)


@router.post("/notes")
def save_notes(
    ctx: Ctx, automation_id: int, text: Annotated[str, Form()] = "", replacing: Annotated[str, Form()] = ""
) -> Response:
    notes.save(ctx, automation_id, text.replace("\r\n", "\n"), replacing=replacing)
    return action_result(say="The next run gets these notes.")
