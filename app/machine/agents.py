"""Lists this machine's agents, and starts one briefly to read its models or to test it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from app.agents import catalog
from app.agents.catalog import AgentInfo
from app.agents.model_check import check_model
from app.agents.runner import Choices, Launch
from app.context import Context
from app.core.github.cloud import CLOUD_AGENT
from app.core.permissions.actions import Permission
from app.core.problems import Unavailable
from app.core.runs.statuses import RunFailed
from app.core.text.secrets import Mask
from app.machine import cloud_agent
from app.machine.sandbox_trial import trial_sandbox
from app.system.process.tree import ProcessTree
from app.system.sandbox import toolchains
from app.system.sandbox.availability import sandbox_status

CHOICES_KEPT_SECONDS = 600


def available(ctx: Context) -> list[AgentInfo]:
    return [*catalog.list_agents(ctx.settings), cloud_agent.describe(ctx)]


def choices(ctx: Context, agent: str, permission: Permission) -> Choices:
    """Returns an agent's models and modes. Asking starts it, so the answer is kept for a while."""
    if agent == CLOUD_AGENT:
        return Choices()
    return _ask_choices(ctx, agent, permission, period=ctx.clock.awake() // CHOICES_KEPT_SECONDS)


@lru_cache(maxsize=32)
def _ask_choices(ctx: Context, agent: str, permission: Permission, *, period: float) -> Choices:
    with _trial_launch(ctx, permission) as launch:
        return catalog.ask_choices(agent, ctx.settings, launch)


def try_start(ctx: Context, agent: str, *, sandboxed: bool) -> None:
    """Opens a session and sends no prompt. Raises if that fails."""
    with _trial_launch(ctx, sandboxed=sandboxed) as launch:
        catalog.ask_choices(agent, ctx.settings, launch)


def try_built_in_model(ctx: Context) -> str:
    """Takes one real turn, in which the built-in agent's model must call a tool, and returns its answer."""
    with _trial_launch(ctx) as launch:
        return check_model(ctx.settings, launch)


@contextmanager
def _trial_launch(
    ctx: Context, permission: Permission = Permission.READ_ONLY, *, sandboxed: bool = True
) -> Iterator[Launch]:
    # The agent gets no task and an empty folder, so it can be asked on a machine with no sandbox too.
    sandboxed = sandboxed and permission is not Permission.FULL and sandbox_status().enforced
    with trial_sandbox(hidden=(ctx.folder.root,)) as (folder, sandbox):
        (state := folder.with_name("state")).mkdir()
        secrets = set(ctx.settings.secret_values())
        try:
            yield Launch(
                folder,
                folder,
                state,
                ProcessTree(),
                environment=toolchains.inherited_environment(sandboxed=sandboxed),
                sandbox=sandbox if sandboxed else None,
                permission=permission,
                mask=secrets.update,
            )
        except RunFailed as failure:
            raise Unavailable(Mask(secrets).apply(str(failure))) from None
