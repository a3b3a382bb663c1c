from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from app.api.shapes import AutomationOut, AutomationPatch, By, Ctx, Listing, Notes, Paging, RunOut
from app.automations import editing, notes, sharing
from app.core.definition import Definition
from app.runs import queue
from app.store import automations

router = APIRouter(prefix="/automations", tags=["automations"])


@router.get("")
def list_automations(ctx: Ctx, paging: Paging) -> Listing[AutomationOut]:
    with ctx.db.read() as tx:
        page = automations.by_age(tx, cursor=paging.cursor, limit=paging.limit)
    return Listing(items=[AutomationOut.of(automation) for automation in page.items], next=page.next)


@router.post("", status_code=201)
def create_automation(ctx: Ctx, definition: Definition, by: By) -> AutomationOut:
    return AutomationOut.of(editing.create(ctx, definition, by=by))


@router.get("/{automation_id:int}")
def get_automation(ctx: Ctx, automation_id: int) -> AutomationOut:
    return AutomationOut.of(editing.find(ctx, automation_id))


@router.patch("/{automation_id:int}")
def edit_automation(ctx: Ctx, automation_id: int, patch: AutomationPatch, by: By) -> AutomationOut:
    """Fields that are left out stay as they are. `trigger` is replaced whole."""
    changes = {name: getattr(patch, name) for name in patch.model_fields_set}
    revision = changes.pop("revision", None)
    return AutomationOut.of(editing.edit(ctx, automation_id, changes, revision=revision, by=by))


@router.delete("/{automation_id:int}", status_code=204)
def delete_automation(ctx: Ctx, automation_id: int) -> None:
    """Removes its history too. Unreviewed changes are kept as branches."""
    editing.delete(ctx, automation_id)


@router.post(
    "/{automation_id:int}/runs",
    status_code=201,
    responses={200: {"model": RunOut, "description": "Already active"}},
)
def run_now(ctx: Ctx, automation_id: int, response: Response) -> RunOut:
    run, is_new = queue.run_now(ctx, automation_id)
    response.status_code = 201 if is_new else 200
    return RunOut.model_validate(run)


@router.get("/{automation_id:int}/export", response_class=PlainTextResponse)
def export_automation(ctx: Ctx, automation_id: int) -> Response:
    file = sharing.export(ctx, automation_id)
    return PlainTextResponse(
        file.text, headers={"Content-Disposition": f'attachment; filename="{file.file_name}"'}
    )


@router.get("/{automation_id:int}/notes")
def get_notes(ctx: Ctx, automation_id: int) -> Notes:
    return Notes(notes=editing.find(ctx, automation_id).notes)


@router.put("/{automation_id:int}/notes")
def save_notes(ctx: Ctx, automation_id: int, body: Notes) -> Notes:
    notes.save(ctx, automation_id, body.notes)
    return body
