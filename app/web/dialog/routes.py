"""The New Automation dialog: blank, from a template, a file or a duplicate, and for editing."""

from hashlib import sha256
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from app.api.parameters import Ctx, GroupId, Page, Search
from app.automations import drafts, editing, groups, plugin_copies, plugins, preferences, sharing, templates
from app.automations.saving import Actor
from app.context import Context
from app.core.applicability import condition_for
from app.core.definition import COMMAND_FIELDS, Definition
from app.core.github.trigger import EVENT_GROUPS, EVENTS, POLLABLE
from app.core.permissions.actions import Permission
from app.core.problems import Invalid
from app.core.triggers import CHAIN_CONDITIONS, DAY_NAMES, TRIGGER_TYPES, Once, Schedule
from app.store import automations
from app.store.groups import Group
from app.store.tables import Automation
from app.web.dialog.form import END_OF_DAY, DialogForm, SubmittedForm, in_the_forms_units, variables_as_text
from app.web.dialog.hints import Hints, fields_of
from app.web.layout import page
from app.web.rendering import Cursor, fragment

ON_A_SCHEDULE = "trigger=" + ",".join(
    kind for kind, model in TRIGGER_TYPES.items() if issubclass(model, Schedule | Once)
)

router = APIRouter()


async def _body(request: Request) -> bytes:
    return await request.body()


@router.get("/automations/new")
def new(request: Request, ctx: Ctx, template: str = "", duplicate: Cursor = None) -> Response:
    if template:
        found = templates.find(ctx, template)
        values = _dialog(ctx, drafts.from_template(found), f"template {template}")
        values |= {"template": found, "starts_at_folder": True, "suggests_auto": False}
        values["warnings"] = found.blueprint.warnings
        values["prefers_worktree"] = not found.needs_worktree
    elif duplicate:
        draft, original = editing.duplicate_draft(ctx, duplicate), editing.find(ctx, duplicate)
        values = _dialog(ctx, draft, f"copy {duplicate}", original=original)
    else:
        values = _dialog(ctx, drafts.BLANK, "new")
    return page(request, "dialog/page.html", **values)


@router.post("/automations/import")
def review_import(
    request: Request, ctx: Ctx, name: Search, data: Annotated[bytes, Depends(_body)]
) -> Response:
    """Opens the dialog filled in from a blueprint file. Nothing is saved."""
    blueprint = sharing.read_file(data, file_name=name)
    values = _dialog(ctx, drafts.from_blueprint(blueprint), f"file {sha256(data).hexdigest()}")
    values |= {"imported": name, "warnings": blueprint.warnings}
    return fragment(request, "dialog/dialog.html", **values)


@router.get("/automations/{automation_id:int}/edit")
def edit(request: Request, ctx: Ctx, automation_id: int) -> Response:
    automation = editing.find(ctx, automation_id)
    values = _dialog(ctx, automation.definition, f"edit {automation_id}", automation=automation)
    return page(request, "dialog/page.html", **values)


@router.get("/groups/{group_id}/edit")
def edit_group(request: Request, ctx: Ctx, group_id: GroupId) -> Response:
    group = groups.find(ctx, group_id)
    draft = group.settings.changed(workspace=group.members[0].workspace)
    return page(request, "dialog/page.html", **_dialog(ctx, draft, f"edit {group_id}", group=group))


@router.post("/automations", status_code=204)
def create(ctx: Ctx, dashboard: Page, form: SubmittedForm) -> None:
    """Saves what the dialog shows, whose fields and units are not the API's."""
    with in_the_forms_units():
        draft = Definition.read(fields_of(ctx, form))
    automation = groups.create_like(ctx, draft, form.folders[1:], form.whole_number("copy_of"))
    dashboard.go(_address_of(automation))


@router.post("/automations/{automation_id:int}", status_code=204)
def save(ctx: Ctx, dashboard: Page, automation_id: int, form: SubmittedForm) -> None:
    """Saves what the dialog shows. Only this counts as a review of what an agent wrote."""
    with in_the_forms_units():
        fields, more = form.fields(ctx.clock.zone()), form.folders[1:]
        saved = groups.edit_with_folders(
            ctx, automation_id, fields, more, revision=_revision(form), by=Actor.DASHBOARD
        )
    dashboard.go(_address_of(saved))


