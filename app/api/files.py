"""API routes that apply and export automation files."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from app.api.parameters import Ctx
from app.api.schemas import Reply
from app.automations.files import applying, exporting
from app.core.automation_files.schema import file_schema
from app.core.fields import StorableText, StrictModel

router = APIRouter(prefix="/files", tags=["files"])


class FilesToRead(StrictModel):
    path: StorableText = Field(description="The full path of a folder, or of one NAME.dawnrun.md.")
    dry_run: bool = Field(False, description="Only say what would change.")
    prune: bool = Field(False, description="Disable the automations whose file has gone from the folder.")
    force: bool = Field(False, description="Overwrite edits that were made in the dashboard or the API.")


class AppliedFiles(Reply):
    automations: list[applying.Outcome]


@router.post("/apply")
def apply_files(ctx: Ctx, body: FilesToRead) -> AppliedFiles:
    """Makes the automations what their files say, all or nothing. A 422 lists every mistake."""
    return AppliedFiles(automations=applying.apply(ctx, **dict(body)))


@router.get("")
def export_files(ctx: Ctx) -> exporting.Export:
    """Returns every automation as a NAME.dawnrun.md file."""
    return exporting.export_all(ctx)


@router.get("/schema")
def get_file_schema() -> dict[str, Any]:
    """Returns the JSON Schema of a file's frontmatter."""
    return file_schema()
