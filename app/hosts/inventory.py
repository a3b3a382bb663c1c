"""Looks up a host's agents, sandbox and folders, asking its worker if it is not this machine."""

from app.agents.catalog import AgentInfo
from app.agents.launch import Choices
from app.context import Context
from app.core.definition import LOCAL_HOST, Definition
from app.core.permissions.actions import Permission
from app.core.projects.commands import DetectedCommands
from app.hosts.remote_calls import remote_call
from app.machine import agents as local_agents
from app.machine import folders, remotes
from app.machine.folders import Folder
from app.store import workers
from app.system.sandbox.availability import SandboxStatus, sandbox_status
from app.workspaces import folders as paths


def agents(ctx: Context, host: str) -> list[AgentInfo]:
    """Returns a host's agents. For another host it uses the last report, so that host may be offline."""
    if host == LOCAL_HOST:
        return local_agents.available(ctx)
    with ctx.db.read() as tx:
        return [AgentInfo(**agent) for agent in workers.for_host(tx, host).agents]


def sandbox(ctx: Context, host: str) -> SandboxStatus:
    if host == LOCAL_HOST:
        return sandbox_status()
    with ctx.db.read() as tx:
        return workers.for_host(tx, host).sandbox


@remote_call
def complete_path(ctx: Context, prefix: str) -> list[str]:
    return paths.complete_path(prefix)


@remote_call
def describe_folder(ctx: Context, typed: str) -> Folder:
    return folders.describe(ctx, typed)


@remote_call
def detect_commands(ctx: Context, typed: str, branch: str | None) -> DetectedCommands:
    return folders.detect_commands(ctx, typed, branch)


@remote_call
def choices(ctx: Context, agent: str, permission: Permission) -> Choices:
    return local_agents.choices(ctx, agent, permission)


@remote_call
def github_repository(ctx: Context, definition: Definition) -> str:
    return remotes.repository_for(ctx, definition)