@router.post("/groups/{group_id}", status_code=204)
def save_group(ctx: Ctx, dashboard: Page, group_id: GroupId, form: SubmittedForm) -> None:
    if not form.folders:
        raise Invalid("A group needs a folder. List one, or delete the group.", field=groups.MORE)
    with in_the_forms_units():
        changes = form.fields(ctx.clock.zone())
        groups.edit(ctx, group_id, changes, form.folders, revision=_revision(form), by=Actor.DASHBOARD)
    dashboard.go(f"/groups/{group_id}")


def _revision(form: DialogForm) -> int:
    if (revision := form.whole_number("revision")) is None:
        raise Invalid("The form has lost its revision. Open the automation again.")
    return revision


def _address_of(automation: Automation) -> str:
    return f"/groups/{automation.group_id}" if automation.group_id else f"/automations/{automation.id}"


def _others_by_name(ctx: Context, automation: Automation | None) -> list[tuple[int, str]]:
    with ctx.db.read() as tx:
        return [each for each in automations.names(tx).items() if not automation or each[0] != automation.id]


def _dialog(
    ctx: Context,
    draft: Definition,
    draft_key: str,
    *,
    automation: Automation | None = None,
    group: Group | None = None,
    original: Automation | None = None,
) -> dict[str, Any]:
    """Returns the values for the dialog's template.

    The browser keeps unsaved typing under `draft_key`. `original` is the automation being duplicated.
    """
    source = automation or original or (group.members[0] if group else None)
    its_group = group or (groups.find(ctx, source.group_id) if source and source.group_id else None)
    as_saved = source is not None
    hints = Hints(
        host=draft.host,
        workspace=draft.workspace,
        agent=draft.agent,
        permission=draft.permission,
        sandbox=draft.sandbox,
        trigger=dict(draft.trigger),
        ends_at=draft.ends_at,
        in_cloud=draft.cloud is not None,
    ).look_up(ctx)
    hints.agent = draft.agent or drafts.preselected_agent(hints.agents)
    copies = plugin_copies.states(ctx, source.id) if source else []
    offered = {each.source.location: each.contents for each in plugins.enabled(ctx) if each.equips_runs}
    return {
        "draft": draft,
        "draft_key": draft_key,
        "automation": automation,
        "edited": group.row if group else automation,
        "source": source,
        # `whole_group` is set where the dialog shows a group's settings, and `member_of` where one member's.
        "whole_group": None if automation else its_group,
        "member_of": its_group if automation else None,
        "original": original,
        "template": None,
        "target": "chat" if as_saved and not draft.workspace else "folder",
        "commands_to_fill": () if as_saved else draft.detected_fields or COMMAND_FIELDS,
        "prefers_worktree": False,
        "suggests_auto": not as_saved and draft.permission is Permission.READ_ONLY,
        "starts_at_folder": False,
        "end_of_day": END_OF_DAY,
        "variables": variables_as_text(draft.env),
        "hints": hints,
        "when": condition_for,
        "on_a_schedule": ON_A_SCHEDULE,
        "trigger_types": TRIGGER_TYPES,
        "days": DAY_NAMES,
        "chain_conditions": CHAIN_CONDITIONS,
        "to_follow": _others_by_name(ctx, automation),
        "events": EVENTS,
        "event_groups": EVENT_GROUPS,
        "polled_events": {event: EVENTS[event] for event in POLLABLE},
        "offers_cloud": not (automation or its_group) and not preferences.read(ctx).cloud_hidden,
        "plugins": {copy.location: copy.name for copy in copies}
        | {at: each.name for at, each in offered.items()},
        "servers_of": {at: each.mcp_server_names for at, each in offered.items()},
        "outdated": {copy.location for copy in copies if copy.outdated and not original},
        "imported": None,
        "warnings": (),
    }
