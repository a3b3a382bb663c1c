"""Reports what is wrong in automation files, each mistake with its file, line and field."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

from pydantic_core import ErrorDetails

from app.core.definition import DEFAULTS
from app.core.fields import as_invalid
from app.core.problems import Invalid
from app.core.triggers import TRIGGER_TYPES

T = TypeVar("T")
R = TypeVar("R")
MISTAKES_SHOWN = 30
# What other formats call these fields.
_OTHER_NAMES = {"schedule": "trigger", "on": "trigger", "cron": "expression", "timeZone": "zone"}
_MAPPING = "Write its fields below it, indented, each as `name: value`."
_LIST = "Write a list, such as [one, two], or each item on a line of its own after `- `."
_WORDS = {
    "missing": "This is missing. Add it.",
    "union_tag_not_found": "Its `kind` is missing. Add one, such as `kind: daily`.",
    "timezone_aware": "Add the offset from UTC, as in 2030-01-31T09:00+01:00, or Z for UTC.",
    "bool_parsing": "Write true or false.",
    "int_parsing": "Write a whole number, with no unit or separator.",
    "float_parsing": "Write a number, such as 2.5, with no unit.",
    "string_type": "Write one value. If it starts with [ or {, or holds `: `, put it in quotes.",
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), _MAPPING),
    **dict.fromkeys(("tuple_type", "list_type"), _LIST),
}


class Mistake(NamedTuple):
    file: str
    line: int
    field: str | None
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (f"{self.file}:{self.line}", self.field, self.message)))


class FilesRefused(Invalid):
    def __init__(self, *mistakes: Mistake) -> None:
        # The members of a group repeat the mistakes of their file.
        self.mistakes = sorted(set(mistakes), key=lambda each: (each.file, each.line, str(each)))
        lines = [str(each) for each in self.mistakes[:MISTAKES_SHOWN]]
        if more := len(self.mistakes) - len(lines):
            lines.append(f"There are {more:,} more.")
        super().__init__("\n".join([*lines, "Nothing was applied."]))


def for_each(items: Iterable[T], step: Callable[[T], R]) -> list[R]:
    """Returns each item's result, or raises the mistakes of all, so that the user sees them at once."""
    results, mistakes = [], []
    for item in items:
        try:
            results.append(step(item))
        except FilesRefused as refusal:
            mistakes += refusal.mistakes
    if mistakes:
        raise FilesRefused(*mistakes)
    return results


def did_you_mean(typed: str, names: Iterable[str]) -> str | None:
    known = list(names)
    if _OTHER_NAMES.get(typed) in known:
        return f"Did you mean `{_OTHER_NAMES[typed]}`?"
    nearest = get_close_matches(typed[:100].lower(), known, n=1, cutoff=0.5)
    return f"Did you mean `{nearest[0]}`?" if nearest else None


def in_words(error: ErrorDetails, *, top_fields: Sequence[str]) -> str:
    """Explains an error to someone who writes YAML. `top_fields` are those that a file can have."""
    kind, (*parents, name), context = error["type"], error["loc"], error.get("ctx", {})
    if kind == "extra_forbidden":
        known = _fields_within(str(parents[-1])) if parents else top_fields
        return f"Unknown field. {did_you_mean(str(name), known) or 'Remove it.'}"
    if error["input"] is None:
        return "This has no value. Give one, or remove the line."
    if kind in ("enum", "literal_error", "union_tag_invalid"):
        choices = re.findall(r"'([^']*)'", context.get("expected") or context["expected_tags"])
        typed = str(context.get("tag", error["input"]))
        hint = did_you_mean(typed, choices)
        return " ".join(
            filter(None, (f"{typed[:60]!r} is unknown.", hint, f"Choose from {', '.join(choices)}."))
        )
    return _WORDS.get(kind) or str(as_invalid(error))


def _fields_within(parent: str) -> list[str]:
    """Returns the fields of a nested model, which pydantic's path names by its field or its kind."""
    return list((TRIGGER_TYPES.get(parent) or type(getattr(DEFAULTS, parent))).model_fields)
