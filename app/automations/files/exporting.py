"""Writes every automation as a file that `apply` reads, with one file for each group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from app.automations.files.folder import name_of
from app.automations.sharing import require_exportable
from app.automations.triggers.chain import followed_id
from app.context import Context
from app.core.automation_files import SUFFIX
from app.core.automation_files.writing import Described, write_file
from app.core.blueprints import id_from
from app.core.definition import Definition
from app.core.groups import title
from app.core.problems import Conflict, Problem
from app.core.text.secrets import Mask
from app.core.triggers import Once
from app.store import automations, groups
from app.store.groups import Group
from app.store.tables import Automation

# Each automation by its id, with the NAME of its file.
Files = Mapping[int, tuple[str, Automation]]


@dataclass(frozen=True)
class ExportedFile:
    file_name: str
    text: str
    automation_ids: list[int]


@dataclass(frozen=True)
class LeftOut:
    automation_ids: list[int]
    name: str
    why: str


@dataclass(frozen=True)
class Export:
    files: list[ExportedFile] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


def export_all(ctx: Context) -> Export:
    together = defaultdict[str | int, list[Automation]](list)
    with ctx.db.read() as tx:
        everything = automations.everything(tx)
        found = groups.of_each(tx, everything)
    for each in everything:
        together[each.group_or_id].append(each)
    # Files keep their names, so they choose first.
    ordered = sorted(together.values(), key=lambda members: (members[0].file is None, not members[0].enabled))
    named, taken = [], set[str]()
    for members in ordered:
        first, group = members[0], found.get(members[0].group_id)
        name = group.settings.name if group else first.name
        named.append(
            (name, _free(name_of(first.file) if first.file else id_from(name), taken), group, members)
        )
    files = {each.id: (stem, each) for _, stem, _, members in named for each in members}
    mask = Mask(ctx.secrets())
    while True:
        export = Export()
        for name, stem, group, members in named:
            ids = [each.id for each in members]
            try:
                export.files.append(ExportedFile(stem + SUFFIX, _text_of(group, members, files, mask), ids))
            except Problem as problem:
                export.left_out.append(LeftOut(ids, name, str(problem)))
        # Leaving one out leaves out those that follow it, and then theirs.
        written = {each: files[each] for file in export.files for each in file.automation_ids}
        if len(written) == len(files):
            return export
        files = written


def _free(stem: str, taken: set[str]) -> str:
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    name = next(each for each in names if each.casefold() not in taken)
    taken.add(name.casefold())
    return name


def _text_of(group: Group | None, members: Sequence[Automation], files: Files, mask: Mask) -> str:
    configs = [group.row.config if group else "", *(each.config for each in members)]
    require_exportable(members[0].definition, configs, mask)
    described = []
    for each in members:
        # One that has had its only run is done, and nothing can be enabled for a time that has passed.
        is_done = isinstance(each.definition.trigger, Once) and each.next_run_at is None
        definition = each.definition.changed(enabled=each.enabled and not is_done)
        described.append(Described(definition, _followed_by(definition, files), each.needs_review))
    if not group:
        return write_file(described[0])
    follows = _followed_by(group.settings, files, whole_group=bool(group.partners))
    return write_file(Described(group.settings, follows, group.row.needs_review), described)


def _followed_by(follower: Definition, files: Files, *, whole_group: bool = False) -> str | None:
    if (wanted := followed_id(follower)) is None:
        return None
    if wanted not in files:
        raise Conflict(
            "The automation that it follows is deleted or left out. Mend that, or change the trigger."
        )
    name, source = files[wanted]
    is_implied = whole_group or source.group_id is None or source.workspace == follower.workspace
    return name if is_implied else title(name, source.label)
