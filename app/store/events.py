"""Reads the queue of events."""

from collections.abc import Sequence

from sqlmodel import Session, col, func, select

from app.core.runs.events import Event
from app.store.tables import QueuedEvent

IS_WAITING = col(QueuedEvent.run_id).is_(None)


def waiting_for(tx: Session, automation_id: int) -> Sequence[QueuedEvent]:
    query = select(QueuedEvent).where(IS_WAITING, QueuedEvent.automation_id == automation_id)
    return tx.exec(query.order_by(col(QueuedEvent.id))).all()


def count_waiting(tx: Session, automation_id: int) -> int:
    return tx.exec(select(func.count()).where(IS_WAITING, QueuedEvent.automation_id == automation_id)).one()


def event_of(tx: Session, run_id: int) -> Event | None:
    queued = tx.exec(select(QueuedEvent).where(QueuedEvent.run_id == run_id)).first()
    return queued.event if queued else None
