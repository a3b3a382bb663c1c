"""What the commands print, and how they exit."""

import json
import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# Control characters but for tab and line feed, those that reverse the text's direction, and surrogates.
_ORDERS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    # 2 is a mistake in the arguments.
    NO_SERVER = 3
    NOT_FOUND = 4
    NOT_ALLOWED = 5
    STOPPED = 6
    SKIPPED = 7
    INTERRUPTED = 130


def harmless(text: str) -> str:
    """A terminal obeys control characters, and an agent could write any. Spell them out."""
    return _ORDERS.sub(lambda order: ascii(order[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str, *, end: str = "\n") -> None:
    typer.echo(harmless(text) + end, nl=False)


def remark(text: str) -> None:
    """For the person, not for a pipe."""
    typer.echo(harmless(text), err=True)


def answer(value: object, words: str, *, as_json: bool) -> None:
    say(json.dumps(value) if as_json else words)


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[harmless(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
