"""Resolves `automation: NAME`, and orders the entries so that each is saved after the one it follows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from app.automations.files.folder import Folder, name_of
from app.automations.files.matching import Match
from app.automations.pairing import partner_in
from app.core.automation_files import SUFFIX
from app.core.automation_files.mistakes import Mistakes, did_you_mean
from app.core.groups import member_title
from app.core.problems import Invalid
from app.store.tables import Automation

# What an entry can follow: another entry, or an automation that an earlier apply saved.
Source = Match | Automation
# The automations of one file, by their workspaces.
Members = dict[str | None, Source]
Chains = dict[Match, Source | None]


def in_order(folder: Folder, matches: Sequence[Match], everything: Sequence[Automation]) -> Chains:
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
    titled = [each for workspace, each in members.items() if member_title(stem, str(workspace)) == name]
    if len(titled) == 1:
        return titled[0]
    if members:
        raise Invalid(f"{len(titled)} members fit {name!r}. Name exactly one.", field="trigger.automation")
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
