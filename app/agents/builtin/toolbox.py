"""Holds a session's tools, and runs each call after asking for permission."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from uuid import uuid4

from pydantic import ValidationError
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from app.agents.acp.calls import Json
from app.agents.builtin.model_errors import TurnFailed
from app.agents.builtin.reporter import Reporter
from app.core.text.formatting import head_and_tail, storable

OUTPUT_CHARACTERS = 30_000
COMMAND_SECONDS = 600
# The longest name that model providers accept for a tool.
NAME_CHARACTERS = 64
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


class CallFailed(Exception):
    """A tool call that went wrong. The model is told the message, and the turn goes on."""


@dataclass(frozen=True)
class Call:
    """A call that is ready to be shown and asked about. Nothing has happened until `perform`."""

    kind: Literal["read", "edit", "execute", "other"]
    title: str
    perform: Callable[[], Awaitable[str]]
    path: Path | None = None
    # The text before and after an edit.
    diff: tuple[str | None, str] | None = None
    # Shown in place of the model's arguments.
    input: Json | None = None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str | None
    schema: Json
    prepare: Callable[[Json], Call]


class Toolbox:
    def __init__(self, tools: Sequence[Tool], reporter: Reporter) -> None:
        self._reporter = reporter
        self.tools: dict[str, Tool] = {}
        for tool in tools:
            name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[-NAME_CHARACTERS:]
            # Two names may be the same once they are fit for a model.
            self.tools[f"{name}_{len(self.tools)}"[-NAME_CHARACTERS:] if name in self.tools else name] = tool
        self.definitions = [
            ToolDefinition(
                name=name, description=each.description, parameters_json_schema=each.schema, strict=False
            )
            for name, each in self.tools.items()
        ]

    async def use(self, request: ToolCallPart) -> str:
        """Makes the call, and returns what to tell the model. A mistake or a refusal never ends the turn."""
        # Some servers give every call the same id.
        shown: Json = {"toolCallId": uuid4().hex, "name": request.tool_name, "title": request.tool_name}
        try:
            call, arguments = self._prepare(request)
        except CallFailed as mistake:
            # It is announced first, which is where a budget stops a run.
            self._reporter.update("tool_call", **shown, rawInput=request.args_as_dict())
            self._report_end(shown, "failed", str(mistake))
            # No permission is asked for it, so nothing else would tell of a halt before the next step.
            if (await self._reporter.request("_dawnrun/halted"))["halted"]:
                raise asyncio.CancelledError from None
            return str(mistake)
        try:
            await self._ask(shown | _details(call, arguments))
            status, output = "completed", await call.perform()
        except (CallFailed, OSError, ValueError) as error:
            status, output = "failed", str(error)
        output = head_and_tail(storable(output), OUTPUT_CHARACTERS)
        self._report_end(shown, status, output)
        return output

    async def _ask(self, details: Json) -> None:
        """Announces the call, and raises unless it may go ahead."""
        self._reporter.update("tool_call", **details)
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
        answer = await self._reporter.request("session/request_permission", toolCall=details, options=options)
        if answer["outcome"]["outcome"] != "selected":
            # The run was halted. Waiting for its cancel would leave time to pay for another step.
            raise asyncio.CancelledError
        if answer["outcome"]["optionId"] != "allow_once":
            raise CallFailed(REFUSED)

    def _report_end(self, shown: Json, status: str, output: str) -> None:
        self._reporter.update(
            "tool_call_update", toolCallId=shown["toolCallId"], status=status, rawOutput=output
        )

    def _prepare(self, request: ToolCallPart) -> tuple[Call, Json]:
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


def _details(call: Call, arguments: Json) -> Json:
    details: Json = {"kind": call.kind, "title": call.title, "rawInput": call.input or arguments}
    if call.path:
        details["locations"] = [{"path": str(call.path)}]
    if call.diff:
        old, new = call.diff
        details["content"] = [{"type": "diff", "path": str(call.path), "oldText": old, "newText": new}]
    return details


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
