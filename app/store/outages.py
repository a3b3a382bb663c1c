"""Reads and writes the outages that hold automations up."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlmodel import Session, col, func, select

from app.core.runs.statuses import WaitingFor
from app.store import turns
from app.store.tables import OngoingOutage, Run, Turn

SOON = timedelta(seconds=10)


def note(tx: Session, automation_id: int, *, now: datetime) -> OngoingOutage:
    outage = tx.get(OngoingOutage, automation_id) or OngoingOutage(automation_id=automation_id, since=now)
    tx.add(outage)
    return outage


def end(tx: Session, automation_id: int | None, *, now: datetime) -> None:
    """Ends an automation's outage. Other runs that wait for the network try again, as it may be the same."""
    if automation_id and (outage := tx.get(OngoingOutage, automation_id)):
        tx.delete(outage)
        for turn in turns.postponed(tx):
            if turn.wait and turn.wait.waiting_for is WaitingFor.NETWORK:
                turn.not_before = min(turn.not_before or now, now + SOON)


def last_reported_at(tx: Session) -> datetime | None:
    return tx.exec(select(func.max(OngoingOutage.reported_at))).one()


def held_automations(tx: Session, *, now: datetime) -> set[int]:
    return set(tx.exec(select(OngoingOutage.automation_id).where(col(OngoingOutage.held_until) > now)))


def waited_out(tx: Session) -> Sequence[tuple[datetime, Run]]:
    """Returns the runs that wait for the network, each with the start of its outage, the oldest first."""
    waiting = select(Turn.run_id).where(*turns.IS_PENDING)
    query = select(OngoingOutage.since, Run).where(
        col(Run.id).in_(waiting), Run.waiting_for == WaitingFor.NETWORK
    )
    # Adding 0 has SQLite start from the few open turns, and not from every run.
    query = query.join(OngoingOutage, col(OngoingOutage.automation_id) == col(Run.automation_id) + 0)
    return tx.exec(query.select_from(Run).order_by(col(OngoingOutage.since))).all()
