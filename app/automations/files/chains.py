"""Resolves `automation: NAME`, and orders the entries so that each is saved after the one it follows."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from app.automations.files.folder import Folder, name_of
from app.automations.files.matching import Match
from app.automations.pairing import partner_in
from app.core.automation_files import SUFFIX
from app.core.automation_files.mistakes import Mistakes, did_you_mean
from app.store.tables import Automation

# What each entry follows: another entry, an automation that an earlier apply saved, or nothing.
Chains = dict[Match, Match | Automation | None]


def in_order(folder: Folder, matches: Sequence[Match], everything: Sequence[Automation]) -> Chains:
    members = defaultdict[str, dict[str | None, Match | Automation]](dict)
    groups = {match.file for match in matches if match.group_id}
    for match in matches:
        members[match.file][match.place[1]] = match
    for each in everything:
        if each.file and each.file not in folder.files and not folder.has_lost(each.file):
            members[each.file][each.workspace] = each
            groups |= {each.file} if each.group_id else set()

    chains, mistakes = dict[Match, Match | Automation | None].fromkeys(matches), Mistakes()
    for match in matches:
        if (name := match.entry.follows) is None:
            continue
        with mistakes.collecting(), match.entry.placing_mistakes():
            if (file := folder.file_named(name)) not in members:
                fix = did_you_mean(name, map(name_of, members)) or "Add it, or name another."
                raise match.entry.refusal(f"There is no file {name}{SUFFIX}. {fix}", "trigger.automation")
            is_one = file not in groups and len(members[file]) == 1
            chains[match] = (
                next(iter(members[file].values()))
                if is_one
                else partner_in(members[file], match.place[1], name)
            )
    mistakes.raise_any()
    return {match: chains[match] for match in _sorted(chains)}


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
