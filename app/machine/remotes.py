"""Finds the repository on GitHub that an automation works in."""

from pathlib import Path

from app.context import Context
from app.core.definition import Definition
from app.core.github.remote import repository_at
from app.core.github.trigger import GitHubTrigger
from app.core.problems import Invalid
from app.system.user_programs import ssh_host_name
from app.workspaces.base import upstream_of
from app.workspaces.repository import Repository, is_repository


def repository_for(ctx: Context, definition: Definition, *, pushing: bool = False) -> str:
    """Returns the trigger's repository, or else that of the workspace's remote.

    For a push, the remote comes first.
    """
    watched = definition.trigger.repository if isinstance(definition.trigger, GitHubTrigger) else None
    if watched and not pushing:
        return watched
    if found := (definition.workspace and _of_workspace(ctx, definition.workspace)) or watched:
        return found
    raise Invalid(
        "This needs a repository on GitHub. Choose a workspace whose remote is there, or a repository event.",
        field="workspace",
    )


def base_branch_for(definition: Definition) -> str | None:
    """Returns the base branch as GitHub names it: `main` for `origin/main`."""
    branch, workspace = definition.base_branch, definition.workspace
    if not (branch and workspace and is_repository(Path(workspace))):
        return branch
    upstream = upstream_of(Repository.at(Path(workspace)), branch)
    return upstream.branch if upstream else branch


def _of_workspace(ctx: Context, workspace: str) -> str | None:
    if not is_repository(Path(workspace)):
        return None
    repository = Repository.at(Path(workspace))
    remote = repository.remote_for("HEAD")
    url = remote and repository.git.ask("config", "--get", f"remote.{remote}.url")
    if not url:
        return None
    return repository_at(url, api_url=ctx.settings.github_url, resolve_ssh_alias=ssh_host_name)
