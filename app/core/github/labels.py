"""Lets an agent that cannot write to GitHub choose labels, by naming them on the last line of its answer."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

# Models often wrap the line in Markdown.
_LABELS_LINE = re.compile(r"[*_`\s]*labels?[*_`]*:(.*)", re.IGNORECASE)
_MARKUP_CHARACTERS = "*`\"' \t\r"


class LabelChoice(NamedTuple):
    # The answer without its line of labels.
    text: str
    labels: list[str]
    refused: list[str]


def how_to_pick(allowed: Sequence[str]) -> str:
    return (
        "To label it, end your answer with a line such as `Labels: one, another`. "
        f"Only these are added: {json.dumps(list(allowed), ensure_ascii=False)}."
    )


def picked_in(answer: str, allowed: Sequence[str]) -> LabelChoice:
    text, _, last = answer.strip().rpartition("\n")
    if not allowed or not (line := _LABELS_LINE.fullmatch(last)):
        return LabelChoice(answer.strip(), [], [])
    known = {label.casefold(): label for label in allowed}
    named = dict.fromkeys(
        filter(None, (name.strip(_MARKUP_CHARACTERS).casefold() for name in line[1].split(",")))
    )
    labels = [known[name] for name in named if name in known]
    return LabelChoice(text.strip(), labels, [name for name in named if name not in known])
