"""Pairs an automation that follows a group with the member that works in the same workspace."""

from collections.abc import Mapping
from typing import TypeVar

from app.context import Context
from app.core.definition import Definition
from app.core.problems import Invalid
from app.core.triggers import After
from app.store import automations
from app.store.tables import Automation

Member = TypeVar("Member")


def partner_in(group: Mapping[str | None, Member], workspace: str | None, name: str) -> Member:
    if workspace not in group:
        raise Invalid(
            f"The group {name!r} has no member in {workspace or 'Chat'}, so nothing would start this one. "
            "Add that folder to the group or correct its spelling there, or leave it out here.",
            field="trigger.automation_id",
        )
    return group[workspace]


def followed_id(definition: Definition) -> int | None:
    return definition.trigger.automation_id if isinstance(definition.trigger, After) else None


def following(definition: Definition, automation_id: int) -> Definition:
    return definition.changed(trigger=definition.trigger.model_copy(update={"automation_id": automation_id}))


def paired(ctx: Context, member: Definition) -> Definition:
    """Points a member's chain at its own partner, if it follows a member of another group."""
    with ctx.db.read() as tx:
        followed = tx.get(Automation, wanted) if (wanted := followed_id(member)) else None
        if not (followed and followed.group_id):
            return member
        group = {each.workspace: each for each in automations.members_of(tx, followed.group_id)}
    return following(member, partner_in(group, member.workspace, followed.shared_name).id)
