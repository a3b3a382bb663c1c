"""Writes every automation as a file that `apply` reads, with one file for each group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from app.automations.files.folder import name_of
from app.automations.pairing import followed_id
from app.context import Context
from app.core.automation_files import SUFFIX
from app.core.automation_files.writing import write_file
from app.core.blueprints.writing import id_from
from app.core.groups import member_title
from app.core.problems import Conflict, Problem
from app.core.text.secrets import Mask
from app.core.triggers import Once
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
    files = {each.id: (name, each) for name, members in named.items() for each in members}
    export, mask = Export(), Mask(ctx.secrets())
    for name, members in named.items():
        ids = [each.id for each in members]
        try:
            export.files.append(ExportedFile(name + SUFFIX, _text_of(members, files, mask), ids))
        except Problem as problem:
            export.left_out.append(LeftOut(ids, members[0].shared_name, str(problem)))
    return export


def _by_file_name(groups: list[list[Automation]]) -> dict[str, list[Automation]]:
    """Names each after its file or else after itself. Files keep their names, so they choose first."""
    named, taken = {}, set()
    for members in sorted(groups, key=lambda members: (members[0].file is None, not members[0].enabled)):
        first = members[0]
        stem = name_of(first.file) if first.file else id_from(first.shared_name)
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        name = next(each for each in names if each.casefold() not in taken)
        named[name] = members
        taken.add(name.casefold())
    return named


def _text_of(members: Sequence[Automation], files: Mapping[int, tuple[str, Automation]], mask: Mask) -> str:
    if members[0].is_on_github:
        raise Conflict("A cloud automation lives on GitHub. Duplicate it as a local one to export it.")
    if any(mask.finds(each.config) for each in members):
        raise Conflict("It holds the value of a secret. Take that out, and name the secret under `secrets`.")
    return write_file(
        # One that has had its only run is done, and nothing can be enabled for a time that has passed.
        [each.definition.changed(enabled=False) if _is_done(each) else each.definition for each in members],
        as_group=members[0].group_id is not None,
        follows=[_followed_by(each, files) for each in members],
    )


def _is_done(automation: Automation) -> bool:
    return isinstance(automation.definition.trigger, Once) and automation.next_run_at is None


def _followed_by(follower: Automation, files: Mapping[int, tuple[str, Automation]]) -> str | None:
    if (wanted := followed_id(follower.definition)) is None:
        return None
    if wanted not in files:
        raise Conflict("The automation that it followed was deleted. Give it another trigger.")
    name, source = files[wanted]
    is_implied = source.group_id is None or source.workspace == follower.workspace
    return name if is_implied else member_title(name, str(source.workspace))
