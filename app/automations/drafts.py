"""Builds the unsaved automations that the dialog starts from: blank, or from a blueprint."""

from collections.abc import Iterable, Mapping
from typing import Any

from app.agents.catalog import AgentInfo
from app.context import Context
from app.core.applicability import applying_only
from app.core.blueprints import Blueprint
from app.core.definition import SCRIPT_AGENT, Definition, Isolation
from app.core.github.cloud import CLOUD_AGENT
from app.core.permissions.actions import Permission, SandboxKind
from app.core.problems import Invalid, Problem
from app.core.projects.commands import DetectedCommands
from app.core.triggers import Daily
from app.hosts import inventory

COMMAND_FIELDS = ("setup_command", "check_command")
BLANK = Definition.model_construct(
    prompt="", enabled=True, trigger=Daily(), follow_upstream=True, resume=True
)
# Script would execute a prompt's backticks, and the cloud agent is billed and answers to no permission.
NEVER_PRESELECTED = (SCRIPT_AGENT, CLOUD_AGENT)


def draft_from(blueprint: Blueprint) -> Definition:
    return BLANK.changed(
        name=blueprint.name, prompt=blueprint.prompt, trigger=blueprint.trigger, enabled=False
    )


def with_best_sandbox(ctx: Context, draft: Definition) -> Definition:
    """A new automation is strict wherever its host can enforce that."""
    if not inventory.sandbox(ctx, draft.host).can_be_strict:
        return draft
    return draft.model_copy(update={"sandbox": SandboxKind.STRICT})


def stricter(ctx: Context, saved: Definition) -> Definition | None:
    """The automation in the strict sandbox. None if it is there already, or cannot be."""
    if saved.is_strict or saved.cloud or saved.agent == CLOUD_AGENT:
        return None
    try:
        if not inventory.sandbox(ctx, saved.host).can_be_strict:
            return None
    except Problem:
        # Its host has been removed.
        return None
    if saved.permission is not Permission.FULL:
        return saved.changed(sandbox=SandboxKind.STRICT)
    isolation = Isolation.WORKTREE if saved.workspace and not saved.in_worktree else saved.isolation
    return saved.changed(
        permission=Permission.AUTO, isolation=isolation, workspace_hooks=saved.loads_workspace_hooks
    )


def preselected_agent(agents: Iterable[AgentInfo]) -> str | None:
    return next((each.id for each in agents if each.ready and each.id not in NEVER_PRESELECTED), None)


def with_dialog_defaults(ctx: Context, draft: Definition, given: Mapping[str, Any]) -> Definition:
    """Applies the given fields to the draft, and fills in the agent and commands as the dialog would."""
    chosen = draft.changed(**given)
    if chosen.agent is None and not chosen.cloud:
        chosen = chosen.changed(agent=preselected_agent(inventory.agents(ctx, chosen.host)))
    if draft.in_worktree and not chosen.workspace:
        raise Invalid("This template works on a git repository. Give its folder.", field="workspace")
    commands = {}
    if chosen.workspace and chosen.in_worktree:
        found = inventory.detect_commands(ctx, chosen.host, chosen.workspace, chosen.base_branch)
        commands = {name: commands_as_fields(found)[name] for name in commands_to_fill(chosen)}
    return Definition.read(applying_only({**dict(chosen), **commands, **given}) | dict(given))


def commands_to_fill(draft: Definition) -> tuple[str, ...]:
    """An audit keeps no change to check, and a failing test must not turn its report red."""
    return COMMAND_FIELDS if draft.keep_changes else ("setup_command",)


def commands_as_fields(commands: DetectedCommands) -> dict[str, str | None]:
    return dict(zip(COMMAND_FIELDS, (commands.setup, commands.check), strict=True))
