"""Lists and installs this machine's agents, and starts one briefly to read its models or to test it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from threading import Event, Thread
from typing import Literal

from app.agents import catalog
from app.agents.acp.conversation import converse
from app.agents.acp.failures import USE_A_TOOL_MODEL
from app.agents.catalog import AgentInfo
from app.agents.installing import tested_package
from app.agents.launch import Choices, Launch
from app.context import Context
from app.core.definition import WITHOUT_A_MODEL
from app.core.github.cloud import CLOUD_AGENT
from app.core.permissions.actions import Action, ActionKind, Permission
from app.core.problems import Problem, Unavailable
from app.core.runs.session import Report, ToolCall
from app.core.runs.statuses import Reason, RunFailed
from app.core.text.formatting import shorten
from app.core.text.secrets import Mask
from app.machine.sandbox_trial import trial_sandbox
from app.store import signals
from app.system.cancellation import set_after
from app.system.process.tree import ProcessTree
from app.system.sandbox import toolchains
from app.system.sandbox.availability import sandbox_status
from app.system.settings import Settings

CHOICES_KEPT_SECONDS = 600

Stage = Literal["installing", "done", "failed"]

_installs: dict[tuple[Context, str], tuple[Stage, str]] = {}

SIGN_IN_KEPT_SECONDS = 60
CHOICES_SECONDS = 30
# A model on this machine may have to be loaded first.
CHECK_SECONDS = 180
FILE_NAME = "greeting.txt"
GREETING = "Good morning from Dawnrun."
PROMPT = f"Call the read_file tool with the path {FILE_NAME}. Then reply with what the file says."


def available(ctx: Context) -> list[AgentInfo]:
    agents = (_with_install_news(ctx, agent) for agent in catalog.list_agents(ctx.settings))
    return [*agents, _cloud_agent(ctx)]


def start_installing(ctx: Context, agent: str) -> None:
    """Installs the agent in the background, unless that is under way. `available` tells how it goes."""

    def tell(stage: Stage, text: str) -> None:
        _installs[ctx, agent] = stage, text
        ctx.db.signals.send({signals.AGENTS})

    def install() -> None:
        try:
            tell("done", catalog.install_agent(agent, ctx.settings, progress=partial(tell, "installing")))
        except (Problem, OSError) as error:
            tell("failed", str(error))

    tested_package(agent)
    if not any(each.installing for each in available(ctx) if each.id == agent):
        tell("installing", "Installing.")
        Thread(target=install, name="install", daemon=True).start()


def _cloud_agent(ctx: Context) -> AgentInfo:
    period = ctx.clock.awake() // SIGN_IN_KEPT_SECONDS
    ready = bool(ctx.settings.github_token or (shutil.which("gh") and _gh_has_a_token(ctx, period=period)))
    next_step = None if ready else "Run `gh auth login`, or set `github_token`."
    return AgentInfo(CLOUD_AGENT, "Copilot cloud agent", ready, next_step, asks=False)


def _with_install_news(ctx: Context, agent: AgentInfo) -> AgentInfo:
    stage, text = _installs.get((ctx, agent.id), (None, ""))
    # The user may since have installed or removed it in another way.
    is_current = stage in ("installing", "failed" if agent.version_to_install else "done")
    return replace(agent, next_step=text, installing=stage == "installing") if is_current else agent


def choices(ctx: Context, agent: str, permission: Permission) -> Choices:
    """Returns an agent's models and modes. Asking starts it, so the answer is kept for a while."""
    if agent == CLOUD_AGENT:
        return Choices()
    return _ask_choices(ctx, agent, permission, period=ctx.clock.awake() // CHOICES_KEPT_SECONDS)


@lru_cache(maxsize=32)
def _ask_choices(ctx: Context, agent: str, permission: Permission, *, period: float) -> Choices:
    with _trial_launch(ctx, permission) as launch:
        return ask_choices(agent, ctx.settings, launch)


def try_start(ctx: Context, agent: str, *, sandboxed: bool) -> Choices:
    """Opens a session and sends no prompt. Raises if that fails."""
    with _trial_launch(ctx, sandboxed=sandboxed) as launch:
        return ask_choices(agent, ctx.settings, launch)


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
            # A wrong name or key is not mended by trying again.
            raise (Unavailable if failure.transient else Problem)(Mask(secrets).apply(str(failure))) from None


@lru_cache(maxsize=1)
def _gh_has_a_token(ctx: Context, *, period: float) -> bool:
    from app.github.client import connect

    try:
        with connect(ctx.settings) as github:
            return github.signed_in
    except Problem:
        return False


class _Watcher:
    """A supervisor that allows nothing but reading one file, and notes whether a tool was called."""

    def __init__(self, file: Path | None = None) -> None:
        self.halt = Event()
        self.made_a_call = self.made_a_valid_call = False
        self._file = file

    def record(self, report: Report) -> None:
        self.made_a_call |= isinstance(report, ToolCall)

    def permit(self, action: Action) -> bool:
        self.made_a_valid_call = True
        return action.kind is ActionKind.READ and tuple(map(Path, action.paths)) == (self._file,)


def ask_choices(agent_id: str, settings: Settings, launch: Launch) -> Choices:
    """Opens a session only to read its models, and those of its modes that suit the launch's level."""
    if agent_id in WITHOUT_A_MODEL:
        return Choices()
    profile, watcher = catalog.profile_for(agent_id, settings), _Watcher()
    with set_after(CHOICES_SECONDS, watcher.halt), converse(profile, launch, watcher) as conversation:
        return conversation.choices


def check_model(settings: Settings, launch: Launch, *, seconds: float = CHECK_SECONDS) -> str:
    """Has the model read a file in the launch's folder, a temporary one, and returns its answer."""
    (file := launch.cwd / FILE_NAME).write_text(GREETING)
    profile, watcher = catalog.profile_for("builtin", settings), _Watcher(file)
    with converse(profile, launch, watcher) as conversation, set_after(seconds, watcher.halt):
        answer = conversation.send(PROMPT)
    if problem := _problem(watcher, answer, seconds):
        raise RunFailed(Reason.AGENT_ERROR, problem)
    return answer


def _problem(watcher: _Watcher, answer: str, seconds: float) -> str | None:
    is_late, limit = not answer and watcher.halt.is_set(), f"{seconds:g} seconds"
    if is_late and watcher.made_a_valid_call:
        return f"The model called a tool, but had not answered after {limit}. Try a faster one."
    if is_late:
        return f"The model gave no answer in {limit}. Check its name and address, or try a faster one."
    if not watcher.made_a_valid_call:
        what = "called a tool wrongly" if watcher.made_a_call else "called no tool when asked to"
        said = f' It said: "{shorten(answer, 120)}"' if answer else ""
        return f"The model {what}, so it could not look at or change anything. {USE_A_TOOL_MODEL}{said}"
    return None if answer else f"The model called a tool, but gave no answer afterwards. {USE_A_TOOL_MODEL}"
