"""Lets an agent that cannot write to GitHub choose labels: with a tool, or at the end of its answer."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Models wrap the labels in Markdown, in JSON or in a code block, or put them in a list below the word.
_ENDING = re.compile(
    r"""^(?:```\w*\n)? [ \t>#*_`{-]* (?:(?<=\{)\s+)? "? labels? [*_`"]* [ ]? :
    (?P<names> [*_\s]* (?:```\w*\n)? \[ [^\[\]]* \] [\s}`*_.]*
             | [*_ \t]* \n? (?:\n [ \t]* (?:[-*+•]|\d+[.)]) [ ] .*)+
             | .* (?:\n```)? )\Z""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_ENDING_CHARACTERS = 2000
_BULLET_OR_FENCE = re.compile(r"^\s*(?:(?:[-*+•]|\d+[.)]) |```\w*$)", re.MULTILINE)
_MARKUP = "*_`\"'“”[]{} \t\r"
_NO_LABEL = ("", "none", "n/a")


class LabelChoice(NamedTuple):
    # The answer without its labels.
    text: str
    labels: list[str]
    refused: list[str]


def how_to_pick(allowed: Sequence[str]) -> str:
    return (
        "To label it, call `choose_labels`, or end your answer with a line such as `Labels: one, another`. "
        f"Only these are added: {json.dumps(list(allowed), ensure_ascii=False)}."
    )


def picked_in(answer: str, allowed: Sequence[str], *, by_tool: Iterable[str] = ()) -> LabelChoice:
    answer = answer.replace("\r\n", "\n").strip()
    ending = _ENDING.search(answer, max(0, len(answer) - _ENDING_CHARACTERS)) if allowed else None
    # An answer may also end in a code sample that happens to have such a key.
    if ending and answer.count("```", 0, ending.start()) % 2:
        ending = None
    written = re.split("[,\n]", _BULLET_OR_FENCE.sub("", ending["names"])) if ending else []
    labels, refused = among(allowed, [*by_tool, *written])
    return LabelChoice(answer[: ending.start()].strip() if ending else answer, labels, refused)


def among(allowed: Sequence[str], names: Iterable[str]) -> tuple[list[str], list[str]]:
    """Returns the allowed labels that are named, and the names that are not allowed."""
    # A label may itself end in a full stop or a bracket, so one that is named exactly comes first.
    known = {_bare(label): label for label in allowed} | {label.casefold(): label for label in allowed}
    found = {name: known.get(name.strip().casefold()) or known.get(_bare(name)) for name in names}
    refused = (_bare(name) for name, label in found.items() if not label and _bare(name) not in _NO_LABEL)
    return list(dict.fromkeys(filter(None, found.values()))), list(dict.fromkeys(refused))


def _bare(name: str) -> str:
    return name.lstrip(_MARKUP).rstrip(_MARKUP + ".;!").casefold()
