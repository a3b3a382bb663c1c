"""API routes that list, save, run and export automations, with their notes, webhooks and templates."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from pydantic import Field

from app.api.parameters import ActorQuery, Ctx, Page, Paging
from app.api.runs import STARTS_A_RUN, open_run
from app.api.schemas import (
    AutomationOut,
    AutomationPatch,
    Mistake,
    NewAutomation,
    Reply,
    RunOut,
    RunRequest,
    given_fields,
)
from app.automations import drafts, editing, groups, sharing, targets, templates
from app.automations.triggers import webhook
from app.automations.validation import Lookups
from app.context import Context
from app.core.definition import Definition
from app.core.fields import StorableText, StrictModel
from app.core.triggers import Trigger
from app.store import automations
from app.store.pages import Listing
from app.store.tables import Automation

router = APIRouter(tags=["automations"])


class Notes(StrictModel):
    notes: StorableText


class NotesEdit(Notes):
    replacing: str | None = Field(
        None, description="If given, the edit is refused unless these are the notes."
    )


class TemplateOut(Reply):
    id: str
    name: str
    description: str | None
    prompt: str
    trigger: Trigger
    plugin: str | None
    settings: Mapping[str, Any] = Field(description="Fields that it sets. Only a built-in template has any.")


@router.get("/automations")
def list_automations(ctx: Ctx, paging: Paging) -> Listing[AutomationOut]:
    with ctx.db.read() as tx:
        page = automations.by_age(tx, cursor=paging.cursor, limit=paging.limit)
    return Listing(items=AutomationOut.of_each(ctx, page.items), next=page.next)


@router.post("/automations", status_code=201)
def create_automation(ctx: Ctx, body: NewAutomation, by: ActorQuery) -> AutomationOut:
    """Saves a new automation, which is disabled unless `enabled` is true."""
    fields = given_fields(body)
    template = templates.chosen(ctx, fields.pop("template", None))
    draft = drafts.from_fields(Lookups(ctx), fields, template)
    return _automation_out(ctx, editing.create(ctx, draft, by=by))


# Naming the model once puts it in the OpenAPI document, where every other refusal refers to it.
@router.get("/automations/{automation_id:int}", responses={404: {"model": Mistake}})
def get_automation(ctx: Ctx, automation_id: int) -> AutomationOut:
    return _automation_out(ctx, editing.find(ctx, automation_id))


@router.patch("/automations/{automation_id:int}")
def edit_automation(ctx: Ctx, automation_id: int, patch: AutomationPatch, by: ActorQuery) -> AutomationOut:
    """Changes the fields that are given, and leaves the others. `trigger` is replaced whole."""
    changes = given_fields(patch)
    revision, more = changes.pop("revision", None), changes.pop("more_workspaces", None)
    return _automation_out(
        ctx, groups.edit_with_folders(ctx, automation_id, changes, more, revision=revision, by=by)
    )


@router.delete("/automations/{automation_id:int}", status_code=204)
def delete_automation(ctx: Ctx, page: Page, automation_id: int) -> None:
    """Deletes an automation and its history. Unreviewed changes are kept as branches."""
    editing.delete(ctx, automation_id)
    page.go("/")


@router.post("/automations/{automation_id:int}/duplicate", status_code=201)
def duplicate_automation(ctx: Ctx, automation_id: int) -> AutomationOut:
    """Saves a disabled copy of an automation, and of the rest of its group."""
    return _automation_out(ctx, groups.duplicate(ctx, automation_id))


@router.post("/automations/{automation_id:int}/reset")
def reset_member(ctx: Ctx, automation_id: int) -> AutomationOut:
    """Replaces all that a member has of its own with its group's settings."""
    return _automation_out(ctx, groups.reset(ctx, automation_id))


@router.post("/automations/{automation_id:int}/runs", **STARTS_A_RUN)
def run_now(ctx: Ctx, page: Page, automation_id: int, body: RunRequest | None = None) -> RunOut:
    """Starts a run, unless one is active. With input, an active run makes it a 409."""
    return open_run(page, *targets.run_now(ctx, automation_id, given=body.input if body else None))


@router.get("/automations/{automation_id:int}/export", response_class=PlainTextResponse)
def export_automation(ctx: Ctx, page: Page, automation_id: int) -> str:
    """Returns the automation's blueprint, as a NAME.automation.md file."""
    automation = editing.find(ctx, automation_id)
    return download_blueprint(ctx, page, automation.definition, needs_review=automation.needs_review)


def download_blueprint(ctx: Context, page: Page, definition: Definition, *, needs_review: bool) -> str:
    file, notice = sharing.export(ctx, definition, needs_review=needs_review)
    page.response.headers["Content-Disposition"] = f'attachment; filename="{file.file_name}"'
    if notice:
        page.response.headers["Dawnrun-Notice"] = notice
        page.say(notice)
    # The page asks before it downloads, so that a refusal shows as a message.
    page.go(page.request.url.path)
    return file.text


@router.get("/automations/{automation_id:int}/notes")
def get_notes(ctx: Ctx, automation_id: int) -> Notes:
    """Returns the notes that the automation carries from run to run."""
    return Notes(notes=editing.find(ctx, automation_id).notes)


@router.put("/automations/{automation_id:int}/notes")
def save_notes(ctx: Ctx, page: Page, automation_id: int, body: NotesEdit) -> Notes:
    editing.save_notes(ctx, automation_id, body.notes, replacing=body.replacing)
    page.say("The next run gets these notes.")
    return Notes(notes=body.notes)


@router.get("/automations/{automation_id:int}/webhook")
def get_webhook(ctx: Ctx, automation_id: int) -> webhook.Endpoint:
    """Returns the address and the secret by which other programs start the automation."""
    return webhook.endpoint(ctx, automation_id)


@router.post("/automations/{automation_id:int}/webhook/secret")
def replace_webhook_secret(ctx: Ctx, automation_id: int) -> webhook.Endpoint:
    """Gives the webhook a new secret. The earlier one stops working at once."""
    return webhook.replace_secret(ctx, automation_id)


@router.get("/templates")
def list_templates(ctx: Ctx, paging: Paging) -> Listing[TemplateOut]:
    return paging.listing(
        [
            TemplateOut(
                **vars(each.blueprint) | {"trigger": each.trigger}, plugin=each.plugin, settings=each.settings
            )
            for each in templates.list_all(ctx)
        ]
    )


@router.post("/templates/seen", status_code=204)
def record_templates_seen(ctx: Ctx) -> None:
    """Clears the sidebar's marker for new templates from plugins."""
    templates.record_as_seen(ctx)


def _automation_out(ctx: Context, automation: Automation) -> AutomationOut:
    return AutomationOut.of_each(ctx, [automation])[0]
