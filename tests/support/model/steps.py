"""What a scripted model can do, and what its dialects share."""

import re
from dataclasses import dataclass, field

INPUT_TOKENS = 100
OUTPUT_TOKENS = 20


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Fail:
    status: int
    message: str
    # The error's type and code, where the provider has a name for it.
    type: str | None = None
    retry_after: int | None = None


@dataclass(frozen=True)
class CutOff:
    """A step whose stream stops before its closing events, and then carries `error` if there is one."""

    step: Say | Call
    error: Fail | None = None


@dataclass(frozen=True)
class Reply:
    body: str
    content_type: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)


def event_stream(*events):
    return Reply("".join(f"data: {event}\n\n" for event in events), "text/event-stream")


def pieces(text):
    """Text as a model streams it: a word at a time."""
    return re.findall(r"\s*\S+|\s+", text)
