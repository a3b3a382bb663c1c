"""Checks a draft against its host and fills in its defaults, before it is saved."""

from functools import cache, partial

from app.automations import plugin_copies
from app.automations.triggers.github import with_repository
from app.context import Context
from app.core.applicability import require_consistent
from app.core.definition import Definition
from app.core.github.cloud import CLOUD_AGENT
from app.core.github.trigger import GitHubTrigger
from app.core.problems import Invalid
from app.core.slots import has_ended
from app.core.triggers import CronSchedule
from app.hosts import inventory


class Lookups:
    """Remembers what hosts and disks answered, so that saving many automations asks each question once."""

    def __init__(self, ctx: Context, *, copy_of: int | None = None) -> None:
        self.agents = cache(partial(inventory.agents, ctx))
        self.folder = cache(partial(inventory.describe_folder, ctx))
        self.sandbox = cache(partial(inventory.sandbox, ctx))
        self.commands = cache(partial(inventory.detect_commands, ctx))
        self.plugins = cache(partial(plugin_copies.pack_plugins, ctx, copy_of=copy_of))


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
    require_consistent(draft)
    if draft.cloud:
        return draft.changed(name=draft.name_or_default())
    if draft.enabled and has_ended(draft, now=ctx.clock.now()):
        raise Invalid("The end date has passed. Remove it, or choose a later one.", field="ends_at")

    trigger, lookups = draft.trigger, lookups or Lookups(ctx)
    if isinstance(trigger, CronSchedule) and trigger.zone is None:
        trigger = trigger.model_copy(update={"zone": ctx.clock.zone().key})
    elif isinstance(trigger, GitHubTrigger):
        trigger.require_pollable()
    filled: dict[str, object] = {"name": draft.name_or_default(), "trigger": trigger}
    if changed("host", "agent", "workspace"):
        _require_agent(lookups, draft)
    if draft.workspace and changed("host", "workspace", "isolation", "base_branch", "only_if_new_commits"):
        filled |= _validated_workspace(lookups, draft, draft.workspace)
    definition = with_repository(ctx, draft.changed(**filled))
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
