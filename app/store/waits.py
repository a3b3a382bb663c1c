"""Reads and writes the runs that wait for another attempt, and the outages that they wait out."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, select

from app.core.runs.statuses import Status, WaitingFor
from app.store.tables import OngoingOutage, Postponement, Run

SOON = timedelta(seconds=10)


def is_due(now: datetime | ColumnElement[datetime]) -> ColumnElement[bool]:
    """Selects the runs that need not wait any longer."""
    return col(Run.id).not_in(select(Postponement.run_id).where(Postponement.retry_at > now))


def pending(tx: Session) -> Sequence[Postponement]:
    return tx.exec(select(Postponement).join(Run).where(Run.status == Status.PENDING)).all()


def forget(tx: Session, run_id: int) -> None:
    if postponement := tx.get(Postponement, run_id):
        tx.delete(postponement)


def note_outage(tx: Session, automation_id: int, *, now: datetime) -> OngoingOutage:
    outage = tx.get(OngoingOutage, automation_id) or OngoingOutage(automation_id=automation_id, since=now)
    tx.add(outage)
    return outage


def end_outage(tx: Session, automation_id: int | None, *, now: datetime) -> None:
    """The other runs that wait for the network try again, since theirs may have been the same outage."""
    if automation_id and (outage := tx.get(OngoingOutage, automation_id)):
        tx.delete(outage)
        for each in pending(tx):
            if each.wait.waiting_for is WaitingFor.NETWORK:
                each.retry_at = min(each.retry_at, now + SOON)


def outage_last_reported_at(tx: Session) -> datetime | None:
    return tx.exec(select(func.max(OngoingOutage.reported_at))).one()


def held_by_outage(tx: Session, *, now: datetime) -> set[int]:
    return set(tx.exec(select(OngoingOutage.automation_id).where(col(OngoingOutage.held_until) > now)))


def outages_waited_out(tx: Session) -> Sequence[tuple[datetime, Postponement]]:
    """Returns the runs that wait for the network, each with the start of its outage, the oldest first."""
    query = select(OngoingOutage.since, Postponement).select_from(Postponement).join(Run)
    # Adding 0 has SQLite start from the few postponements, and not from every run.
    query = query.join(OngoingOutage, col(OngoingOutage.automation_id) == col(Run.automation_id) + 0)
    query = query.where(col(Run.id).in_(select(Postponement.run_id)))
    return tx.exec(query.order_by(col(OngoingOutage.since))).all()
