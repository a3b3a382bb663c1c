"""Finds the saved automation that each entry of a file stands for."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from app.automations import templates
from app.automations.files.folder import Folder, name_of
from app.context import Context
from app.core.automation_files.reading import Entry
from app.core.definition import LOCAL_HOST, Definition
from app.core.groups import new_group_id
from app.core.problems import Problem
from app.store.tables import Automation, read_definition


@dataclass(eq=False)
class Match:
    file: str
    entry: Entry
    # None for an automation that is new.
    saved: Automation | None
    group_id: str | None = None

    @property
    def place(self) -> tuple[str, str | None]:
        return self.entry.fields.get("host", LOCAL_HOST), self.entry.fields.get("workspace")

    @property
    def name(self) -> str:
        return str(self.entry.fields.get("name") or name_of(self.file))


@dataclass
class Matching:
    matches: list[Match] = field(default_factory=list)
    # Automations whose workspace their file no longer lists, and those whose file has gone.
    unlisted: list[Automation] = field(default_factory=list)
    without_file: list[Automation] = field(default_factory=list)


def match_all(ctx: Context, folder: Folder, everything: Sequence[Automation]) -> Matching:
    by_file, unmanaged = defaultdict[str, list[Automation]](list), defaultdict[object, list[Automation]](list)
    for each in everything:
        if each.file:
            by_file[each.file].append(each)
        elif definition := _readable(each):
            unmanaged[definition.name, definition.host, definition.workspace].append(each)
    lost = _LostFiles(ctx, folder, by_file)

    found, group_ids = Matching(), set[str]()
    for file, entries in folder.files.items():
        matches = [Match(file, entry, None) for entry in entries]
        own = by_file.pop(file, None) or by_file.pop(lost.take_former_path(matches[0]), [])
        found.unlisted += _assign(matches, own)
        for match in matches:
            # Such as one that was exported to this file, and would otherwise run twice.
            if not match.saved and (twins := unmanaged[match.name, *match.place]):
                match.saved = twins.pop(0)
        if entries[0].in_group:
            _join_group(matches, taken=group_ids)
        found.matches += matches
    found.without_file = [each for file, own in by_file.items() if folder.has_lost(file) for each in own]
    return found


def applied_draft(automation: Automation) -> Definition:
    """What its file said when it was last applied."""
    return read_definition(automation.file_draft or automation.config)


class _LostFiles:
    """Files that manage automations and no longer exist. A new file may be one of them under another path."""

    def __init__(self, ctx: Context, folder: Folder, by_file: Mapping[str, list[Automation]]) -> None:
        self._drafts = {
            file: [*map(applied_draft, own)]
            for file, own in by_file.items()
            if file not in folder.files and not os.path.lexists(file)
        }
        self._templates = (
            {each.key: each.blueprint for each in templates.list_all(ctx)} if self._drafts else {}
        )

    def take_former_path(self, match: Match) -> str:
        """Returns where the file was, if it kept its name in another folder, or was only renamed."""
        template = self._templates.get(match.entry.template or "")
        given = ({"name": template.name, "prompt": template.prompt} if template else {}) | match.entry.fields
        for file, drafts in self._drafts.items():
            for draft in drafts:
                likeness = draft.prompt == given.get("prompt"), (draft.host, draft.workspace) == match.place
                was_moved = any(likeness) and name_of(file) == name_of(match.file)
                if was_moved or (all(likeness) and draft.name == given.get("name", name_of(file))):
                    del self._drafts[file]
                    return file
        return ""


def _assign(matches: list[Match], own: list[Automation]) -> list[Automation]:
    """Pairs a file's entries with its automations by workspace. Returns the automations left over."""
    left = {each.id: each for each in own}
    by_place = {(draft.host, draft.workspace): each for each in own for draft in [applied_draft(each)]}
    for match in matches:
        if saved := by_place.get(match.place):
            match.saved = left.pop(saved.id)
    alone = [each for each in left.values() if each.group_id is None]
    if not (matches[0].entry.in_group or matches[0].saved) and alone:
        # A file with one workspace has been given another.
        matches[0].saved = left.pop(max(alone, key=lambda each: each.updated_at).id)
    return list(left.values())


def _join_group(matches: list[Match], *, taken: set[str]) -> None:
    """Keeps the group that they are in, unless another file has `taken` it."""
    present = (each.saved.group_id for each in matches if each.saved)
    taken.add(group_id := next((each for each in present if each and each not in taken), new_group_id()))
    for match in matches:
        match.group_id = group_id


def _readable(automation: Automation) -> Definition | None:
    try:
        return None if automation.is_on_github else automation.definition
    except Problem:
        return None
