"""Reads and writes automations."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, false, true
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select

from app.core.definition import Definition
from app.core.groups import folder_labels
from app.core.problems import Conflict, NotFound
from app.core.slots import next_due
from app.core.triggers import After, CronSchedule, Schedule
from app.store.pages import Listing, page_of
from app.store.tables import Automation
from app.store.tables.columns import MAX_ID

_other = aliased(Automation)
# Its oldest enabled member if it has one, so that the group is listed among the enabled automations.
_LEADS_ITS_GROUP = col(Automation.id) == (
    select(_other.id)
    .where(_other.group_id == Automation.group_id)
    .order_by(col(_other.enabled).desc(), col(_other.id))
    .limit(1)
    .scalar_subquery()
)


def get(tx: Session, automation_id: int) -> Automation:
    if automation_id <= MAX_ID and (automation := tx.get(Automation, automation_id)):
        return automation
    raise NotFound(f"There is no automation {automation_id}. It may have been deleted.")


def define(
    tx: Session, automation: Automation, definition: Definition, *, now: datetime, zone: ZoneInfo
) -> None:
    """Writes a definition, and updates the due time and all else that depends on it. Every save uses this."""
    before = automation.definition if automation.config else None
    resumes = definition.enabled and automation.paused_because is not None
    if before is None or resumes or _timing(before) != _timing(definition):
        trigger = definition.trigger
        follows_machine = isinstance(trigger, Schedule) and not isinstance(trigger, CronSchedule)
        automation.next_run_at = next_due(definition, after=now, machine_zone=zone)
        automation.followed_zone = zone.key if follows_machine and automation.next_run_at else None
    if before is not None:
        automation.revision += 1
        if (before.host, before.workspace) != (definition.host, definition.workspace):
            automation.last_commit = automation.last_success_at = None
        if resumes or (definition.enabled and not before.enabled):
            automation.failure_streak, automation.paused_because = 0, None
    automation.config = definition.model_dump_json()
    automation.set_name(definition.name, automation.label)
    automation.enabled, automation.workspace = definition.enabled, definition.workspace
    automation.trigger_kind, automation.updated_at = definition.trigger.kind, now
    tx.add(automation)
    tx.flush()


def _timing(definition: Definition) -> object:
    return definition.enabled, definition.trigger, definition.ends_at


def followers(tx: Session, automation_id: int) -> Iterator[tuple[Automation, After]]:
    """Yields the automations that this one's runs start, each with its trigger."""
    chained = select(Automation).where(Automation.trigger_kind == "after").order_by(col(Automation.id))
    for each in tx.exec(chained).all():
        # One that cannot be read must not keep every run from being recorded.
        with suppress(Conflict):
            if (
                isinstance(trigger := each.definition.trigger, After)
                and trigger.automation_id == automation_id
            ):
                yield each, trigger


def named_like(text: str) -> ColumnElement[bool]:
    return col(Automation.sort_name).contains(text.strip().casefold(), autoescape=True)


def listed(
    tx: Session, *, name: str = "", limit: int, one_for_each_group: bool = False
) -> Sequence[Automation]:
    """Returns automations for display: enabled ones first, then by name."""
    query = select(Automation).order_by(Automation.sort_name, col(Automation.id))
    if name:
        query = query.where(named_like(name))
    if one_for_each_group:
        query = query.where(col(Automation.group_id).is_(None) | _LEADS_ITS_GROUP)
    # Two queries, since each reads the index in its order and one would sort every automation.
    enabled = tx.exec(query.where(Automation.enabled == true()).limit(limit)).all()
    return [*enabled, *tx.exec(query.where(Automation.enabled == false()).limit(limit - len(enabled)))]


def everything(tx: Session) -> Sequence[Automation]:
    return tx.exec(select(Automation).order_by(col(Automation.id))).all()


def by_age(tx: Session, *, cursor: int | None, limit: int) -> Listing[Automation]:
    query = select(Automation).where(Automation.id > min(cursor or 0, MAX_ID)).order_by(col(Automation.id))
    return page_of(tx.exec(query.limit(limit + 1)).all(), limit, lambda automation: automation.id)


def names(tx: Session) -> dict[int, str]:
    return dict(tx.exec(select(Automation.id, Automation.name).order_by(Automation.sort_name)).all())


def soonest(tx: Session, *, limit: int) -> Sequence[Automation]:
    query = select(Automation).where(col(Automation.next_run_at).is_not(None))
    return tx.exec(query.order_by(col(Automation.next_run_at)).limit(limit)).all()


def recent_workspaces(tx: Session, *, limit: int | None) -> list[str]:
    query = select(Automation.workspace).group_by(col(Automation.workspace))
    return list(filter(None, tx.exec(query.order_by(func.max(Automation.updated_at).desc()).limit(limit))))


def workspace_labels(tx: Session) -> dict[str, str]:
    """Returns what the pages call each workspace: its last name, and more if another has the same."""
    return folder_labels({folder for folder in tx.exec(select(Automation.workspace).distinct()) if folder})
