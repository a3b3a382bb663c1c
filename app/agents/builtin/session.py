"""One conversation with the model: ask it, use the tools that it calls, and ask again."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from acp.schema import StopReason
from pydantic_ai import messages
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import UnexpectedModelBehavior
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.usage import RunUsage

from app.agents.builtin.config import Config
from app.agents.builtin.history import History
from app.agents.builtin.instructions import instructions
from app.agents.builtin.mcp_tools import Connection, Server
from app.agents.builtin.model import connect, price
from app.agents.builtin.reporter import Reporter
from app.agents.builtin.toolbox import Toolbox
from app.agents.builtin.workspace_tools import WorkspaceTools

if TYPE_CHECKING:
    from app.agents.builtin.model import ProviderModel

MAX_STEPS = 100
RETRIES = 3

_STOP_REASONS: dict[str | None, StopReason] = {"length": "max_tokens", "content_filter": "refusal"}


class Session:
    def __init__(
        self, config: Config, cwd: Path, servers: Sequence[Server], history: History, reporter: Reporter
    ) -> None:
        self.config = config
        self._history = history
        self._reporter = reporter
        self._instructions = instructions(cwd, from_workspace=config.workspace_instructions)
        self._own_tools = WorkspaceTools(cwd, config.environment).tools()
        self._servers = [Connection(server, cwd, config.environment) for server in servers]
        self._model: ProviderModel | None = None
        # Since this process started.
        self._usd = 0.0

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))

    async def turn(self, prompt: str, usage: RunUsage) -> StopReason:
        """Tokens are added to `usage` as they are spent, so that a cancelled turn is counted too."""
        # The MCP servers start up while the provider's library is imported.
        model = self._model = self._model or await asyncio.to_thread(connect, self.config.model)
        toolbox = await Toolbox.gather(self._own_tools, self._servers, self._reporter)
        self._tell([messages.UserPromptPart(prompt)])
        try:
            for step in range(MAX_STEPS):
                # Dawnrun retries a run that has not acted yet. After that, only the agent can.
                model.client.max_retries = RETRIES if step else 0
                response = await self._ask(model, toolbox)
                await self._count(response, usage, model.context_window)
                if not (
                    step or response.tool_calls or response.text or response.finish_reason in _STOP_REASONS
                ):
                    raise UnexpectedModelBehavior("it was empty")
                if not response.tool_calls:
                    return _STOP_REASONS.get(response.finish_reason, "end_turn")
                await self._use_tools(response.tool_calls, toolbox)
            return "max_turn_requests"
        finally:
            self._history.save()

    def _tell(self, parts: Sequence[messages.ModelRequestPart]) -> None:
        self._history.messages.append(messages.ModelRequest(parts))

    async def _ask(self, model: "ProviderModel", toolbox: Toolbox) -> messages.ModelResponse:
        parameters = ModelRequestParameters(
            function_tools=[tool.definition for tool in toolbox.tools.values()],
            instruction_parts=[messages.InstructionPart(self._instructions)],
        )
        asking = model_request_stream(model, self._history.messages, model_request_parameters=parameters)
        async with asking as stream:
            async for event in stream:
                await self._relay(event)
        response = stream.get()
        self._history.messages.append(response)
        return response

    async def _relay(self, event: messages.ModelResponseStreamEvent) -> None:
        match getattr(event, "delta", None) or (isinstance(event, messages.PartStartEvent) and event.part):
            case messages.TextPart(content=text) | messages.TextPartDelta(content_delta=text) if text:
                await self._reporter.say(text)
            case messages.ThinkingPart(content=idea) | messages.ThinkingPartDelta(content_delta=idea) if idea:
                await self._reporter.think(idea)

    async def _count(self, response: messages.ModelResponse, usage: RunUsage, window: int | None) -> None:
        usage.incr(response.usage)
        if (usd := price(response, self.config.model)) is not None:
            self._usd += usd
            await self._reporter.spent(self._usd, context=response.usage.total_tokens, window=window or 0)

    async def _use_tools(self, calls: list[messages.ToolCallPart], toolbox: Toolbox) -> None:
        # Providers refuse a conversation with an unanswered call, so each has an answer from the start.
        stopped = "The turn was stopped before this call finished."
        answers = [messages.ToolReturnPart(call.tool_name, stopped, call.tool_call_id) for call in calls]
        self._tell(answers)
        self._history.save()
        for call, answer in zip(calls, answers, strict=True):
            answer.content = await toolbox.use(call)
