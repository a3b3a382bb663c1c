"""One session with an agent: opening it, and taking turns."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import Popen
from typing import Any, Literal

from acp import PROTOCOL_VERSION

from app.agents.acp import shared_loop
from app.agents.acp.calls import Json, list_at, text_at, value_at
from app.agents.acp.client import Client, Halted
from app.agents.acp.failures import stopped_early
from app.agents.acp.profile import Profile, Setup
from app.agents.customizations import read_instructions, session_entry, skills_text
from app.agents.installing import version_warning
from app.agents.runner import Choice, Choices, Launch, Supervisor
from app.core.limits import KIB
from app.core.mcp_servers import HttpServer
from app.core.permissions.actions import Permission
from app.core.runs.session import Text
from app.core.runs.statuses import CannotResume, Reason, RunFailed

START_SECONDS = 120
INSTRUCTION_CHARACTERS = 64 * KIB


@contextmanager
def converse(
    profile: Profile, setup: Setup, process: Popen[bytes], launch: Launch, supervisor: Supervisor
) -> Iterator["AcpConversation"]:
    client = Client(profile, process, launch, supervisor)
    shared_loop.run(client.connect())
    try:
        conversation = AcpConversation(client, profile, launch, supervisor)
        conversation.start(setup)
        yield conversation
    finally:
        shared_loop.run(client.close())


class AcpConversation:
    """One session. Its methods run on the run's thread, and its coroutines on the loop that agents share."""

    def __init__(self, client: Client, profile: Profile, launch: Launch, supervisor: Supervisor) -> None:
        self._client = client
        self._profile = profile
        self._launch = launch
        self._supervisor = supervisor
        self._first_turn_context: list[str] = []
        self.session_id: str | None = None
        self.model: str | None = None
        self.choices = Choices()
        self._warning: str | None = None

    def start(self, setup: Setup) -> None:
        if setup.notice:
            self._supervisor.record(Text("notice", setup.notice))
        try:
            session = shared_loop.run(self._prepare_session(setup))
        except (Halted, TimeoutError):
            message = f"{self._profile.name} did not finish starting. Check that it works in a terminal."
            raise RunFailed(Reason.AGENT_UNAVAILABLE, message) from None
        modes = _selector(session, "mode").offered
        suitable = tuple(mode for mode in modes if self._profile.allows(mode.id, self._launch.permission))
        self.choices = Choices(_selector(session, "model").offered, suitable, self._warning)
        if not self._launch.resume:
            instructions = read_instructions(
                self._launch.cwd, setup.instructions, characters_each=INSTRUCTION_CHARACTERS
            )
            self._first_turn_context = list(filter(None, [*instructions, skills_text(self._launch.skills)]))

    def send(self, prompt: str, context: str = "") -> str:
        if self._supervisor.halt.is_set():
            return ""
        first_turn_context, self._first_turn_context = self._first_turn_context, []
        for text in first_turn_context:
            self._supervisor.record(Text("context", text))
        # Some agents join the blocks with nothing between them.
        texts = [prompt, *(f"\n\n{text}" for text in (context, *first_turn_context) if text)]
        try:
            return shared_loop.run(self._take_turn([{"type": "text", "text": text} for text in texts]))
        except Halted:
            return ""

    async def _take_turn(self, blocks: list[Json]) -> str:
        turn = self._client.transcript.begin_turn()
        try:
            result = await self._client.request("session/prompt", sessionId=self.session_id, prompt=blocks)
            tokens = self._client.transcript.count_tokens(result.get("usage"))
        finally:
            self._client.transcript.end_turn()
        # Tokens spent with no tool call paid for this very text, so the words are the model's.
        if turn.error_text and (turn.used_tools or not tokens):
            raise self._client.failure(turn.error_text.removeprefix("Error: "))
        stop_reason = text_at(result, "stopReason")
        if stop_reason == "cancelled" and turn.was_refused:
            return ""
        if stop_reason != "end_turn":
            raise stopped_early(self._profile, stop_reason)
        return str(turn.answer).strip()

    async def _prepare_session(self, setup: Setup) -> Json:
        async with asyncio.timeout(START_SECONDS):
            session = await self._open_session(setup)
            await self._choose_model(session)
            await self._choose_mode(session)
        return session

    async def _open_session(self, setup: Setup) -> Json:
        hello = await self._client.request(
            "initialize", protocolVersion=PROTOCOL_VERSION, clientCapabilities={}
        )
        self._warning = version_warning(self._profile.id, text_at(hello, "agentInfo", "version"))
        if self._warning:
            self._supervisor.record(Text("notice", self._warning))
        abilities = hello.get("agentCapabilities")
        servers = list(self._mcp_servers(value_at(abilities, "mcpCapabilities") or {}))
        params = {"cwd": str(self._launch.cwd), "mcpServers": servers, "_meta": setup.meta}
        if not self._launch.resume:
            session = await self._client.request("session/new", **params)
        elif value_at(abilities, "loadSession"):
            session = await self._client.request("session/load", sessionId=self._launch.resume, **params)
        else:
            message = f"{self._profile.name} cannot continue an earlier conversation. Start a new run."
            raise CannotResume(message)
        self.session_id = self._launch.resume or text_at(session, "sessionId")
        return session

    def _mcp_servers(self, transports: Json) -> Iterator[Json]:
        for server in self._launch.mcp_servers if self._profile.mcp_in_session else ():
            if isinstance(server, HttpServer) and not value_at(transports, server.transport):
                cause = f"{self._profile.name} does not speak MCP over {server.transport.upper()}"
                self._supervisor.record(
                    Text("notice", f"The MCP server {server.name} was left out: {cause}.")
                )
            else:
                yield session_entry(server)

    async def _choose_model(self, session: Json) -> None:
        models, wanted = _selector(session, "model"), self._launch.model
        if wanted and wanted != models.current and self._profile.model_in_session:
            await self._select(session, "model", wanted)
        self.model = wanted or models.current

    async def _choose_mode(self, session: Json) -> None:
        """Set the mode on every start, as an agent may begin or resume in one that writes without asking."""
        profile, permission, wanted = self._profile, self._launch.permission, self._launch.mode
        if wanted and not profile.allows(wanted, permission):
            cause = f"in it {profile.name} might act without asking, which the level {permission} rules out"
            self._supervisor.record(Text("notice", f"The mode {wanted} was not used: {cause}."))
            wanted = None
        if permission is Permission.FULL or self._launch.needs_no_judging:
            wanted = wanted or profile.full_mode
        offered = {mode.id for mode in _selector(session, "mode").offered}
        usual = (mode for mode in profile.asking_modes if mode in offered or profile.requires_asking_mode)
        if mode := wanted or next(usual, None):
            await self._select(session, "mode", mode)

    async def _select(self, session: Json, topic: Literal["model", "mode"], value: str) -> None:
        if option := _selector(session, topic).option:
            method, params = "session/set_config_option", {"configId": option, "value": value}
        else:
            method, params = f"session/set_{topic}", {f"{topic}Id": value}
        try:
            await self._client.request(method, sessionId=self.session_id, **params)
        except RunFailed as error:
            # The same error goes on, since its class says whether to wait and try again.
            error.args = (f"The {topic} {value} could not be chosen. {error}",)
            raise


@dataclass(frozen=True)
class _Selector:
    """The models or modes of a session. Agents list them in a newer way, an older one, or both."""

    offered: tuple[Choice, ...]
    current: str | None
    # The id of its config option. None where it has only a method of its own.
    option: str | None = None


def _selector(session: Json, topic: Literal["model", "mode"]) -> _Selector:
    for option in list_at(session, "configOptions"):
        if topic in (value_at(option, "id"), value_at(option, "category")):
            entries = [
                each for group in list_at(option, "options") for each in list_at(group, "options") or [group]
            ]
            return _Selector(_choices(entries), text_at(option, "currentValue"), text_at(option, "id"))
    listing, word = session.get(f"{topic}s"), topic.title()
    return _Selector(_choices(list_at(listing, f"available{word}s")), text_at(listing, f"current{word}Id"))


def _choices(entries: list[Any]) -> tuple[Choice, ...]:
    return tuple(
        Choice(identity, text_at(entry, "name") or identity)
        for entry in entries
        if (identity := text_at(entry, "value") or text_at(entry, "modelId") or text_at(entry, "id"))
    )
