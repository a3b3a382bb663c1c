"""Starts an agent that speaks the Agent Client Protocol, opens a session with it, and takes turns."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory
from typing import Any

from app.agents.acp.calls import Json, list_at, text_at, value_at
from app.agents.acp.client import Client, Halted
from app.agents.acp.failures import AgentError, stopped_early
from app.agents.acp.profile import Profile, Setup
from app.agents.acp.sandboxing import sandboxed_for
from app.agents.customizations import read_instructions, session_entry, skills_text
from app.agents.installing import version_warning
from app.agents.launch import Choice, Choices, Launch, Supervisor
from app.core.mcp_servers import HttpServer
from app.core.permissions.actions import Permission
from app.core.runs.session import Text
from app.core.runs.statuses import CannotResume, Reason, RunFailed

PROTOCOL_VERSION = 1


@contextmanager
def converse(profile: Profile, launch: Launch, supervisor: Supervisor) -> Iterator["Conversation"]:
    """Starts the agent and opens its session, or raises RunFailed. Leaving ends all of its processes."""
    with TemporaryDirectory(prefix="dawnrun-agent-") as folder:
        setup = profile.set_up(launch, Path(folder))
        launch = replace(launch, model=launch.model or setup.model)
        with (
            sandboxed_for(profile, launch, setup, Path(folder), supervisor.halt) as launch,
            _started([*profile.command, *setup.arguments], launch) as process,
            closing(Client(profile, process, launch, supervisor)) as client,
        ):
            conversation = Conversation(client, profile, launch, supervisor, setup)
            # The files may hold an MCP server's keys, which the model has no need to find.
            shutil.rmtree(folder)
            yield conversation


@contextmanager
def _started(argv: list[str], launch: Launch) -> Iterator[Popen[bytes]]:
    command = launch.sandbox.wrap(argv, cwd=launch.cwd) if launch.sandbox else argv
    try:
        process = launch.processes.spawn(
            command, cwd=launch.cwd, env=launch.environment, stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
    except (OSError, ValueError) as error:
        raise launch.could_not_start(argv[0], error) from error
    with process:
        try:
            yield process
        finally:
            launch.processes.end()


class Conversation:
    """An open session, with the model that it uses where the agent says, and the choices that it offers."""

    def __init__(
        self, client: Client, profile: Profile, launch: Launch, supervisor: Supervisor, setup: Setup
    ) -> None:
        self._client, self._profile, self._launch, self._supervisor = client, profile, launch, supervisor
        self._notice(setup.notice)
        try:
            hello = client.request("initialize", protocolVersion=PROTOCOL_VERSION, clientCapabilities={})
            self._notice(warning := version_warning(profile.id, text_at(hello, "agentInfo", "version")))
            session = self._open_session(hello.get("agentCapabilities"), setup)
            self.session_id = launch.resume or text_at(session, "sessionId")
            models, modes = _selector(session, "model"), _selector(session, "mode")
            if launch.model and launch.model != models.current and profile.model_in_session:
                self._select(models, launch.model)
            self._choose_mode(modes)
        except Halted:
            message = f"{profile.name} did not finish starting. Check that it works in a terminal."
            raise RunFailed(Reason.AGENT_UNAVAILABLE, message) from None
        self.model = launch.model or models.current
        suitable = tuple(mode for mode in modes.offered if profile.allows(mode.id, launch.permission))
        self.choices = Choices(models.offered, suitable, warning)
        self._first_turn_context: list[str] = []
        if not launch.resume:
            instructions = read_instructions(launch.cwd, setup.instructions)
            self._first_turn_context = list(filter(None, [*instructions, skills_text(launch.skills)]))

    def send(self, prompt: str, context: str = "") -> str:
        """Takes one turn, and returns its answer: the text after the last tool call.

        The answer is empty where a refusal or a halt cut the turn short. An agent that fails raises
        RunFailed, even if it reports the failure as ordinary text. Start the agent afresh for each turn,
        since Copilot reports its tokens as a total for the process.
        """
        if self._supervisor.halt.is_set():
            return ""
        first_turn_context, self._first_turn_context = self._first_turn_context, []
        for text in first_turn_context:
            self._supervisor.record(Text("context", text))
        # Some agents join the blocks with nothing between them.
        texts = [prompt, *(f"\n\n{text}" for text in (context, *first_turn_context) if text)]
        blocks = [{"type": "text", "text": text} for text in texts]
        turn = self._client.transcript.begin_turn()
        try:
            result = self._client.request("session/prompt", sessionId=self.session_id, prompt=blocks)
            tokens = self._client.transcript.count_tokens(result.get("usage"))
        except Halted:
            return ""
        finally:
            self._client.transcript.end_turn()
        # Tokens spent with no tool call paid for this very text, so the words are the model's.
        if turn.error_text and (turn.used_tools or not tokens):
            raise self._client.failure(AgentError(turn.error_text.removeprefix("Error: ")))
        stop_reason = text_at(result, "stopReason")
        if stop_reason == "cancelled" and turn.was_refused:
            return ""
        if stop_reason != "end_turn":
            raise stopped_early(self._profile, stop_reason)
        return str(turn.answer).strip()

    def _notice(self, text: str | None) -> None:
        if text:
            self._supervisor.record(Text("notice", text))

    def _open_session(self, abilities: Any, setup: Setup) -> Json:
        launch, name, servers = self._launch, self._profile.name, []
        speaks = value_at(abilities, "mcpCapabilities")
        for server in launch.mcp_servers if self._profile.mcp_in_session else ():
            if isinstance(server, HttpServer) and not value_at(speaks, server.transport):
                cause = f"{name} does not speak MCP over {server.transport.upper()}"
                self._notice(f"The MCP server {server.name} was left out: {cause}.")
            else:
                servers.append(session_entry(server))
        params = {"cwd": str(launch.cwd), "mcpServers": servers, "_meta": setup.meta}
        if not launch.resume:
            return self._client.request("session/new", **params)
        if not value_at(abilities, "loadSession"):
            raise CannotResume(f"{name} cannot continue an earlier conversation. Start a new run.")
        return self._client.request("session/load", sessionId=launch.resume, **params)

    def _choose_mode(self, modes: "_Selector") -> None:
        """Sets the mode on every start, as an agent may begin or resume in one that writes unasked."""
        profile, permission, wanted = self._profile, self._launch.permission, self._launch.mode
        if wanted and not profile.allows(wanted, permission):
            cause = f"in it {profile.name} might act without asking, which the level {permission} rules out"
            self._notice(f"The mode {wanted} was not used: {cause}.")
            wanted = None
        if permission is Permission.FULL or self._launch.needs_no_judging:
            wanted = wanted or profile.full_mode
        offered = {mode.id for mode in modes.offered}
        usual = (mode for mode in profile.asking_modes if mode in offered or profile.requires_asking_mode)
        if mode := wanted or next(usual, None):
            self._select(modes, mode)

    def _select(self, selector: "_Selector", value: str) -> None:
        if selector.option:
            method, params = "session/set_config_option", {"configId": selector.option, "value": value}
        else:
            method, params = f"session/set_{selector.topic}", {f"{selector.topic}Id": value}
        try:
            self._client.request(method, sessionId=self.session_id, **params)
        except RunFailed as error:
            # The same error goes on, since its class says whether to wait and try again.
            error.args = (f"The {selector.topic} {value} could not be chosen. {error}",)
            raise


@dataclass(frozen=True)
class _Selector:
    """The models or modes of a session. Agents list them in a newer way, an older one, or both."""

    topic: str
    offered: tuple[Choice, ...]
    current: str | None
    # The id of its config option. None where it has only a method of its own.
    option: str | None = None


def _selector(session: Json, topic: str) -> _Selector:
    for option in list_at(session, "configOptions"):
        if topic in (value_at(option, "id"), value_at(option, "category")):
            groups = (list_at(group, "options") or [group] for group in list_at(option, "options"))
            return _Selector(
                topic, _choices(chain(*groups)), text_at(option, "currentValue"), text_at(option, "id")
            )
    listing, word = session.get(f"{topic}s"), topic.title()
    offered = _choices(list_at(listing, f"available{word}s"))
    return _Selector(topic, offered, text_at(listing, f"current{word}Id"))


def _choices(entries: Iterable[Any]) -> tuple[Choice, ...]:
    return tuple(
        Choice(identity, text_at(entry, "name") or identity)
        for entry in entries
        if (identity := text_at(entry, "value") or text_at(entry, "modelId") or text_at(entry, "id"))
    )
