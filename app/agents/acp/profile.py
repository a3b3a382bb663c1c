"""What differs between ACP agents, and what each gets of the user's settings and sign-in in the sandbox."""

import re
import secrets
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from app.agents.acp.calls import Call, Json, action_by_convention, enveloped_mcp_action
from app.agents.customizations import folders_from_top
from app.agents.launch import Launch
from app.core.permissions.actions import Action, Permission
from app.core.permissions.network import Destination
from app.core.runs.statuses import Reason, RunFailed
from app.system.sandbox.network.rules import ModelKey
from app.system.sandbox.sign_in import SignInCopy, parse_json
from app.system.sandbox.toolchains import matching
from app.system.user_programs import output_of

PLACEHOLDER = "dawnrun-placeholder-"
# The name of a variable, a setting or a header that holds a model's key.
KEY_NAME = r"(?i)authorization|.*(api[-_]?key|admin_key|(auth|bearer)_token)"
# The name of a header of the user's own, such as a gateway's, that may hold another credential.
SECRET_HEADER = r"(?i).*(auth|key|token|secret|passw|cookie).*"
HEADER_LINE = re.compile(r"([\w-]+) *: *(.*?)(?:\\n|\n|$)")


@dataclass
class Account:
    """One turn's copy of the agent's set-up. Its profile edits it, to keep each model's key outside."""

    launch: Launch
    # The server's variables. Only those that are admitted reach the agent.
    users_variables: dict[str, str]
    variables: dict[str, str]
    # Its JSON and TOML files by their names, each empty where the user has none.
    files: dict[str, Json]
    proxy_port: int
    # Files to make in the run's home folder.
    home_files: dict[str, Json] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    shown: list[Path] = field(default_factory=list)
    # What it must be able to do with the Keychain, on macOS.
    keychain: Literal["read", "write"] | None = None
    keys: dict[str, ModelKey] = field(default_factory=dict)

    def admit(self, *patterns: str) -> None:
        """Passes on the server's variables that match. A key passes only if it is named in full."""
        for name, value in matching(self.users_variables, patterns).items():
            if name in patterns or not re.fullmatch(KEY_NAME, name):
                self.variables.setdefault(name, value)

    def take(self, name: str) -> str | None:
        """Returns a variable's value, which the agent then does not get under that name."""
        self.variables.pop(name, None)
        return self.launch.environment.get(name) or self.users_variables.get(name)

    def relay(
        self,
        url: str,
        *tables: Json,
        headers: Json | None = None,
        names: str = KEY_NAME,
        is_signed_in: bool = False,
    ) -> str:
        """Replaces the keys in the tables with placeholders, and returns the base URL to use for `url`.

        With no key, that is `url` itself, whose host is then opened.
        """
        headers = headers or {}
        places = [(table, name) for table in tables for name in _names_in(table, names)]
        places += [(headers, name) for name in _names_in(headers, SECRET_HEADER)]
        for table, name in places:
            placeholder, header = PLACEHOLDER + secrets.token_hex(16), name if table is headers else ""
            self.keys[placeholder] = ModelKey(url, str(table[name]).strip(), header.lower(), is_signed_in)
            table[name] = placeholder
        if not (destination := Destination.of(url)):
            return url
        if places:
            return urlsplit(url)._replace(scheme="http", netloc=f"127.0.0.1:{self.proxy_port}").geturl()
        # Model servers often print 0.0.0.0 as their address.
        is_any = destination.host == "0.0.0.0"
        self.hosts.append(str(replace(destination, host="127.0.0.1") if is_any else destination))
        return url

    def relay_variables(
        self,
        url_name: str,
        *key_names: str,
        usual_url: str = "",
        headers_name: str = "",
        is_signed_in: bool = False,
    ) -> None:
        """Admits and relays the variables with a model's address, its keys and its `Name: value` headers."""
        if url_name in self.launch.environment:
            # The automation's own address opens no host, and gets none of the user's keys.
            for name in {*key_names, headers_name} - self.launch.environment.keys():
                self.variables.pop(name, None)
        elif url := self.users_variables.pop(url_name, None) or usual_url:
            self.admit(*key_names)
            headers = dict(HEADER_LINE.findall(self.variables.get(headers_name, "")))
            self.variables[url_name] = self.relay(
                url, self.variables, headers=headers, names="|".join(key_names), is_signed_in=is_signed_in
            )
            if headers:
                self.variables[headers_name] = "\n".join(map(": ".join, headers.items()))

    def relay_other_addresses(self) -> None:
        """Relays each admitted X_BASE_URL that is still the user's, with its X_API_KEY."""
        for name in self.variables.keys() & self.users_variables.keys():
            if found := re.fullmatch(r"(?i)(\w*)(BASE_?URL|MODEL_URL)", name):
                self.relay_variables(name, f"{found[1]}API_KEY")


def _names_in(table: Json, pattern: str) -> list[str]:
    return [name for name, value in table.items() if value and re.fullmatch(pattern, name)]


def key_from(command: str) -> str:
    """Runs a command from the user's own settings, outside the sandbox, for the key that it prints."""
    return output_of(["/bin/sh", "-c", command], seconds=30, cwd=Path.home(), check=True).strip()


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
    # False where a turn's result counts only its last call, which would pass for the whole turn.
    counts_tokens: bool = True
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


def read_settings(file: Path) -> Json:
    try:
        text = file.read_text(encoding="utf-8-sig")
        return tomllib.loads(text) if file.suffix == ".toml" else parse_json(text)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise RunFailed(Reason.AGENT_UNAVAILABLE, f"{file} cannot be read: {error}. Correct it.") from None
