"""Finds the saved automation that each entry of a file stands for, and the one that it follows."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from app.automations import templates
from app.automations.files.folder import Folder, name_of
from app.automations.triggers.chain import partner_in
from app.context import Context
from app.core.automation_files import SUFFIX
from app.core.automation_files.reading import Entry, did_you_mean, for_each
from app.core.definition import LOCAL_HOST, Definition
from app.core.groups import possible_titles
from app.core.problems import Invalid, NotFound
from app.store.tables import Automation, GroupSettings, read_definition


@dataclass(eq=False)
class Match:
    entry: Entry
    # None for an automation that is new.
    saved: Automation | None = None
    group_id: str | None = None
    # What it follows: another entry, or an automation that an earlier apply saved.
    source: "Match | Automation | None" = None

    @property
    def file(self) -> str:
        return self.entry.document.file

    @property
    def place(self) -> tuple[str, str | None]:
        return self.entry.fields.get("host", LOCAL_HOST), self.entry.fields.get("workspace")

    @property
    def name(self) -> str:
        return str(self.entry.fields.get("name") or name_of(self.file))


class Matching(NamedTuple):
    # Each comes after its source.
    matches: list[Match]
    # Automations whose workspace their file no longer lists, and those whose file has gone.
    unlisted: list[Automation]
    without_file: list[Automation]


# The automations of one file, by their workspaces.
Members = dict[str | None, Match | Automation]


def match_all(ctx: Context, folder: Folder, everything: Sequence[Automation]) -> Matching:
    by_file, unmanaged = defaultdict[str, list[Automation]](list), defaultdict[object, list[Automation]](list)
    for each in everything:
        if each.file:
            by_file[each.file].append(each)
        elif (definition := each.readable_definition) and not definition.cloud:
            unmanaged[definition.name, definition.host, definition.workspace].append(each)
    lost = [file for file in by_file if file not in folder.files and not os.path.lexists(file)]
    found, unlisted, group_ids = list[Match](), list[Automation](), set[str]()
    for file, entries in folder.files.items():
        matches = [Match(entry) for entry in entries]
        if file not in by_file:
            former = (each for each in lost if _was_in(ctx, matches[0], each, by_file.get(each, ())))
            file = next(former, file)
        unlisted += _assign(matches, by_file.pop(file, []))
        for match in matches:
            # Such as one that was exported to this file, and would otherwise run twice.
            if not match.saved and (twins := unmanaged[match.name, *match.place]):
                match.saved = twins.pop(0)
        if entries[0].group:
            _join_group(matches, taken=group_ids)
        found += matches
    without_file = [each for file, own in by_file.items() if folder.has_lost(file) for each in own]
    _find_sources(folder, found, everything)
    return Matching(_sources_first(found), unlisted, without_file)


def applied_draft(automation: Automation) -> Definition:
    """Returns what the automation's file said when it was last applied."""
    return read_definition(automation.file_draft or automation.config)


def _was_in(ctx: Context, match: Match, file: str, own: Sequence[Automation]) -> bool:
    """Returns whether a new file is a lost one that kept its name in another folder, or was only renamed."""
    given = match.entry.fields
    if own and match.entry.template:
        with suppress(NotFound):
            template = templates.find(ctx, match.entry.template).blueprint
            given = {"name": template.name, "prompt": template.prompt} | given
    for draft in map(applied_draft, own):
        likeness = draft.prompt == given.get("prompt"), (draft.host, draft.workspace) == match.place
        was_moved = any(likeness) and name_of(file) == name_of(match.file)
        if was_moved or (all(likeness) and draft.name == given.get("name", name_of(file))):
            return True
    return False


def _assign(matches: list[Match], own: list[Automation]) -> list[Automation]:
    """Pairs a file's entries with its automations by workspace. Returns the automations left over."""
    left = {each.id: each for each in own}
    by_place = {(draft.host, draft.workspace): each for each in own for draft in [applied_draft(each)]}
    for match in matches:
        if saved := by_place.get(match.place):
            match.saved = left.pop(saved.id)
    alone = [each for each in left.values() if each.group_id is None]
    if not (matches[0].entry.group or matches[0].saved) and alone:
        # A file with one workspace has been given another.
        matches[0].saved = left.pop(max(alone, key=lambda each: each.updated_at).id)
    return list(left.values())


def _join_group(matches: list[Match], *, taken: set[str]) -> None:
    """Keeps the group that they are in, unless another file has `taken` it."""
    present = (each.saved.group_id for each in matches if each.saved)
    taken.add(group_id := next((each for each in present if each and each not in taken), GroupSettings().id))
    for match in matches:
        match.group_id = group_id


def _find_sources(folder: Folder, matches: Sequence[Match], everything: Sequence[Automation]) -> None:
    """Resolves each `automation: NAME`."""
    files = defaultdict[str, Members](dict)
    for match in matches:
        files[match.file][match.place[1]] = match
    for each in everything:
        if each.file and each.file not in folder.files and not folder.has_lost(each.file):
            files[each.file][each.workspace] = each

    def resolve(match: Match) -> None:
        if match.entry.follows is not None:
            with match.entry.placing_mistakes():
                match.source = _source_of(match, match.entry.follows, folder, files)

    for_each(matches, resolve)


def _source_of(match: Match, name: str, folder: Folder, files: Mapping[str, Members]) -> Match | Automation:
    if members := files.get(folder.file_named(name)):
        first, *others = members.values()
        return partner_in(members, match.place[1], name) if others or first.group_id else first
    # `audit (api)` names one member of a group, whatever the follower's own workspace is.
    stem = name.rpartition(" (")[0]
    members = files.get(folder.file_named(stem), {})
    titled = [each for workspace, each in members.items() if name in possible_titles(stem, str(workspace))]
    if len(titled) == 1:
        return titled[0]
    if members:
        raise Invalid(
            f"{len(titled)} members fit {name!r}. Name exactly one, with more of its path if need be.",
            field="trigger.automation",
        )
    fix = did_you_mean(name, map(name_of, files)) or "Add it, or name another."
    raise Invalid(f"There is no file {name}{SUFFIX}. {fix}", field="trigger.automation")


def _sources_first(matches: Sequence[Match]) -> list[Match]:
    graph = {match: [match.source] if isinstance(match.source, Match) else [] for match in matches}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle: list[Match] = error.args[1]
        names = " → ".join(name_of(each.file) for each in circle)
        message = f"These would start each other in a circle: {names}. Give one another trigger."
        raise circle[0].entry.refusal(message, "trigger.automation") from None
