"""Turns the user's comments on a diff into one prompt for the agent."""

import re
from collections.abc import Iterable, Sequence
from typing import Protocol

from app.core.diffs.lines import KINDS, Line, Side
from app.core.problems import Invalid

QUOTED_LINES = 20
QUOTED_CHARACTERS = 300
SIGNS = {kind: sign for sign, kind in KINDS.items()}


class Comment(Protocol):
    path: str
    side: Side
    start_line: int
    line: int
    quote: str
    text: str


def quote(lines: Sequence[Line], side: Side, start: int, end: int) -> str:
    """These lines as the diff has them, so that the agent finds them even if they have moved."""
    chosen = [line for line in lines if start <= (line.number(side) or 0) <= end]
    if not chosen or (chosen[0].number(side), chosen[-1].number(side)) != (start, end):
        raise Invalid(
            f"The {side} side of this file has no {span_of(start, end)}. Choose others.", field="line"
        )
    quoted = [SIGNS[line.kind] + line.text[:QUOTED_CHARACTERS].rstrip() for line in chosen]
    return "\n".join(
        quoted if len(quoted) <= QUOTED_LINES else [*quoted[: QUOTED_LINES - 1], " …", quoted[-1]]
    )


def span_of(start: int, end: int) -> str:
    return f"line {end}" if start == end else f"lines {start} to {end}"


def as_prompt(comments: Iterable[Comment], message: str) -> str:
    parts = [_in_words(comment) for comment in comments]
    opening = "I have reviewed your change. Act on each comment below, and say what you did about it."
    return "\n\n".join(filter(None, [message.strip(), opening if parts else "", *parts]))


def _in_words(comment: Comment) -> str:
    # Longer than any run of backticks in the file, which therefore cannot end the quotation.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", comment.quote))])
    place = span_of(comment.start_line, comment.line)
    before = " before the change" if comment.side is Side.OLD else ""
    return f"{comment.path}, {place}{before}:\n{fence}diff\n{comment.quote}\n{fence}\n{comment.text}"
