"""Reads the commands' input, prints their output, and defines their exit codes."""

import gc
import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from enum import IntEnum
from typing import Annotated

import typer

from app.core.problems import Invalid

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 picks a free one.")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Print the link without opening it.")]
DEFAULT_PORT = 7878

# Control characters except tab and line feed, characters that reverse the text's direction, and surrogates.
_CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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


@contextmanager
def importing() -> Iterator[None]:
    """Pauses the garbage collector, since importing makes many objects and little garbage."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def escape_controls(text: str) -> str:
    """Escapes control characters, since a terminal obeys them and an agent can write any."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str, *, end: str = "\n") -> None:
    """Prints to standard output."""
    typer.echo(escape_controls(text) + end, nl=False)


def remark(text: str) -> None:
    """Prints to standard error, so that the user sees it and a pipe doesn't get it."""
    typer.echo(escape_controls(text), err=True)


def warn(text: str) -> None:
    """Prints a warning to standard error, in amber on a terminal."""
    typer.secho(f"Warning: {escape_controls(text)}", err=True, fg="yellow")


def answer(value: object, words: str, *, as_json: bool) -> None:
    """Prints a command's result: `value` as JSON, or else `words`."""
    say(json.dumps(value) if as_json else words)


def text_or_input(typed: str) -> str:
    """Returns the text, or for `-` all of standard input."""
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if typed == "-" else typed
    except UnicodeDecodeError:
        raise Invalid("Standard input is not UTF-8 text. Convert it first.") from None


def local_time(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}" if moment else "-"


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[escape_controls(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
