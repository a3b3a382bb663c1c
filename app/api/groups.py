"""API routes for a group: automations that do the same work, each in its own workspace."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from pydantic import AliasPath, Field, create_model

from app.api.automations import download_blueprint
from app.api.parameters import ActorQuery, Ctx, GroupId, Page
from app.api.schemas import (
    AutomationOut,
    Reply,
    RunOut,
    RunRequest,
    Workspaces,
    given_fields,
    optional_fields,
)
from app.automations import drafts, groups, templates
from app.automations.validation import Lookups
from app.core.definition import Definition
from app.core.fields import OptionalWholeNumber, StorableText, StrictModel
from app.core.text.formatting import counted

router = APIRouter(prefix="/groups", tags=["groups"])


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
    revision=(OptionalWholeNumber, Field(None, description="If given, a newer group refuses the edit.")),
    **_SHARED,
)


class GroupOut(Reply):
    id: str
    revision: int
    needs_review: bool
    settings: Definition = Field(description="What a new member gets.")
    members: list[AutomationOut]


class StartOut(Reply):
    automation_id: int = Field(validation_alias=AliasPath("automation", "id"))
    name: str = Field(validation_alias=AliasPath("automation", "name"))
    run: RunOut | None
    is_new: bool = Field(description="False for a run that was already active.")
    refusal: str | None = Field(description="Why it has no run.")


class RunAll(Reply):
    members: list[StartOut]


@router.post("", status_code=201)
def create_group(ctx: Ctx, body: NewGroup, by: ActorQuery) -> GroupOut:
    """Saves an automation for each workspace. A worktree's commands that are left out are detected."""
    fields, lookups = given_fields(body), Lookups(ctx)
    workspaces, template = fields.pop("workspaces"), templates.chosen(ctx, fields.pop("template", None))
    settings = drafts.for_group(lookups, fields | {"workspace": workspaces[0]}, template)
    members = [drafts.from_fields(lookups, fields | {"workspace": each}, template) for each in workspaces]
    return get_group(ctx, str(groups.create(ctx, settings, members, by)[0].group_id))


@router.get("/{group_id}")
def get_group(ctx: Ctx, group_id: GroupId) -> GroupOut:
    group = groups.find(ctx, group_id)
    members = AutomationOut.of_each(ctx, group.members)
    return GroupOut(**group.row.model_dump(), settings=group.settings, members=members)


@router.get("/{group_id}/export", response_class=PlainTextResponse)
def export_group(ctx: Ctx, page: Page, group_id: GroupId) -> str:
    """Returns the group's blueprint, as a NAME.automation.md file."""
    group = groups.find(ctx, group_id)
    return download_blueprint(ctx, page, group.settings, needs_review=group.row.needs_review)


@router.patch("/{group_id}")
def edit_group(ctx: Ctx, group_id: GroupId, patch: GroupPatch, by: ActorQuery) -> GroupOut:
    """Changes the given fields in the group and in every member, or in none."""
    changes = given_fields(patch)
    workspaces, revision = changes.pop("workspaces", None), changes.pop("revision", None)
    groups.edit(ctx, group_id, changes, workspaces, revision=revision, by=by)
    return get_group(ctx, group_id)


@router.delete("/{group_id}", status_code=204)
def delete_group(ctx: Ctx, page: Page, group_id: GroupId) -> None:
    """Deletes every member, with its history."""
    groups.delete(ctx, group_id)
    page.go("/")


@router.post("/{group_id}/runs")
def run_all(ctx: Ctx, page: Page, group_id: GroupId, body: RunRequest | None = None) -> RunAll:
    """Starts a run of each member. It is a 409 only if none can start."""
    starts = groups.run_all(ctx, group_id, given=body.input if body else None)
    if refusals := [each.refusal for each in starts if each.refusal]:
        page.say(f"{counted(len(refusals), 'folder')} did not start. {refusals[0]}")
    else:
        page.go(f"/groups/{group_id}")
    return RunAll(members=[StartOut.model_validate(each) for each in starts])
