"""The New Automation dialog: blank, from a template, a file or a duplicate, and for editing."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from app.automations import editing, groups, plugin_copies, plugins, preferences, sharing, templates
from app.automations.drafts import (
    BLANK,
    commands_to_fill,
    draft_from,
    preselected_agent,
    stricter,
    with_best_sandbox,
)
from app.context import Context
from app.core.actors import Actor
from app.core.applicability import condition_for
from app.core.definition import Definition
from app.core.github.trigger import EVENT_GROUPS, EVENTS, POLLABLE
from app.core.permissions.actions import Permission
from app.core.problems import Invalid
from app.core.triggers import CHAIN_CONDITIONS, DAY_NAMES, TRIGGER_TYPES, Once, Schedule
from app.store import automations
from app.store.tables import Automation
from app.system.bundled import TEMPLATES
from app.web.dialog.commands import fields_of
from app.web.dialog.end_date import EndFields
from app.web.dialog.form import SubmittedForm, variables_as_text
from app.web.dialog.hints import hints_for
from app.web.layout import page
from app.web.rendering import Ctx, Cursor, Search, action_result, fragment
from app.web.views.groups import address_of, more_workspaces

TRIGGER_FRAGMENTS = sorted(
    f"dialog/triggers/{file.name}" for file in TEMPLATES.glob("dialog/triggers/*.html")
)
ON_A_SCHEDULE = "trigger=" + ",".join(
    kind for kind, model in TRIGGER_TYPES.items() if issubclass(model, Schedule | Once)
)

router = APIRouter(prefix="/automations")


async def _body(request: Request) -> bytes:
    return await request.body()


@router.get("/new")
def new(request: Request, ctx: Ctx, template: str = "", duplicate: Cursor = None) -> Response:
    draft = with_best_sandbox(ctx, BLANK)
    if template:
        draft = templates.find(ctx, template).draft(ctx)
    elif duplicate:
        draft = editing.duplicate_draft(ctx, duplicate)
    values = _dialog(ctx, draft, as_saved=bool(duplicate)) | {"starts_at_folder": bool(template)}
    if duplicate:
        values["other_members"] = groups.others_of(ctx, editing.find(ctx, duplicate))
    return page(request, "dialog/page.html", **values)


@router.post("/import")
def review_import(
    request: Request, ctx: Ctx, name: Search, data: Annotated[bytes, Depends(_body)]
) -> Response:
    """Opens the dialog filled in from a blueprint file. Nothing is saved."""
    blueprint = sharing.read_file(data, file_name=name)
    draft = with_best_sandbox(ctx, draft_from(blueprint))
    values = _dialog(ctx, draft) | {"imported": name, "warnings": blueprint.warnings}
    return fragment(request, "dialog/dialog.html", **values)


@router.get("/{automation_id:int}/edit")
def edit(request: Request, ctx: Ctx, automation_id: int, strict: bool = False) -> Response:
    automation = editing.find(ctx, automation_id)
    proposed = stricter(ctx, automation.definition) if strict else None
    values = _dialog(ctx, proposed or automation.definition, automation, as_saved=True)
    return page(request, "dialog/page.html", **values, proposes_strict=proposed is not None)


@router.post("")
def create(ctx: Ctx, form: SubmittedForm) -> Response:
    automation = groups.create_like(ctx, Definition.read(fields_of(ctx, form)), more_workspaces(form))
    return action_result(go=address_of(automation))


@router.post("/{automation_id:int}")
def save(ctx: Ctx, automation_id: int, form: SubmittedForm) -> Response:
    if not (revision := form.text("revision")[:9]).isdecimal():
        raise Invalid("The form has lost its revision. Open the automation again.")
    fields, more = form.fields(ctx.clock.zone()), more_workspaces(form)
    saved = groups.edit_through(ctx, automation_id, fields, more, revision=int(revision), by=Actor.DASHBOARD)
    return action_result(go=address_of(saved))


def _others_by_name(ctx: Context, automation: Automation | None) -> list[tuple[int, str]]:
    with ctx.db.read() as tx:
        return [each for each in automations.names(tx).items() if not automation or each[0] != automation.id]


def _dialog(
    ctx: Context, draft: Definition, automation: Automation | None = None, *, as_saved: bool = False
) -> dict[str, Any]:
    hints = hints_for(
        ctx,
        host=draft.host,
        workspace=draft.workspace,
        agent=draft.agent,
        permission=draft.permission,
        sandbox=draft.sandbox,
        trigger=dict(draft.trigger),
        in_cloud=draft.cloud is not None,
    )
    hints.agent = draft.agent or preselected_agent(hints.agents)
    copies = plugin_copies.states(ctx, automation.id) if automation else []
    offered = {plugin.source.location: plugin.contents.name for plugin in plugins.enabled(ctx)}
    return {
        "draft": draft,
        "automation": automation,
        "other_members": groups.others_of(ctx, automation),
        "target": "chat" if as_saved and not draft.workspace else "folder",
        "commands_to_fill": () if as_saved else commands_to_fill(draft),
        "suggests_auto": not as_saved and draft.permission is Permission.READ_ONLY,
        "starts_at_folder": False,
        "end": EndFields.of(draft.ends_at, ctx.clock.zone()),
        "variables": variables_as_text(draft.env),
        "hints": hints,
        "when": condition_for,
        "on_a_schedule": ON_A_SCHEDULE,
        "trigger_types": TRIGGER_TYPES,
        "trigger_fragments": TRIGGER_FRAGMENTS,
        "days": DAY_NAMES,
        "chain_conditions": CHAIN_CONDITIONS,
        "to_follow": _others_by_name(ctx, automation),
        "events": EVENTS,
        "event_groups": EVENT_GROUPS,
        "polled_events": {event: EVENTS[event] for event in POLLABLE},
        "offers_cloud": automation is None and not preferences.read(ctx).cloud_hidden,
        "plugins": {copy.location: copy.name for copy in copies} | offered,
        "outdated": {copy.location for copy in copies if copy.outdated},
        "imported": None,
        "warnings": (),
    }
