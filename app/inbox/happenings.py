"""Adds up what has happened since a time, and remembers the times from which the user is told of it."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import ColumnElement, Text, case, cast
from sqlalchemy import select as select_columns
from sqlmodel import Session, col, func, select

from app.core.runs.findings import FindingState
from app.core.runs.statuses import Cause, Reason, Status
from app.store.runs import HAS_ENDED
from app.store.tables import Automation, Bookmark, Change, ChangeState, Finding, Run


class Moment(StrEnum):
    LAST_LOOK = "last_look"
    # The last look of the visit before the present one.
    LAST_VISIT = "last_visit"
    # The morning brief has covered all that came before.
    LAST_BRIEF = "last_brief"
    # When the brief's time was set. None is owed for an earlier day.
    BRIEF_CHOSEN = "brief_chosen"


def time_of(tx: Session, moment: Moment) -> datetime | None:
    bookmark = tx.get(Bookmark, moment.value)
    return bookmark.at if bookmark else None


def remember(tx: Session, moment: Moment, at: datetime) -> None:
    tx.merge(Bookmark(name=moment.value, at=at))


class Ended(NamedTuple):
    """The runs that ended with one status and reason."""

    status: Status
    reason: Reason | None
    runs: int
    with_warnings: int
    usd: float | None
    # Those in which an agent worked, and did not say what that cost.
    unpriced: int


class Skipped(NamedTuple):
    reason: Reason
    are_events: bool
    automation_name: str
    slots: int


def ended(tx: Session, since: datetime, until: datetime) -> list[Ended]:
    unpriced = case((col(Run.usd).is_(None) & col(Run.session_id).is_not(None), 1))
    by = col(Run.status), col(Run.reason)
    query = select_columns(
        *by, func.count(), func.count(col(Run.warnings)), func.sum(Run.usd), func.count(unpriced)
    )
    query = query.where(_ended_between(since, until)).group_by(*by)
    return [Ended(*row) for row in tx.connection().execute(query)]


def skipped(tx: Session, since: datetime, until: datetime) -> list[Skipped]:
    """Returns the slots that were due and did not run, by reason and automation, the most first."""
    # The cast keeps SQLite from walking every run that was ever skipped.
    is_skipped = cast(Run.status, Text) == Status.SKIPPED.value
    slots = func.sum(func.coalesce(Run.missed_count, 1))
    are_events = col(Run.cause).in_((Cause.EVENT, Cause.WEBHOOK, Cause.CHAIN)).label("are_events")
    query = (
        select(Run.reason, are_events, Automation.name, slots)
        .join(Automation)
        .where(_ended_between(since, until), is_skipped, Run.reason != Reason.NOTHING_NEW)
        .group_by(col(Run.reason), are_events, col(Automation.id))
    )
    return [Skipped(*row) for row in tx.connection().execute(query.order_by(slots.desc(), Automation.name))]


def paused_automations(tx: Session) -> Sequence[str]:
    paused = select(Automation.name).where(col(Automation.enabled).is_(False))
    return tx.exec(
        paused.where(col(Automation.paused_because).is_not(None)).order_by(Automation.sort_name)
    ).all()


def changes_to_review(tx: Session) -> Sequence[bool]:
    """Returns, for each change that awaits review, whether it is Checked and has no warnings."""
    query = select(col(Run.checked) & col(Run.warnings).is_(None)).select_from(Change).join(Run)
    return tx.exec(query.where(Change.state == ChangeState.AWAITING_REVIEW, HAS_ENDED)).all()


def count_resolved(tx: Session, since: datetime) -> int:
    resolved = Finding.state == FindingState.RESOLVED, col(Finding.closed_at) > since
    return tx.exec(select(func.count()).where(*resolved)).one()


def _ended_between(since: datetime, until: datetime) -> ColumnElement[bool]:
    # Adding 0 keeps the planner on the index of times. Trials and assistant conversations are left out.
    return (
        (col(Run.finished_at) > since)
        & (col(Run.finished_at) <= until)
        & (col(Run.automation_id) + 0).is_not(None)
    )
