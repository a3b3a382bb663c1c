"""Finds the saved automation that each entry of a file stands for, and the one that it follows."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from app.automations import templates
from app.automations.files.folder import Folder, name_of
from app.automations.triggers.chain import partner_in
from app.context import Context
from app.core.automation_files import SUFFIX
from app.core.automation_files.mistakes import Mistakes, did_you_mean
from app.core.automation_files.reading import Entry
from app.core.definition import LOCAL_HOST, Definition
from app.core.groups import possible_titles
from app.core.problems import Invalid, Problem
from app.store.tables import Automation, GroupSettings, read_definition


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
        if entries[0].group:
            _join_group(matches, taken=group_ids)
        found.matches += matches
    found.without_file = [each for file, own in by_file.items() if folder.has_lost(file) for each in own]
    return found


# What an entry can follow: another entry, or an automation that an earlier apply saved.
Source = Match | Automation
# The automations of one file, by their workspaces.
Members = dict[str | None, Source]
Chains = dict[Match, Source | None]


def in_order(folder: Folder, matches: Sequence[Match], everything: Sequence[Automation]) -> Chains:
    """Resolves each `automation: NAME`, and orders the entries so that each comes after its source."""
    files = defaultdict[str, Members](dict)
    for match in matches:
        files[match.file][match.place[1]] = match
    for each in everything:
        if each.file and each.file not in folder.files and not folder.has_lost(each.file):
            files[each.file][each.workspace] = each

    chains, mistakes = dict[Match, Source | None].fromkeys(matches), Mistakes()
    for match in matches:
        if match.entry.follows is not None:
            with mistakes.collecting(), match.entry.placing_mistakes():
                chains[match] = _source_of(match, match.entry.follows, folder, files)
    mistakes.raise_any()
    return {match: chains[match] for match in _sorted(chains)}


def _source_of(match: Match, name: str, folder: Folder, files: Mapping[str, Members]) -> Source:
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


def _sorted(chains: Chains) -> list[Match]:
    graph = {match: [before] if isinstance(before, Match) else [] for match, before in chains.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle: list[Match] = error.args[1]
        names = " → ".join(name_of(each.file) for each in circle)
        raise circle[0].entry.refusal(
            f"These would start each other in a circle: {names}. Give one another trigger.",
            "trigger.automation",
        ) from None


def applied_draft(automation: Automation) -> Definition:
    """Returns what the automation's file said when it was last applied."""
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


def _readable(automation: Automation) -> Definition | None:
    try:
        return None if automation.is_on_github else automation.definition
    except Problem:
        return None
