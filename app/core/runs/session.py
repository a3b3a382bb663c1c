"""What an agent reports while it works."""

from dataclasses import dataclass
from typing import Literal

from app.core.permissions.actions import Action

TextKind = Literal["prompt", "context", "message", "thought", "output", "stderr", "notice"]
ToolStatus = Literal["running", "completed", "failed"]


@dataclass(frozen=True)
class Text:
    """A piece of text. Pieces of `message`, `thought`, `output` and `stderr` join the one before."""

    kind: TextKind
    text: str


@dataclass(frozen=True)
class ToolCall:
    """The whole present state of a call. It replaces any earlier one with the same id."""

    id: str
    action: Action
    status: ToolStatus
    input: str = ""
    output: str = ""


@dataclass(frozen=True)
class PlanStep:
    text: str
    status: str


@dataclass(frozen=True)
class Plan:
    steps: tuple[PlanStep, ...]


@dataclass(frozen=True)
class Spend:
    """What was used since the last report. None is unknown, which is not zero."""

    tokens: int | None = None
    usd: float | None = None


Report = Text | ToolCall | Plan | Spend
