"""Renders the dialog's hints and choices as the user types. No text field is ever redrawn."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request, Response

from app.agents.catalog import AgentInfo
from app.agents.launch import Choices
from app.api.parameters import Ctx, Search
from app.automations import forecast
from app.automations.forecast import Explanation
from app.automations.validation import missing_secret
from app.context import Context
from app.core.definition import LOCAL_HOST, Definition
from app.core.permissions.actions import Permission, SandboxKind
from app.core.problems import Problem
from app.core.triggers import Schedule
from app.github.trigger_map import to_trigger_map
from app.hosts import inventory
from app.machine.folders import Folder
from app.store import automations
from app.web.dialog.form import SubmittedForm
from app.web.rendering import fragment

RECENT_FOLDERS = 8

router = APIRouter(prefix="/dialog")


@dataclass
class Hints:
    agent: str | None
    permission: str
    agents: list[AgentInfo]
    trigger_kind: str
    # Whether the choices ask for the sandbox, and why the host cannot start it.
    sandboxed: bool = False
    sandbox_problem: str | None = None
    folder: Folder | None = None
    explanation: Explanation | None = None
    trigger_problem: str | None = None
    host_problem: str | None = None
    in_cloud: bool = False
    # Where the trigger is a repository's events.
    poll_seconds: float | None = None

    @property
    def chosen(self) -> AgentInfo | None:
        return next((agent for agent in self.agents if agent.id == self.agent), None)


def hints_for(
    ctx: Context,
    *,
    host: str,
    workspace: str | None,
    agent: str | None,
    permission: str,
    sandbox: str,
    trigger: Mapping[str, Any],
    ends_at: datetime | None,
    in_cloud: bool,
) -> Hints:
    hints = Hints(agent, permission, agents=[], trigger_kind=trigger["kind"], in_cloud=in_cloud)
    hints.sandboxed = permission == Permission.AUTO or (
        sandbox == SandboxKind.STRICT and permission != Permission.FULL
    )
    try:
        suitable = (each for each in inventory.agents(ctx, host) if workspace or not each.needs_workspace)
        hints.agents = [each for each in suitable if each.ready or each.id == agent]
        hints.sandbox_problem = inventory.sandbox(ctx, host).fix
    except Problem as problem:
        hints.host_problem = str(problem)
    if workspace and not hints.host_problem:
        # Half-typed paths are normal here. Saving says what is wrong with one.
        with suppress(Problem):
            hints.folder = inventory.describe_folder(ctx, host, workspace)
    try:
        _explain(ctx, hints, trigger, ends_at)
    except Problem as problem:
        hints.trigger_problem = str(problem)
    return hints


def _explain(ctx: Context, hints: Hints, trigger: Mapping[str, Any], ends_at: datetime | None) -> None:
    # Events are ticked one by one, so what is still missing there is left for saving to say.
    if trigger["kind"] == "github":
        hints.poll_seconds = ctx.settings.github_poll_seconds
    elif trigger["kind"] in ("once", "after"):
        return
    elif isinstance(schedule := Definition.read({"prompt": "-", "trigger": trigger}).trigger, Schedule):
        if hints.in_cloud:
            to_trigger_map(schedule, repository="", local_now=ctx.clock.now().astimezone(ctx.clock.zone()))
        hints.explanation = forecast.explain(ctx, schedule, None if hints.in_cloud else ends_at)


@router.post("/hints")
def refresh_hints(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    ends_at = None
    # Saving says what is wrong with a half-typed date.
    with suppress(Problem):
        ends_at = form.end(ctx.clock.zone())
    hints = hints_for(
        ctx,
        host=form.host,
        workspace=form.workspace,
        agent=form.optional("agent"),
        permission=form.text("permission"),
        sandbox=form.text("sandbox"),
        trigger=form.trigger(ctx.clock.zone()),
        ends_at=ends_at,
        in_cloud=form.is_ticked("cloud"),
    )
    return fragment(request, "dialog/hints_update.html", hints=hints)


@router.post("/choices")
def refresh_choices(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    """Renders the agent's models and modes. This is a separate request, since it takes seconds."""
    choices, problem = Choices(), None
    permission = next(
        (level for level in Permission if level == form.text("permission")), Permission.READ_ONLY
    )
    try:
        if (agent := form.optional("agent")) and not form.is_ticked("cloud"):
            choices = inventory.choices(ctx, form.host, agent, permission)
    except Problem as unanswered:
        problem = str(unanswered)
    return fragment(
        request, "dialog/choices_update.html", choices=choices, problem=problem, mode=form.optional("mode")
    )


@router.post("/secrets")
def check_secrets(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    return fragment(
        request, "dialog/secrets_update.html", warning=missing_secret(ctx, form.host, form.secrets)
    )


@router.get("/folders")
def complete_folder(
    request: Request, ctx: Ctx, workspace: Search = "", host: Search = LOCAL_HOST
) -> Response:
    with ctx.db.read() as tx:
        folders = automations.recent_workspaces(tx, limit=RECENT_FOLDERS)
    with suppress(Problem):
        folders += inventory.complete_path(ctx, host, workspace)
    return fragment(request, "dialog/_folders.html", folders=list(dict.fromkeys(folders)))


@router.get("/repositories")
def offer_repositories(request: Request, ctx: Ctx) -> Response:
    """Renders the user's repositories, after the dialog has opened, so that it never waits for GitHub."""
    from app.cloud import connection

    try:
        repositories, problem = connection.my_repositories(ctx), None
    except Problem as unanswered:
        repositories, problem = [], str(unanswered)
    return fragment(request, "github/repositories.html", repositories=repositories, problem=problem)


@router.post("/catalog")
def offer_catalog(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    """Renders the models, tools and events that GitHub offers for the chosen repository."""
    from app.cloud import connection

    catalog, problem = None, None
    try:
        if form.optional("cloud.repository") and (
            target := Definition.read({"prompt": "-", "cloud": form.cloud()}).cloud
        ):
            catalog = connection.catalog_of(ctx, target.repository)
    except Problem as unanswered:
        problem = str(unanswered)
    chosen = form.get_all("cloud.tools")
    return fragment(request, "github/catalog.html", catalog=catalog, problem=problem, chosen=chosen)
