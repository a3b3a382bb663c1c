"""The queue of turns. A run has at most one that is open, and all work waits here."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, insert, literal
from sqlalchemy.orm.attributes import set_committed_value
from sqlmodel import Session, col, or_, select

from app.core.definition import LOCAL_HOST
from app.core.runs.statuses import Cause, Reason, RunEnded, Status, TurnCause
from app.core.waits import Setback
from app.store.signals import TURN_ENDED, announce
from app.store.tables import TURN_IS_OPEN, Automation, Run, Turn

IS_PENDING = TURN_IS_OPEN, col(Turn.status) == Status.PENDING


def of_run(tx: Session, run_id: int) -> Sequence[Turn]:
    return tx.exec(select(Turn).where(Turn.run_id == run_id).order_by(col(Turn.id))).all()


def begun_of(tx: Session, run: Run) -> list[Turn]:
    """Returns the run's turns, less one that may yet end before its agent has started."""
    return [turn for turn in of_run(tx, run.id) if turn.started_at or not run.is_active]


def open_of(tx: Session, run_id: int) -> Turn | None:
    return tx.exec(select(Turn).where(Turn.run_id == run_id, TURN_IS_OPEN)).first()


def enqueue(tx: Session, run: Run, cause: TurnCause, *, now: datetime, **facts: Any) -> Turn:
    tx.add(turn := Turn(run_id=run.id, cause=cause, status=Status.PENDING, created_at=now, **facts))
    set_committed_value(run, "open_turn", Status.PENDING)
    return turn


def enqueue_first_turns(tx: Session, *, after_run: int) -> None:
    """Queues the first turn of each newer run that waits, in one statement."""
    first = literal(TurnCause.FIRST.value), literal(Status.PENDING.value)
    new = select(Run.id, Run.created_at, *first).where(Run.id > after_run, Run.status == Status.PENDING)
    tx.connection().execute(insert(Turn).from_select(["run_id", "created_at", "cause", "status"], new))


def close(tx: Session, run: Run, ending: RunEnded | None, *, now: datetime) -> None:
    """Ends the open turn. One of the run's own in which the agent never started leaves no row."""
    if turn := open_of(tx, run.id):
        turn.status, turn.finished_at = ending.status if ending else Status.COMPLETED, now
        turn.reason, turn.message = (ending.reason, str(ending)) if ending else (None, None)
        if run.is_active and turn.started_at is None:
            tx.delete(turn)
        tx.flush()
        announce(tx, TURN_ENDED)
    set_committed_value(run, "open_turn", None)


def runs_with(status: Status) -> ColumnElement[bool]:
    """Selects the runs whose open turn has this status."""
    return col(Run.id).in_(select(Turn.run_id).where(TURN_IS_OPEN, Turn.status == status))


def due(tx: Session, *conditions: ColumnElement[bool] | bool, now: datetime, limit: int) -> list[int]:
    """Returns the runs whose turn can start: those that have begun first, and then the others by age."""
    is_due = or_(col(Turn.not_before).is_(None), col(Turn.not_before) <= now)
    query = select(Run.id).join(Turn).where(*IS_PENDING, is_due, *conditions)
    return list(tx.exec(query.order_by(col(Run.status) == Status.PENDING, col(Run.id)).limit(limit)))


def postponed(tx: Session) -> Sequence[Turn]:
    """Returns the turns that wait for another try."""
    return tx.exec(select(Turn).where(*IS_PENDING, col(Turn.wait).is_not(None))).all()


def since_last_asked(tx: Session, run_id: int) -> list[TurnCause]:
    """Returns the causes of the run's latest turns, from the last one that Dawnrun did not add to another."""
    causes = [turn.cause for turn in of_run(tx, run_id)]
    return causes[max((at for at, cause in enumerate(causes) if not cause.goes_on), default=0) :]


def failed_before(tx: Session, run_id: int) -> bool:
    """Returns whether the work that was asked for before the latest ended in a failure too."""
    earlier = of_run(tx, run_id)[: -len(since_last_asked(tx, run_id))]
    return bool(earlier) and earlier[-1].reason in (Reason.CHECK_FAILED, Reason.WORKSPACE_ERROR)


def is_attended(run: Run, turn: Turn) -> bool:
    """Returns whether a person asked for the turn, and so may be there to answer."""
    return run.cause in (Cause.MANUAL, Cause.TRIAL) if run.is_active else not turn.cause.is_upkeep


def setback(tx: Session, run: Run, *, has_acted: bool, ended_at: datetime) -> Setback | None:
    """Describes how far the open turn has come. A chat's or a trial's never waits, and has none."""
    turn = open_of(tx, run.id)
    automation = tx.get(Automation, run.automation_id) if run.automation_id else None
    if not (turn and automation):
        return None
    return Setback(
        run.definition,
        ended_at,
        # Another worker must not take a run whose worker may only have lost touch.
        has_begun=run.process_mark is not None or run.host != LOCAL_HOST,
        has_acted=has_acted,
        is_first=turn.cause is TurnCause.FIRST,
        is_later=not run.is_active,
        is_attended=is_attended(run, turn),
        resumptions=since_last_asked(tx, run.id).count(TurnCause.RESUME),
        next_slot=automation.next_run_at,
        earlier=turn.wait,
    )
