"""The types that the built-in agent's tools share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from acp.schema import FileEditToolCallContent
from pydantic_ai.tools import ToolDefinition

OUTPUT_CHARACTERS = 30_000


class CallFailed(Exception):
    """A tool call that went wrong. The model is told the message, and the turn goes on."""


@dataclass(frozen=True)
class Call:
    """A call that is ready to be shown and asked about. Nothing has happened until `perform`."""

    kind: Literal["read", "edit", "execute", "other"]
    title: str
    perform: Callable[[], Awaitable[str]]
    path: Path | None = None
    diff: FileEditToolCallContent | None = None
    # Shown in place of the model's arguments.
    input: dict[str, Any] | None = None


@dataclass(frozen=True)
class Tool:
    definition: ToolDefinition
    prepare: Callable[[dict[str, Any]], Call]
