"""The settings and behaviour that differ between ACP agents."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from app.agents.acp.account import Account
from app.agents.acp.calls import Call, Json, action_by_convention, enveloped_mcp_action
from app.agents.customizations import folders_from_top
from app.agents.launch import Launch
from app.core.permissions.actions import Action, Permission
from app.system.sandbox.sign_in import SignInCopy


@dataclass(frozen=True)
class Setup:
    """What one launch adds to the agent's command and to its session."""

    arguments: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    meta: Json = field(default_factory=dict)
    # The workspace's instruction files, where the agent would read them only along with its hooks.
    instructions: tuple[str, ...] = ()
    # Where the set-up chooses the model, and the session does not say.
    model: str | None = None
    # What the launch asked for and cannot have.
    notice: str | None = None
    # On macOS, the `127.0.0.1:PORT` of each server that it starts and then connects to.
    own_servers: tuple[str, ...] = ()


@dataclass(frozen=True)
class AgentFolder:
    """A folder of the agent's own, which it must be able to write."""

    path: str
    # The variable that moves it, and the rest of the path from there.
    variable: str | None = None
    below: str = ""
    # What would run or allow things in later sessions, so stays read-only.
    settings: tuple[str, ...] = ()
    # The files that hold its sign-in. In the sandbox it gets copies.
    sign_in: tuple[str, ...] = ()
    copy_type: type[SignInCopy] = SignInCopy

    def locate(self, environment: Mapping[str, str]) -> Path | None:
        if moved := environment.get(self.variable or ""):
            return Path(moved, self.below)
        return Path(environment["HOME"], self.path) if "HOME" in environment else None


def default_action(call: Call, servers: Sequence[str]) -> Action:
    if call.kind in ("other", None) and call.input.keys() == {"server", "tool", "arguments"}:
        return enveloped_mcp_action(call)
    return action_by_convention(call)


@dataclass(frozen=True)
class Profile:
    id: str
    name: str
    command: tuple[str, ...]
    # How to sign in, as a sentence for the user.
    sign_in: str
    # Where Dawnrun has installed it.
    installation: Path | None = None
    # Given the launch, and a folder for files that the agent reads as it starts.
    set_up: Callable[[Launch, Path], Setup] = lambda launch, folder: Setup()
    # Given a call, and the names of the run's MCP servers.
    action: Callable[[Call, Sequence[str]], Action] = default_action
    # Its request for permission can overtake the update that holds the call's whole input.
    input_arrives_late: bool = False
    folders: tuple[AgentFolder, ...] = ()
    # Chooses what it gets in the sandbox to sign in and to reach its model.
    prepare_account: Callable[[Account], None] = lambda account: None
    # It works without these, so where they are blocked that is not reported.
    optional_hosts: tuple[str, ...] = ()
    # What config.toml adds for it.
    configured_variables: Sequence[str] = ()
    configured_hosts: Sequence[str] = ()
    # Where its versions differ: given the profile with its program found, returns the one for that.
    for_program: Callable[["Profile"], "Profile"] = lambda profile: profile
    # The modes in which it asks before it acts, the usual one first. Below `full` there are no others.
    asking_modes: tuple[str, ...] = ()
    # False where the names are only a guess, to be used if the agent offers them.
    requires_asking_mode: bool = True
    full_mode: str | None = None
    # False where `set_up` passes these, and the session need not.
    model_in_session: bool = True
    mcp_in_session: bool = True
    # What the tokens in a turn's result cover.
    tokens: Literal["turn", "process", "last call"] = "turn"
    # What its running cost covers, where it is known to report one.
    cost: Literal["process", "session"] | None = None
    # Patterns for the notices and errors that it sends as if they were the model's text.
    notice: str | None = None
    failure: str | None = None
    # An error code that it sends when it has none to give.
    meaningless_code: int | None = None
    # What it prints as it starts if it is waiting for someone to sign in.
    sign_in_prompt: str | None = None
    # Where a workspace has hooks or MCP servers that no switch turns off, so that the sandbox hides them.
    hooks_folder: str | None = None
    customization_note: str | None = None
    # Followed by a session's id, this continues the conversation in the agent's own terminal.
    resume_command: tuple[str, ...] = ()

    def allows(self, mode: str, permission: Permission) -> bool:
        return permission is Permission.FULL or mode in self.asking_modes

    def hooks_in(self, workspace: Path) -> list[Path]:
        places = (folder / self.hooks_folder for folder in folders_from_top(workspace) if self.hooks_folder)
        return [place for place in places if place.is_dir()]
