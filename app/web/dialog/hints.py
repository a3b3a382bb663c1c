"""Renders the dialog's hints, choices, detected commands and trials as the user types.

No text field is ever redrawn.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from fastapi import APIRouter, Request, Response

from app.agents.catalog import AgentInfo
from app.agents.launch import Choices
from app.api.parameters import Ctx, Search
from app.automations import forecast, trials
from app.automations.forecast import Explanation
from app.automations.validation import commands_as_fields, missing_secret
from app.context import Context
from app.core.definition import LOCAL_HOST, Definition
from app.core.permissions.actions import Permission, SandboxKind
from app.core.problems import Problem
from app.core.projects.commands import DetectedCommands
from app.core.triggers import Schedule
from app.github.trigger_map import to_trigger_map
from app.hosts import inventory
from app.machine.folders import Folder
from app.store import automations, runs, sessions
from app.web.dialog.form import DialogForm, SubmittedForm, in_the_forms_units
from app.web.rendering import fragment

RECENT_FOLDERS = 8

router = APIRouter(prefix="/dialog")


@dataclass
class Hints:
    """What the user has chosen so far, and after `look_up` what follows from it."""

    host: str
    workspace: str | None
    agent: str | None
    permission: str
    sandbox: str
    trigger: Mapping[str, Any]
    ends_at: datetime | None
    in_cloud: bool
    agents: Sequence[AgentInfo] = ()
    # Why the host cannot start the sandbox.
    sandbox_problem: str | None = None
    folder: Folder | None = None
    explanation: Explanation | None = None
    trigger_problem: str | None = None
    host_problem: str | None = None
    # Where the trigger is a repository's events.
    poll_seconds: float | None = None

    @property
    def chosen(self) -> AgentInfo | None:
        return next((agent for agent in self.agents if agent.id == self.agent), None)

    @property
    def sandboxed(self) -> bool:
        is_strict = self.sandbox == SandboxKind.STRICT and self.permission != Permission.FULL
        return is_strict or self.permission == Permission.AUTO

    def look_up(self, ctx: Context) -> Self:
        try:
            self.agents = [
                each
                for each in inventory.agents(ctx, self.host)
                if (self.workspace or not each.needs_workspace) and (each.ready or each.id == self.agent)
            ]
            self.sandbox_problem = inventory.sandbox(ctx, self.host).fix
        except Problem as problem:
            self.host_problem = str(problem)
        if self.workspace and not self.host_problem:
            # Half-typed paths are normal here. Saving says what is wrong with one.
            with suppress(Problem):
                self.folder = inventory.describe_folder(ctx, self.host, self.workspace)
        try:
            self._explain_trigger(ctx)
        except Problem as problem:
            self.trigger_problem = str(problem)
        return self

    def _explain_trigger(self, ctx: Context) -> None:
        # Events are ticked one by one, so what is still missing there is left for saving to say.
        if self.trigger["kind"] == "github":
            self.poll_seconds = ctx.settings.github_poll_seconds
        if self.trigger["kind"] in ("github", "once", "after"):
            return
        if isinstance(
            schedule := Definition.read({"prompt": "-", "trigger": self.trigger}).trigger, Schedule
        ):
            if self.in_cloud:
                to_trigger_map(
                    schedule, repository="", local_now=ctx.clock.now().astimezone(ctx.clock.zone())
                )
            self.explanation = forecast.explain(ctx, schedule, None if self.in_cloud else self.ends_at)


@router.post("/hints")
def refresh_hints(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    ends_at = None
    # Saving says what is wrong with a half-typed date.
    with suppress(Problem):
        ends_at = form.end(ctx.clock.zone())
    hints = Hints(
        host=form.host,
        workspace=form.workspace,
        agent=form.optional("agent"),
        permission=form.text("permission"),
        sandbox=form.text("sandbox"),
        trigger=form.trigger(ctx.clock.zone()),
        ends_at=ends_at,
        in_cloud=form.is_ticked("cloud"),
    ).look_up(ctx)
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


def fields_of(ctx: Context, form: DialogForm) -> dict[str, Any]:
    """Returns the form's fields, detecting again any command that the user has not edited.

    The user may submit the form before the detected commands have arrived in it.
    """
    names = form.unedited_command_fields()
    found = commands_as_fields(_detect(ctx, form) or DetectedCommands()) if names else {}
    return form.fields(ctx.clock.zone(), **{name: found[name] for name in names})


@router.post("/commands")
def show_detected(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    return fragment(request, "dialog/detected_update.html", found=_detect(ctx, form))


@router.post("/trials")
def start_trial(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    with in_the_forms_units():
        trial = trials.start(ctx, fields_of(ctx, form))
    return show_trial(request, ctx, trial.id)


@router.get("/trials/{run_id:int}")
def show_trial(request: Request, ctx: Ctx, run_id: int) -> Response:
    with ctx.db.read() as tx:
        run, window = runs.get(tx, run_id), sessions.window(tx, run_id)
    return fragment(request, "dialog/trial_update.html", run=run, run_id=run_id, window=window)


def _detect(ctx: Context, form: DialogForm) -> DetectedCommands | None:
    may_edit = form.text("permission") != Permission.READ_ONLY
    if form.workspace and may_edit and form.text("isolation") in ("worktree", "branch"):
        # Half-typed paths are normal here. Saving says what is wrong with one.
        with suppress(Problem):
            return inventory.detect_commands(ctx, form.host, form.workspace, form.optional("base_branch"))
    return None
