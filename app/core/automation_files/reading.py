"""Reads a file into the automations that it describes: one, or one for each of its `workspaces`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field, ValidationError

from app.core.automation_files import SUFFIX
from app.core.automation_files.mistakes import FilesRefused, Mistake, for_each, in_words
from app.core.definition import Definition
from app.core.frontmatter import Frontmatter, Place, Unreadable, decoded, name_of, split
from app.core.groups import MOST_MEMBERS
from app.core.problems import Problem, Unavailable

# What a file has besides the fields of a definition.
OWN_FIELDS = ("workspaces", "template")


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
        words = in_words(each, top_fields=(*FileFields.model_fields, *OWN_FIELDS))
        mistake = entry.document.mistake(words, each["loc"], within=entry.place)
        is_absent = each["type"] == "missing" and len(each["loc"]) > 1
        yield mistake._replace(field=f"{mistake.field}.{each['loc'][-1]}") if is_absent else mistake
