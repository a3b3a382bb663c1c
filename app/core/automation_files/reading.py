"""Reads a file into the automations that it describes, and names each mistake by its line and field."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeVar

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from app.core.automation_files import SUFFIX
from app.core.definition import DEFAULTS, Definition
from app.core.fields import as_invalid
from app.core.frontmatter import Frontmatter, Place, Unreadable, decoded, name_of, split
from app.core.groups import MOST_MEMBERS
from app.core.problems import Invalid, Problem, Unavailable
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
# What a file has besides the fields of a definition.
OWN_FIELDS = ("workspaces", "template")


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


class FileFields(Definition):
    needs_review: bool = Field(False, description="An agent wrote it, so it cannot run until it is reviewed.")


@dataclass
class Document:
    file: str
    # The frontmatter's, with the body as `prompt`.
    values: dict[str, Any]
    lines: dict[Place, int]

    def mistake(self, message: str, path: Sequence[str | int] = (), *, within: Place = ()) -> Mistake:
        """Places a mistake at the line of a field, or of the nearest thing around it that the file has."""
        found = place = within if path and (*within, path[0]) in self.lines else ()
        for part in path:
            # Validation's paths have parts that are not in the file, such as a trigger's kind.
            found = (*found, part) if (*found, part) in self.lines else found
        return Mistake(self.file, self.lines.get(found, 1), name_of(found[len(place) :] or path[:1]), message)


@dataclass
class Entry:
    """One automation of a file."""

    document: Document
    # Its item of `workspaces`, or nothing where the file has one automation.
    place: Place
    # Only those that the file gives, each converted to its type.
    fields: dict[str, Any]
    template: str | None
    # The NAME of the file whose automation starts this one.
    follows: str | None
    needs_review: bool = False
    # For a member, what the file says of the whole group.
    group: "Entry | None" = None

    def inherits(self, name: str) -> bool:
        """Returns whether a member takes this field from its group, and gives no other value itself."""
        assert self.group
        is_same = self.fields.get(name) == self.group.fields.get(name)
        return is_same and (name != "trigger" or self.follows == self.group.follows)

    def refusal(self, message: str, field: str | None = None) -> FilesRefused:
        path = field.split(".") if field else []
        if self.follows and field and field.endswith("automation_id"):
            path = ["trigger", "automation"]
        return FilesRefused(self.document.mistake(message, path, within=self.place))

    @contextmanager
    def placing_mistakes(self) -> Iterator[None]:
        """Gives any refusal inside it this entry's file and line."""
        try:
            yield
        except (FilesRefused, Unavailable):
            raise
        except Problem as problem:
            raise self.refusal(str(problem), getattr(problem, "field", None)) from None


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


def read_entries(data: bytes, *, file: str) -> list[Entry]:
    document = _document(data, file)
    entries = for_each(_members(document), lambda member: _entry(document, *member))
    if entries[0].place:
        shared = {name: value for name, value in document.values.items() if name != "workspaces"}
        # A group cannot be without these, even if each member has its own.
        example = min(entries, key=lambda each: each.fields.get("host") != shared.get("host")).fields
        needed = {name: example[name] for name in ("prompt", "agent", "workspace", "host") if name in example}
        group = _entry(document, (), needed | shared)
        entries = [replace(each, group=group) for each in entries]
    return entries


def _document(data: bytes, file: str) -> Document:
    try:
        above, body = split(text := decoded(data))
        frontmatter = Frontmatter(above)
    except Unreadable as cause:
        raise FilesRefused(Mistake(file, cause.line, cause.field, str(cause))) from None
    document = Document(file, frontmatter.values, frontmatter.lines)
    if body and "prompt" in document.values:
        raise FilesRefused(document.mistake("The file's body is a prompt too. Remove one.", ["prompt"]))
    if body:
        document.values["prompt"] = body
    document.lines.setdefault(("prompt",), 1 + text.rstrip().count("\n") - body.count("\n"))
    return document


def _members(document: Document) -> Iterator[tuple[Place, dict[str, Any]]]:
    shared = dict(document.values)
    if "workspaces" not in shared:
        yield (), shared
        return
    if "workspace" in shared:
        raise FilesRefused(document.mistake("The file has `workspaces` too. Remove one.", ["workspace"]))
    if not (isinstance(items := shared.pop("workspaces"), list) and 0 < len(items) <= MOST_MEMBERS):
        words = f"List 1 to {MOST_MEMBERS:,} folders, as in [api, web]."
        raise FilesRefused(document.mistake(words, ["workspaces"]))
    for index, item in enumerate(items):
        place, own = ("workspaces", index), item if isinstance(item, dict) else {"workspace": item}
        document.lines.setdefault((*place, "workspace"), document.lines[place])
        if not own.get("workspace"):
            words = "Give a folder, or `workspace: FOLDER` with the fields that differ for it."
            raise FilesRefused(document.mistake(words, place))
        yield place, shared | own


def _entry(document: Document, place: Place, values: dict[str, Any]) -> Entry:
    entry = Entry(document, place, {}, values.pop("template", None), None)
    if not isinstance(entry.template, str | None):
        raise entry.refusal("Write one template's id, such as nightly-fix.", "template")
    if values.get("cloud"):
        raise entry.refusal("A cloud automation lives on GitHub. Create it in the dashboard.", "cloud")
    if not (entry.template or "prompt" in values):
        raise entry.refusal("The prompt is missing. Write it below the second ---.", "prompt")
    if isinstance(trigger := values.get("trigger"), dict) and trigger.get("kind") == "after":
        entry.follows, values["trigger"] = _without_name(entry, trigger)
    try:
        checked = FileFields.model_validate({"prompt": "From the template."} | values)
    except ValidationError as error:
        raise FilesRefused(*_mistakes_of(error, entry)) from None
    entry.fields = {name: getattr(checked, name) for name in values}
    entry.needs_review = entry.fields.pop("needs_review", False)
    return entry


def _without_name(entry: Entry, trigger: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Returns the name in a chain, and the trigger with a stand-in for the id that applying will find."""
    others = dict(trigger)
    name = others.pop("automation", None)
    if name is None and "automation_id" in others:
        return None, others
    if not isinstance(name, str) or "automation_id" in others:
        words = f"Write `automation: NAME` for the file NAME{SUFFIX}, and no `automation_id`."
        raise entry.refusal(words, "trigger.automation")
    return name.removesuffix(SUFFIX), others | {"automation_id": 1}


def _mistakes_of(error: ValidationError, entry: Entry) -> Iterator[Mistake]:
    for each in error.errors():
        mistake = entry.document.mistake(_in_words(each), each["loc"], within=entry.place)
        is_absent = each["type"] == "missing" and len(each["loc"]) > 1
        yield mistake._replace(field=f"{mistake.field}.{each['loc'][-1]}") if is_absent else mistake


def _in_words(error: ErrorDetails) -> str:
    """Explains an error to someone who writes YAML."""
    kind, (*parents, name), context = error["type"], error["loc"], error.get("ctx", {})
    if kind == "extra_forbidden":
        known = _fields_within(str(parents[-1])) if parents else (*FileFields.model_fields, *OWN_FIELDS)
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
