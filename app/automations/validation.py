"""Checks a draft against its host and fills in its defaults, before it is saved."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache, partial

from app.automations import plugin_copies, plugins
from app.automations.triggers.github import with_repository
from app.context import Context
from app.core.applicability import require_consistent
from app.core.definition import COMMAND_FIELDS, LOCAL_HOST, Definition
from app.core.github.cloud import CLOUD_AGENT
from app.core.github.trigger import GitHubTrigger
from app.core.groups import DETECTED, with_trigger
from app.core.problems import Invalid
from app.core.projects.commands import DetectedCommands
from app.core.slots import has_ended
from app.core.triggers import CronSchedule
from app.hosts import inventory
from app.system import secret_store


class Lookups:
    """Remembers what hosts and disks answered, so that saving many automations asks each question once."""

    def __init__(self, ctx: Context) -> None:
        self.agents = cache(partial(inventory.agents, ctx))
        self.folder = cache(partial(inventory.describe_folder, ctx))
        self.commands = cache(partial(inventory.detect_commands, ctx))
        self.plugin = cache(partial(plugin_copies.copy_of, ctx))

    def with_detected(self, draft: Definition, *, branch: str | None = None) -> Definition:
        """Fills in each command that asks for it, from the base branch or without one from `branch`."""
        if not (wanted := [name for name in COMMAND_FIELDS if getattr(draft, name) == DETECTED]):
            return draft
        found = DetectedCommands()
        if draft.workspace:
            found = self.commands(draft.host, draft.workspace, draft.base_branch or branch)
        return draft.changed(**{name: commands_as_fields(found)[name] for name in wanted})


def commands_as_fields(commands: DetectedCommands) -> dict[str, str | None]:
    return {"setup_command": commands.setup, "check_command": commands.check, "lint_command": commands.lint}


def completed(ctx: Context, draft: Definition) -> Definition:
    """Fills in what does not depend on the workspace: the name, a schedule's zone and plugins' addresses."""
    if isinstance(draft.trigger, CronSchedule) and draft.trigger.zone is None:
        draft = with_trigger(draft, zone=ctx.clock.zone().key)
    return draft.changed(name=draft.name_or_default(), plugins=plugins.locations_of(ctx, draft.plugins))


def missing_secret(ctx: Context, host: str, secrets: Sequence[str]) -> str | None:
    """Warns of a secret that has no value. It is no refusal, as the value may be stored afterwards."""
    # A worker has secrets of its own.
    if not secrets or host != LOCAL_HOST:
        return None
    stored = secret_store.names(ctx.folder)
    if not (missing := next((name for name in secrets if name not in stored), None)):
        return None
    nearest = get_close_matches(missing.upper(), stored)
    fix = f"Write {nearest[0]} if you meant that, or add" if nearest else "Add"
    return f"There is no secret {missing}, so runs will fail. {fix} it in Settings."


def validated(
    ctx: Context, draft: Definition, *, before: Definition | None, lookups: Lookups | None = None
) -> Definition:
    """Returns the definition to save, or raises Invalid.

    It checks the agent and the workspace only if they changed, so that an automation whose folder has gone
    can still be disabled.
    """

    def changed(*fields: str) -> bool:
        return before is None or any(getattr(draft, field) != getattr(before, field) for field in fields)

    if before and _cloud_repository(draft) != _cloud_repository(before):
        raise Invalid(
            "An automation cannot move to, from or between repositories in the cloud. Duplicate it instead.",
            field="cloud.repository",
        )
    lookups = lookups or Lookups(ctx)
    draft = lookups.with_detected(draft)
    require_consistent(draft)
    if draft.cloud:
        return draft.changed(name=draft.name_or_default())
    if draft.enabled and has_ended(draft, now=ctx.clock.now()):
        raise Invalid("The end date has passed. Remove it, or choose a later one.", field="ends_at")

    if isinstance(draft.trigger, GitHubTrigger):
        draft.trigger.require_pollable()
    if changed("host", "agent", "workspace"):
        _require_agent(lookups, draft)
    if draft.workspace and changed("host", "workspace", "isolation", "base_branch", "only_if_new_commits"):
        draft = draft.changed(**_validated_workspace(lookups, draft, draft.workspace))
    definition = with_repository(ctx, completed(ctx, draft))
    if definition.agent == CLOUD_AGENT and changed("host", "agent", "workspace", "trigger"):
        inventory.github_repository(ctx, definition.host, definition)
    return definition


def _cloud_repository(definition: Definition) -> str | None:
    return definition.cloud.repository.lower() if definition.cloud else None


def _require_agent(lookups: Lookups, draft: Definition) -> None:
    """Refuses an unknown agent. One that is not installed yet is accepted: its runs say how to install it."""
    known = {agent.id: agent for agent in lookups.agents(draft.host)}
    if draft.agent not in known:
        raise Invalid(f"There is no agent {draft.agent!r}. Choose one of {', '.join(known)}.", field="agent")
    if known[draft.agent].needs_workspace and not draft.workspace:
        raise Invalid(f"{known[draft.agent].name} needs a workspace. Choose a folder.", field="workspace")


def _validated_workspace(lookups: Lookups, draft: Definition, typed: str) -> dict[str, object]:
    folder = lookups.folder(draft.host, typed)
    if not folder.is_repository and (draft.in_worktree or draft.only_if_new_commits):
        field = "isolation" if draft.in_worktree else "only_if_new_commits"
        raise Invalid(
            f"{folder.path} is not a git repository. Choose one, or turn this option off.", field=field
        )
    if not draft.in_worktree:
        return {"workspace": folder.path}
    branch = draft.base_branch or folder.branch
    if branch not in folder.branches:
        cause = f"has no branch {branch!r} with a commit" if branch else "has no branch checked out"
        raise Invalid(f"{folder.path} {cause}. Choose the base branch for the worktree.", field="base_branch")
    return {"workspace": folder.path, "base_branch": branch}
