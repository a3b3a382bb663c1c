"""Reads a group with its members, and keeps its row and their labels true to who is in it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sqlmodel import Session, col, or_, select

from app.core.definition import COMMAND_FIELDS, Definition, differing_fields
from app.core.github.trigger import GitHubTrigger
from app.core.groups import DETECTED, folder_labels, with_trigger
from app.core.problems import Conflict, NotFound
from app.store.tables import Automation, GroupSettings, read_definition


@dataclass(frozen=True)
class Group:
    row: GroupSettings
    members: list[Automation] = field(default_factory=list)
    # If it follows another group, the id of that one's member in each folder.
    partners: dict[str | None, int] = field(default_factory=dict)

    @property
    def settings(self) -> Definition:
        """What a new member gets. Where all members are enabled, or all disabled, so is the group."""
        settings = read_definition(self.row.config)
        if len(states := {each.enabled for each in self.members}) == 1:
            settings = settings.changed(enabled=states.pop())
        # The member that the trigger named may have left its group since.
        return with_trigger(settings, automation_id=min(self.partners.values(), default=None))

    def own_fields(self) -> dict[int, list[str]]:
        """Returns the fields in which each member differs. What it takes from its folder does not count."""
        settings, found = self.settings, {each.id: list[str]() for each in self.members}
        from_folder = {"workspace", *(name for name in COMMAND_FIELDS if getattr(settings, name) == DETECTED)}
        ignored = {"enabled", *from_folder, *(() if settings.base_branch else ["base_branch"])}
        for member in self.members:
            with suppress(Conflict):
                own = member.definition
                given = with_trigger(settings, automation_id=self.partners.get(member.workspace))
                if isinstance(given.trigger, GitHubTrigger) and not given.trigger.repository:
                    own = with_trigger(own, repository="")
                found[member.id] = [name for name in differing_fields(given, own) if name not in ignored]
        return found


def get(tx: Session, group_id: str) -> Group:
    if not (row := tx.get(GroupSettings, group_id)):
        raise NotFound(f"There is no group {group_id}. Its automations may have been deleted or separated.")
    return Group(row, members_of(tx, group_id), ids_by_folder(tx, row.follows_group))


def of_each(tx: Session, automations: Iterable[Automation]) -> dict[str | None, Group]:
    return {each: get(tx, each) for each in {each.group_id for each in automations} if each}


def members_of(tx: Session, group_id: str) -> list[Automation]:
    return list(
        tx.exec(select(Automation).where(Automation.group_id == group_id).order_by(col(Automation.id)))
    )


def ever_in(tx: Session, group_id: str) -> Sequence[Automation]:
    """Returns the members, and the automations whose folders were removed."""
    ever = or_(Automation.group_id == group_id, Automation.former_group_id == group_id)
    return tx.exec(select(Automation).where(ever).order_by(col(Automation.id))).all()


def ids_by_folder(tx: Session, group_id: str | None) -> dict[str | None, int]:
    return {each.workspace: each.id for each in members_of(tx, group_id)} if group_id else {}


def recount(tx: Session, group_id: str) -> None:
    """Labels each folder afresh, after one has come or gone. With its last member, the group goes too."""
    everyone, row = ever_in(tx, group_id), tx.get_one(GroupSettings, group_id)
    labels = folder_labels({str(each.workspace) for each in everyone})
    row.revision += 1
    if not any(each.group_id for each in everyone):
        tx.delete(row)
        labels = {}
    for each in everyone:
        each.set_name(each.shared_name, labels.get(str(each.workspace)))
