"""Finds the saved automation that each entry of a file stands for."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from app.automations.files.folder import Folder, name_of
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


def match_all(folder: Folder, everything: Sequence[Automation]) -> Matching:
    by_file, unmanaged = defaultdict[str, list[Automation]](list), defaultdict[object, list[Automation]](list)
    for each in everything:
        if each.file:
            by_file[each.file].append(each)
        elif definition := _readable(each):
            unmanaged[definition.name, definition.host, definition.workspace].append(each)
    lost = [file for file in by_file if file not in folder.files and not os.path.lexists(file)]

    found, group_ids = Matching(), set[str]()
    for file, entries in folder.files.items():
        matches = [Match(file, entry, None) for entry in entries]
        own = by_file.pop(file, None) or by_file.pop(_moved_from(matches, lost, by_file), [])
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


def _moved_from(matches: list[Match], lost: list[str], by_file: dict[str, list[Automation]]) -> str:
    """Returns the lost file that a new one replaces: it kept its name in another folder, or was renamed."""
    first = matches[0]
    for file in lost:
        for draft in map(applied_draft, by_file.get(file, ())):
            is_same_job = draft.prompt == first.entry.fields.get("prompt")
            is_same_place = (draft.host, draft.workspace) == first.place
            has_same_name = draft.name == first.entry.fields.get("name", name_of(file))
            if name_of(file) == name_of(first.file) and (is_same_job or is_same_place):
                return file
            if is_same_job and is_same_place and has_same_name:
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
