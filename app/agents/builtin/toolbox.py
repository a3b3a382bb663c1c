"""Holds a session's tools, and runs each call after asking for permission."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from pydantic import ValidationError
from pydantic_ai.messages import ToolCallPart

from app.agents.builtin.calls import OUTPUT_CHARACTERS, Call, CallFailed, Tool
from app.agents.builtin.mcp_tools import NAME_CHARACTERS, Connection
from app.agents.builtin.model_errors import TurnFailed
from app.agents.builtin.reporter import Reporter
from app.core.text.formatting import head_and_tail, storable

REFUSED = "Permission for this call was refused. Don't try it another way. Go on without it, and say so."

LONGEST_CYCLE = 6
# How many rounds bring a warning, and how many end the turn.
WITH_SAME_RESULTS = (3, 5)
# Results that differ may be progress, or only a test runner's timings.
WITH_ANY_RESULTS = (10, 12)

WARNING = (
    "[You are repeating the same call, and will be stopped if you go on. Do something else, or give your "
    "answer. To wait for something, wait inside one command.]"
)


@dataclass(frozen=True)
class Toolbox:
    tools: dict[str, Tool]
    reporter: Reporter

    @classmethod
    async def gather(cls, own: list[Tool], servers: Sequence[Connection], reporter: Reporter) -> "Toolbox":
        for server in servers:
            if problem := await server.problem():
                await reporter.think(f"The MCP server {server.name} was left out: {problem}.\n")
        tools: dict[str, Tool] = {}
        for tool in [*own, *(tool for server in servers for tool in server.tools)]:
            name = tool.definition.name
            # Two names may be the same once they are fit for a model.
            name = f"{name}_{len(tools)}"[-NAME_CHARACTERS:] if name in tools else name
            tools[name] = replace(tool, definition=replace(tool.definition, name=name))
        return cls(tools, reporter)

    async def use(self, request: ToolCallPart) -> str:
        """Makes the call, and returns what to tell the model. A mistake or a refusal never ends the turn."""
        # Some servers give every call the same id.
        id = uuid4().hex
        try:
            call, arguments = self._prepare(request)
        except CallFailed as mistake:
            await self.reporter.invalid_call(id, request.tool_name, request.args_as_dict(), str(mistake))
            return str(mistake)
        try:
            if not await self.reporter.ask(id, request.tool_name, call, arguments):
                raise CallFailed(REFUSED)
            output, failed = await call.perform(), False
        except (CallFailed, OSError, ValueError) as error:
            output, failed = str(error), True
        output = head_and_tail(storable(output), OUTPUT_CHARACTERS)
        await self.reporter.finished(id, output, failed=failed, diff=call.diff)
        return output

    def _prepare(self, request: ToolCallPart) -> tuple[Call, dict[str, Any]]:
        if request.tool_name not in self.tools:
            raise CallFailed(
                f"There is no tool named {request.tool_name}. The tools are {', '.join(self.tools)}."
            )
        try:
            arguments = request.args_as_dict(raise_if_invalid=True)
            return self.tools[request.tool_name].prepare(arguments), arguments
        except ValidationError as error:
            mistakes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise CallFailed(f"The arguments are wrong. {'; '.join(mistakes)}.") from None
        except (AssertionError, OSError, RuntimeError, ValueError) as error:
            raise CallFailed(f"The arguments can't be used: {error}") from None


class RepetitionGuard:
    """Notices a model that makes the same tool call, or the same few in turn, again and again."""

    def __init__(self) -> None:
        self._calls: list[int] = []
        self._calls_with_results: list[int] = []

    def check(self, call: ToolCallPart, result: str) -> str | None:
        """Records a call. Returns a warning for the model, or raises TurnFailed once it has ignored those."""
        identity = (call.tool_name, json.dumps(call.args_as_dict(), sort_keys=True))
        self._calls.append(hash(identity))
        self._calls_with_results.append(hash((identity, result)))
        warning = None
        for seen, (warn_at, stop_at) in (
            (self._calls_with_results, WITH_SAME_RESULTS),
            (self._calls, WITH_ANY_RESULTS),
        ):
            if _ends_in_rounds(seen, stop_at):
                raise TurnFailed(
                    f"the model repeated the same {call.tool_name} call {stop_at} times, despite a warning",
                    "See in the session where it got stuck. Reword the prompt, or choose another model.",
                )
            if _ends_in_rounds(seen, warn_at):
                warning = WARNING
        return warning


def _ends_in_rounds(seen: Sequence[int], rounds: int) -> bool:
    return any(
        list(seen[-length:]) * rounds == seen[-length * rounds :]
        for length in range(1, min(LONGEST_CYCLE, len(seen) // rounds) + 1)
    )
