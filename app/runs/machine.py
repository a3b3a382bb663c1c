"""What a host has: its agents, its sandbox and its folders."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Timer

from app.agents import catalog
from app.agents.catalog import AgentInfo, Choices
from app.agents.runner import Launch
from app.context import Context
from app.core.actions import Action, Permission
from app.core.cloud import CLOUD_AGENT
from app.core.definition import LOCAL_HOST
from app.core.problems import Invalid, Unavailable
from app.core.secrets import Mask
from app.core.session import Report
from app.core.statuses import RunFailed
from app.runs import cloud_agent
from app.runs.errands import errand
from app.store import workers
from app.system.processes import ProcessTree
from app.system.sandbox import SandboxStatus, sandbox_status
from app.system.settings import without_settings
from app.workspaces import folders, repository

CHOICES_KEPT_SECONDS = 600
MODEL_TEST_SECONDS = 45


@dataclass(frozen=True)
class Folder:
    path: str
    is_repository: bool
    branch: str | None
    branches: list[str]


def agents(ctx: Context, host: str) -> list[AgentInfo]:
    """Another host's are as it last reported them, so they are known also while it is offline."""
    if host == LOCAL_HOST:
        return [*catalog.list_agents(ctx.settings), cloud_agent.describe(ctx)]
    with ctx.db.read() as tx:
        return [AgentInfo(**agent) for agent in workers.speaker_for(tx, host).agents]


def sandbox(ctx: Context, host: str) -> SandboxStatus:
    if host == LOCAL_HOST:
        return sandbox_status()
    with ctx.db.read() as tx:
        return workers.speaker_for(tx, host).sandbox


@errand
def complete_path(ctx: Context, prefix: str) -> list[str]:
    return folders.complete_path(prefix)


@errand
def look_at_folder(ctx: Context, typed: str) -> Folder:
    path = Path(os.path.normpath(os.path.expanduser(typed)))  # noqa: PTH111 (Path's raises on an unknown ~user)
    if not path.is_absolute():
        raise Invalid(f"{typed!r} is not a full path. Start it with / or ~.", field="workspace")
    if not os.path.isdir(path):  # noqa: PTH112 (Path's raises on a name that is too long)
        raise Invalid(f"There is no folder at {path}. Choose one that exists.", field="workspace")
    if path.resolve().is_relative_to(ctx.folder.root):
        raise Invalid("That is inside Dawnrun's own data folder. Choose another.", field="workspace")
    if not repository.is_repository(path):
        return Folder(str(path), False, None, [])
    return Folder(str(path), True, repository.current_branch(path), repository.branches(path))


@errand
def choices(ctx: Context, agent: str, permission: Permission) -> Choices:
    """The models and modes that an agent reports. Asking starts it, so the answer is kept for a while."""
    if agent == CLOUD_AGENT:
        return Choices()
    return _ask_choices(ctx, agent, permission, period=ctx.clock.awake() // CHOICES_KEPT_SECONDS)


@lru_cache(maxsize=32)
def _ask_choices(ctx: Context, agent: str, permission: Permission, *, period: float) -> Choices:
    with _trial_launch(ctx, permission) as launch:
        return catalog.ask_choices(agent, ctx.settings, launch)


def try_built_in_model(ctx: Context) -> str:
    """One real turn with the built-in agent. Returns what the model said."""
    bystander = _Bystander()
    limit = Timer(MODEL_TEST_SECONDS, bystander.halt.set)
    limit.start()
    try:
        with (
            _trial_launch(ctx) as launch,
            catalog.runner_for("builtin", ctx.settings).open(launch, bystander) as agent,
        ):
            answer = agent.send("This is a connection test. Reply with one short sentence, and use no tools.")
    finally:
        limit.cancel()
    if not answer.strip():
        raise Unavailable(
            f"The model gave no answer in {MODEL_TEST_SECONDS} seconds. Check its name and address."
        )
    return answer


class _Bystander:
    def __init__(self) -> None:
        self.halt = Event()

    def record(self, report: Report) -> None:
        pass

    def permit(self, action: Action) -> bool:
        return False


@contextmanager
def _trial_launch(ctx: Context, permission: Permission = Permission.READ_ONLY) -> Iterator[Launch]:
    with TemporaryDirectory(prefix="dawnrun-trial-", ignore_cleanup_errors=True) as name:
        folder, environment = Path(name), without_settings(os.environ)
        try:
            yield Launch(
                folder, folder, folder, ProcessTree(), environment=environment, permission=permission
            )
        except RunFailed as failure:
            raise Unavailable(Mask(ctx.settings.secret_values()).apply(str(failure))) from None
