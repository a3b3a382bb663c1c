"""Writes every automation as a file that `apply` reads, with one file for each group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from app.automations.files.folder import name_of
from app.context import Context
from app.core.automation_files import SUFFIX
from app.core.automation_files.writing import write_file
from app.core.blueprints.writing import id_from
from app.core.problems import Conflict, Problem
from app.core.secrets import Mask
from app.store import automations
from app.store.tables import Automation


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
        for each in automations.everything(tx):
            together[each.group_id or each.id].append(each)
    named = _by_file_name(list(together.values()))
    file_names = {each.id: name for name, members in named.items() for each in members}
    export, mask = Export(), Mask(ctx.settings.secret_values())
    for name, members in named.items():
        ids = [each.id for each in members]
        try:
            export.files.append(ExportedFile(name + SUFFIX, _text_of(members, file_names, mask), ids))
        except Problem as problem:
            export.left_out.append(LeftOut(ids, members[0].name, str(problem)))
    return export


def _by_file_name(groups: list[list[Automation]]) -> dict[str, list[Automation]]:
    """Names each after its file or else after itself. Files keep their names, so they choose first."""
    named, taken = {}, set()
    for members in sorted(groups, key=lambda members: (members[0].file is None, not members[0].enabled)):
        first = members[0]
        stem = name_of(first.file) if first.file else id_from(_shared_name(first))
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        name = next(each for each in names if each.casefold() not in taken)
        named[name] = members
        taken.add(name.casefold())
    return named


def _shared_name(automation: Automation) -> str:
    return automation.name.rpartition(" (")[0] if automation.group_id else automation.name


def _text_of(members: Sequence[Automation], file_names: dict[int, str], mask: Mask) -> str:
    definitions = [each.definition for each in members]
    if members[0].is_on_github:
        raise Conflict("A cloud automation lives on GitHub. Duplicate it as a local one to export it.")
    if any(mask.apply(each.config) != each.config for each in members):
        raise Conflict("It holds the value of a secret. Take that out, and name the secret under `secrets`.")
    return write_file(definitions, as_group=members[0].group_id is not None, file_names=file_names)
