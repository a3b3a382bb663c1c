"""Reports what is wrong in automation files, each mistake with its file, line and field."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from app.core.fields import as_invalid
from app.core.problems import Invalid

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


class Mistakes:
    """Collects the mistakes of several steps, so that the user sees them all at once."""

    def __init__(self) -> None:
        self._found: list[Mistake] = []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except FilesRefused as refusal:
            self._found += refusal.mistakes

    def raise_any(self) -> None:
        if self._found:
            raise FilesRefused(*self._found)


def did_you_mean(typed: str, names: Iterable[str]) -> str | None:
    known = list(names)
    if _OTHER_NAMES.get(typed) in known:
        return f"Did you mean `{_OTHER_NAMES[typed]}`?"
    nearest = get_close_matches(typed[:100].lower(), known, n=1, cutoff=0.5)
    return f"Did you mean `{nearest[0]}`?" if nearest else None


def in_words(error: ErrorDetails, model: type[BaseModel], *, other_fields: Sequence[str]) -> str:
    """Explains an error of `model` to someone who writes YAML. `other_fields` are valid beside its own."""
    kind, (*parents, name), context = error["type"], error["loc"], error.get("ctx", {})
    if kind == "extra_forbidden":
        known = [*_fields_at(model, parents), *(() if parents else other_fields)]
        return f"Unknown field. {did_you_mean(str(name), known) or 'Remove it.'}"
    if error["input"] is None:
        return "This has no value. Give one, or remove the line."
    if kind in ("enum", "literal_error", "union_tag_invalid"):
        choices = re.findall(r"'([^']*)'", context.get("expected") or context["expected_tags"])
        typed = str(context.get("tag", error["input"]))
        words = (
            f"{typed[:60]!r} is unknown.",
            did_you_mean(typed, choices),
            f"Choose from {', '.join(choices)}.",
        )
        return " ".join(filter(None, words))
    return _WORDS.get(kind) or str(as_invalid(error))


def _fields_at(model: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    models = [model]
    for part in path:
        if len(models) > 1:
            # In a union, pydantic's path names the chosen kind next.
            models = [each for each in models if each.model_fields["kind"].default == part]
        elif models and (field := models[0].model_fields.get(str(part))):
            models = list(_models_in(field.annotation))
    return [name for each in models for name in each.model_fields]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    for inner in get_args(annotation):
        yield from _models_in(inner)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
