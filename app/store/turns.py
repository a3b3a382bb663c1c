"""Opens and closes a run's turns. A run has at most one that is open."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import ColumnElement
from sqlalchemy.orm.attributes import set_committed_value
from sqlmodel import Session, col, select

from app.core.runs.statuses import RunEnded, Status, TurnCause
from app.store.tables import Run
from app.store.tables.runs import TURN_IS_OPEN, Turn


def of_run(tx: Session, run_id: int) -> Sequence[Turn]:
    return tx.exec(select(Turn).where(Turn.run_id == run_id).order_by(col(Turn.id))).all()


def open_of(tx: Session, run_id: int) -> Turn | None:
    return tx.exec(select(Turn).where(Turn.run_id == run_id, TURN_IS_OPEN)).first()


def enqueue(tx: Session, run: Run, cause: TurnCause, prompt: str, *, now: datetime) -> None:
    tx.add(Turn(run_id=run.id, cause=cause, status=Status.PENDING, created_at=now, prompt=prompt))
    set_committed_value(run, "open_turn", Status.PENDING)


def begin(tx: Session, run_id: int, cause: TurnCause, *, now: datetime) -> None:
    tx.add(Turn(run_id=run_id, cause=cause, status=Status.RUNNING, created_at=now, started_at=now))


def reopen_last(tx: Session, run_id: int) -> None:
    """For another attempt at a turn that got nowhere."""
    turn = of_run(tx, run_id)[-1]
    turn.status, turn.reason, turn.message, turn.finished_at = Status.RUNNING, None, None, None


def close(tx: Session, run: Run, ending: RunEnded | None, *, now: datetime) -> None:
    """Ends the open turn, if there is one. `ending` is None for success."""
    if turn := open_of(tx, run.id):
        turn.status, turn.finished_at = ending.status if ending else Status.COMPLETED, now
        if ending:
            turn.reason, turn.message = ending.reason, str(ending)
    set_committed_value(run, "open_turn", None)


def runs_with(status: Status) -> ColumnElement[bool]:
    """Selects the runs whose open turn has this status."""
    return col(Run.id).in_(select(Turn.run_id).where(TURN_IS_OPEN, Turn.status == status))
