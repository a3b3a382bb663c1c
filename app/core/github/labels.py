"""How an agent that cannot write to GitHub picks labels: on the last line of its answer."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

# Models like to dress a line in Markdown.
_LINE = re.compile(r"[*_`\s]*labels?[*_`]*:(.*)", re.IGNORECASE)
_DRESSING = "*`\"' \t\r"


class Picked(NamedTuple):
    # The answer without that line.
    text: str
    labels: list[str]
    refused: list[str]


def how_to_pick(allowed: Sequence[str]) -> str:
    return (
        "To label it, end your answer with a line such as `Labels: one, another`. "
        f"Only these are added: {json.dumps(list(allowed), ensure_ascii=False)}."
    )


def picked_in(answer: str, allowed: Sequence[str]) -> Picked:
    text, _, last = answer.strip().rpartition("\n")
    if not allowed or not (line := _LINE.fullmatch(last)):
        return Picked(answer.strip(), [], [])
    known = {label.casefold(): label for label in allowed}
    named = dict.fromkeys(filter(None, (name.strip(_DRESSING).casefold() for name in line[1].split(","))))
    labels = [known[name] for name in named if name in known]
    return Picked(text.strip(), labels, [name for name in named if name not in known])
