"""The built-in agent's side of the Agent Client Protocol."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from acp import PROTOCOL_VERSION, Client, RequestError, schema
from pydantic_ai.exceptions import AgentRunError

from app.agents.acp.failures import AUTHENTICATION_REQUIRED, RESOURCE_NOT_FOUND
from app.agents.builtin.config import Config
from app.agents.builtin.mcp_tools import Server
from app.agents.builtin.model_errors import as_request_error
from app.agents.builtin.reporter import Reporter
from app.agents.builtin.session import History, Session
from app.core.problems import Invalid


class BuiltinAgent:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._sessions: dict[str, Session] = {}
        self._turns: dict[str, asyncio.Task[schema.StopReason]] = {}

    def on_connect(self, client: Client) -> None:
        self._client = client

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        servers = schema.McpCapabilities(http=True, sse=True)
        capabilities = schema.AgentCapabilities(load_session=True, mcp_capabilities=servers)
        return schema.InitializeResponse(protocol_version=PROTOCOL_VERSION, agent_capabilities=capabilities)

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Server] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        self._open(session_id := uuid4().hex, cwd, mcp_servers or (), is_new=True)
        return schema.NewSessionResponse(session_id=session_id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Server] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        """Continues a stored conversation. It is not replayed, since Dawnrun has its own record."""
        self._open(session_id, cwd, mcp_servers or (), is_new=False)
        return schema.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        session = self._sessions[session_id]
        text = "".join(block.text for block in prompt if isinstance(block, schema.TextContentBlock))
        turn = self._turns[session_id] = asyncio.create_task(session.turn(text))
        try:
            reason = await turn
        except asyncio.CancelledError:
            reason = "cancelled"
        except AgentRunError as error:
            raise as_request_error(error, session.config.model) from None
        return schema.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if turn := self._turns.pop(session_id, None):
            turn.cancel()

    def _open(self, session_id: str, cwd: str, servers: Sequence[Server], *, is_new: bool) -> None:
        try:
            config = Config.read(self._environment)
        except Invalid as problem:
            raise RequestError(AUTHENTICATION_REQUIRED, str(problem)) from None
        file = config.state / f"{Path(session_id).name}.json"
        try:
            history = History(file) if is_new else History.load(file)
        except (OSError, ValueError):
            raise RequestError(RESOURCE_NOT_FOUND, "it is no longer stored, or is damaged") from None
        reporter = Reporter(self._client, session_id)
        self._sessions[session_id] = Session(config, Path(cwd), servers, history, reporter)
