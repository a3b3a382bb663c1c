"""API routes that list, save, run and export automations."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from app.api.github import router as github_routes
from app.api.refusals import TEXT_ROUTE_REFUSALS
from app.api.schemas import (
    ActorQuery,
    AutomationOut,
    AutomationPatch,
    Ctx,
    Listing,
    NewAutomation,
    Notes,
    Paging,
    RunOut,
    RunRequest,
    given_fields,
)
from app.automations import drafts, editing, notes, sharing, targets, templates
from app.automations.validation import Lookups
from app.context import Context
from app.store import automations, github
from app.store.tables import Automation

router = APIRouter(tags=["automations"])
router.include_router(github_routes)


@router.get("/automations")
def list_automations(ctx: Ctx, paging: Paging) -> Listing[AutomationOut]:
    with ctx.db.read() as tx:
        page = automations.by_age(tx, cursor=paging.cursor, limit=paging.limit)
        states_of = github.states_of(tx, [automation.id for automation in page.items])
    return Listing(items=[AutomationOut.of(each, states_of[each.id]) for each in page.items], next=page.next)


@router.post("/automations", status_code=201)
def create_automation(ctx: Ctx, body: NewAutomation, by: ActorQuery) -> AutomationOut:
    fields = given_fields(body)
    template = templates.chosen(ctx, fields.pop("template", None))
    draft = drafts.from_fields(Lookups(ctx), fields, template)
    return _automation_out(ctx, editing.create(ctx, draft, by=by))


@router.get("/automations/{automation_id:int}")
def get_automation(ctx: Ctx, automation_id: int) -> AutomationOut:
    return _automation_out(ctx, editing.find(ctx, automation_id))


@router.patch("/automations/{automation_id:int}")
def edit_automation(ctx: Ctx, automation_id: int, patch: AutomationPatch, by: ActorQuery) -> AutomationOut:
    """Fields that are left out stay as they are. `trigger` is replaced whole."""
    changes = given_fields(patch)
    revision = changes.pop("revision", None)
    return _automation_out(ctx, editing.edit(ctx, automation_id, changes, revision=revision, by=by))


@router.delete("/automations/{automation_id:int}", status_code=204)
def delete_automation(ctx: Ctx, automation_id: int) -> None:
    """Removes its history too. Unreviewed changes are kept as branches."""
    editing.delete(ctx, automation_id)


@router.post(
    "/automations/{automation_id:int}/runs",
    status_code=201,
    responses={200: {"model": RunOut, "description": "Already active"}},
)
def run_now(ctx: Ctx, automation_id: int, response: Response, body: RunRequest | None = None) -> RunOut:
    """With input, it is a 409 while a run is active."""
    run, is_new = targets.run_now(ctx, automation_id, given=body.input if body else None)
    response.status_code = 201 if is_new else 200
    return RunOut.model_validate(run)


@router.get(
    "/automations/{automation_id:int}/export", response_class=PlainTextResponse, responses=TEXT_ROUTE_REFUSALS
)
def export_automation(ctx: Ctx, automation_id: int) -> Response:
    file = sharing.export(ctx, automation_id)
    headers = {"Content-Disposition": f'attachment; filename="{file.file_name}"'}
    if notice := sharing.left_behind(ctx, automation_id):
        headers["Dawnrun-Notice"] = notice
    return PlainTextResponse(file.text, headers=headers)


@router.get("/automations/{automation_id:int}/notes")
def get_notes(ctx: Ctx, automation_id: int) -> Notes:
    return Notes(notes=editing.find(ctx, automation_id).notes)


@router.put("/automations/{automation_id:int}/notes")
def save_notes(ctx: Ctx, automation_id: int, body: Notes) -> Notes:
    notes.save(ctx, automation_id, body.notes)
    return body


def _automation_out(ctx: Context, automation: Automation) -> AutomationOut:
    with ctx.db.read() as tx:
        return AutomationOut.of(automation, github.state_of(tx, automation.id))
