"""API routes for a group: automations that do the same work, each in its own workspace."""

from typing import Annotated, Any

from fastapi import APIRouter, Path
from pydantic import BaseModel, Field, create_model

from app.api.schemas import ActorQuery, AutomationOut, Ctx, RunOut, RunRequest, given_fields, optional_fields
from app.automations import drafts, groups, templates
from app.automations.validation import Lookups
from app.context import Context
from app.core.definition import Definition, Line
from app.core.fields import StorableText, StrictModel
from app.core.groups import MOST_MEMBERS
from app.store import github
from app.store.tables import Automation

router = APIRouter(prefix="/groups", tags=["groups"])

GroupId = Annotated[StorableText, Path(max_length=100)]
Workspaces = Annotated[list[Line], Field(min_length=1, max_length=MOST_MEMBERS)]

_SHARED: dict[str, Any] = optional_fields(
    name for name in Definition.model_fields if name not in ("workspace", "cloud")
)
NewGroup = create_model(
    "NewGroup",
    __base__=StrictModel,
    workspaces=(Workspaces, ...),
    template=(StorableText | None, Field(None, description="Start from this template, as the dialog would.")),
    **_SHARED,
)
GroupPatch = create_model(
    "GroupPatch",
    __base__=StrictModel,
    workspaces=(Workspaces | None, Field(None, description="A member that it leaves out is disabled.")),
    **_SHARED,
)


class GroupOut(BaseModel):
    id: str
    members: list[AutomationOut]


class StartOut(BaseModel):
    automation_id: int
    name: str
    run: RunOut | None
    is_new: bool = Field(description="False for a run that was already active.")
    refusal: str | None = Field(description="Why it has no run.")


class RunAll(BaseModel):
    members: list[StartOut]


@router.post("", status_code=201)
def create_group(ctx: Ctx, body: NewGroup, by: ActorQuery) -> GroupOut:
    """In a worktree, the setup and check commands that are left out are detected for each workspace."""
    fields, lookups = given_fields(body), Lookups(ctx)
    workspaces, template = fields.pop("workspaces"), templates.chosen(ctx, fields.pop("template", None))
    members = [drafts.from_fields(lookups, fields | {"workspace": each}, template) for each in workspaces]
    return _group_out(ctx, groups.create(ctx, members, by=by))


@router.get("/{group_id}")
def get_group(ctx: Ctx, group_id: GroupId) -> GroupOut:
    return _group_out(ctx, groups.members(ctx, group_id))


@router.patch("/{group_id}")
def edit_group(ctx: Ctx, group_id: GroupId, patch: GroupPatch, by: ActorQuery) -> GroupOut:
    """Changes the given fields in every member, or in none."""
    changes = given_fields(patch)
    workspaces = changes.pop("workspaces", None)
    return _group_out(ctx, groups.edit_all(ctx, group_id, changes, workspaces, by=by))


@router.delete("/{group_id}", status_code=204)
def delete_group(ctx: Ctx, group_id: GroupId) -> None:
    """Deletes every member, with its history."""
    groups.delete(ctx, group_id)


@router.post("/{group_id}/runs")
def run_all(ctx: Ctx, group_id: GroupId, body: RunRequest | None = None) -> RunAll:
    """A 409 only if no member can start."""
    return RunAll(
        members=[
            StartOut(
                automation_id=each.automation.id,
                name=each.automation.name,
                run=RunOut.model_validate(each.run) if each.run else None,
                is_new=each.is_new,
                refusal=each.refusal,
            )
            for each in groups.run_all(ctx, group_id, given=body.input if body else None)
        ]
    )


def _group_out(ctx: Context, group: list[Automation]) -> GroupOut:
    with ctx.db.read() as tx:
        states = github.states_of(tx, [each.id for each in group])
    return GroupOut(
        id=str(group[0].group_id), members=[AutomationOut.of(each, states[each.id]) for each in group]
    )
