"""Keeps chains whole: an automation follows one that exists, and never, through others, itself."""

from collections.abc import Mapping
from datetime import datetime
from typing import TypeVar
from zoneinfo import ZoneInfo

from sqlmodel import Session

from app.core.definition import Definition
from app.core.problems import Invalid
from app.core.triggers import After
from app.runs.event_queue import drop_waiting
from app.store import automations
from app.store.tables import Automation

FIELD = "trigger.automation_id"

Member = TypeVar("Member")


def followed_id(definition: Definition) -> int | None:
    return definition.trigger.automation_id if isinstance(definition.trigger, After) else None


def partner_in(group: Mapping[str | None, Member], workspace: str | None, name: str) -> Member:
    """Returns the member of a followed group that works in the follower's own workspace."""
    if workspace not in group:
        raise Invalid(
            f"The group {name!r} has no member in {workspace or 'Chat'}, so nothing would start this one. "
            "Add that folder to the group or correct its spelling there, or leave it out here.",
            field=FIELD,
        )
    return group[workspace]


def on_save(tx: Session, automation: Automation, before: Definition | None, *, now: datetime) -> None:
    """Refuses a missing source or a circle, and drops the starts that an earlier source has queued."""
    trigger = automation.definition.trigger
    is_another = before is None or before.trigger != trigger
    if is_another and before and isinstance(before.trigger, After):
        drop_waiting(tx, automation, now=now)
    if isinstance(trigger, After) and (is_another or automation.enabled):
        _require_source(tx, trigger)
        _require_no_circle(tx, automation)


def pause_followers(tx: Session, deleted: Automation, *, now: datetime, zone: ZoneInfo) -> None:
    for follower, _ in automations.followers(tx, deleted.id):
        automations.define(tx, follower, follower.definition.changed(enabled=False), now=now, zone=zone)
        follower.paused_because = f"It followed {deleted.name}, which was deleted. Choose another trigger."


def _require_source(tx: Session, trigger: After) -> None:
    if (source := tx.get(Automation, trigger.automation_id)) is None:
        raise Invalid(
            f"There is no automation {trigger.automation_id}. Choose the one to follow.", field=FIELD
        )
    if source.definition.cloud:
        raise Invalid(
            f"{source.name} runs in the cloud, and cannot start another. Choose a local one.", field=FIELD
        )


def _require_no_circle(tx: Session, automation: Automation) -> None:
    chain = [automation]
    while isinstance(trigger := chain[-1].definition.trigger, After) and (
        source := tx.get(Automation, trigger.automation_id)
    ):
        if source in chain:
            names = " follows ".join(each.name for each in (*chain, source))
            raise Invalid(
                f"This would make a circle: {names}. Give one of them another trigger.", field=FIELD
            )
        chain.append(source)
