"""Adds and finds runs, and holds the one function that changes a run's status."""

from collections.abc import Collection, Sequence
from datetime import datetime
from importlib import import_module
from typing import Any

from sqlalchemy import ColumnElement
from sqlalchemy.orm.attributes import set_committed_value
from sqlmodel import Session, col, func, select, update

from app.core.problems import NotFound
from app.core.runs.statuses import ACTIVE, REACHABLE_FROM, Cause, Status, TurnCause
from app.store import turns
from app.store.signals import QUEUE, RUN_ENDED, RUNS, announce, run_topic, topics_of_automations
from app.store.tables import TURN_IS_OPEN, Automation, Run, Turn
from app.store.tables.columns import MAX_ID

IS_ACTIVE = col(Run.status).in_(ACTIVE)
IS_UNREAD = col(Run.unread_since).is_not(None)
# A run that waits for an approval is unread too, and stays so until it is answered.
HAS_ENDED = col(Run.status).not_in(ACTIVE)


def get(tx: Session, run_id: int) -> Run:
    if run_id <= MAX_ID and (run := tx.get(Run, run_id)):
        return run
    raise NotFound(
        f"There is no run {run_id}. It may have been deleted with its automation, or by retention."
    )


def add(tx: Session, automation: Automation, cause: Cause, *, now: datetime, **facts: Any) -> Run:
    settings: dict[str, Any] = {"host": automation.definition.host, "config": automation.config}
    return insert(tx, Run(automation_id=automation.id, cause=cause, created_at=now, **settings | facts))


def insert(tx: Session, run: Run) -> Run:
    """Adds a run, and queues its first turn if it waits for one of Dawnrun's hosts."""
    tx.add(run)
    tx.flush()
    set_committed_value(run, "open_turn", None)
    if run.status is Status.PENDING and run.executor is None:
        turns.enqueue(tx, run, TurnCause.FIRST, now=run.created_at)
    return run


def add_slots(tx: Session, rows: Sequence[dict[str, Any]]) -> None:
    """Inserts many scheduled runs at once, skipping any slot that is already recorded."""
    if rows:
        statement = import_module(f"sqlalchemy.dialects.{tx.get_bind().dialect.name}").insert
        latest = tx.exec(select(func.max(Run.id))).one() or 0
        tx.connection().execute(statement(Run).on_conflict_do_nothing(), rows)
        turns.enqueue_first_turns(tx, after_run=latest)
        announce(tx, RUNS, QUEUE, *topics_of_automations({row["automation_id"] for row in rows}))


def move(
    tx: Session, run_id: int, to: Status, *, now: datetime, correcting: Status | None = None, **changes: Any
) -> bool:
    """Changes a run's status. Returns False if its present status does not allow that.

    With `correcting`, it replaces that outcome of a run that has ended, and keeps the run's times.
    """
    # A run that waits for another attempt has started all the same.
    stamps: dict[Status, dict[str, Any]] = {
        Status.PENDING: {},
        Status.RUNNING: {"started_at": func.coalesce(Run.started_at, now)},
    }
    stamp = stamps.get(to, {"finished_at": now})
    stamp, allowed = ({}, (correcting,)) if correcting else (stamp, REACHABLE_FROM[to])
    # Stop can race the runner's exit; checking in the UPDATE picks one winner.
    moved = tx.exec(
        update(Run)
        .where(col(Run.id) == run_id, col(Run.status).in_(allowed))
        .values(status=to, **{"waiting_for": None} | stamp | changes)
        .returning(col(Run.automation_id))
        .execution_options(announced=True, synchronize_session="fetch")
    ).all()
    for (automation_id,) in moved:
        announce(tx, RUNS, run_topic(run_id), *topics_of_automations([automation_id]))
        if to is not Status.RUNNING:
            announce(tx, QUEUE if to is Status.PENDING else RUN_ENDED)
    return bool(moved)


def told_to_stop(tx: Session, run_ids: Collection[int]) -> Sequence[int]:
    return tx.exec(select(Run.id).where(col(Run.id).in_(run_ids), Run.stop_requested)).all()


def active_of(tx: Session, automation_id: int) -> Run | None:
    return tx.exec(select(Run).where(Run.automation_id == automation_id, IS_ACTIVE)).first()


def busy(tx: Session, *conditions: ColumnElement[bool] | bool) -> list[Run]:
    """Returns the runs that are active or have an open follow-up."""
    # Two queries, since each has an index of its own and their OR has none.
    active = tx.exec(select(Run).where(IS_ACTIVE, *conditions))
    followed_up = tx.exec(
        select(Run).where(col(Run.id).in_(select(Turn.run_id).where(TURN_IS_OPEN)), ~IS_ACTIVE, *conditions)
    )
    return [*active, *followed_up]


def running(tx: Session, *conditions: ColumnElement[bool] | bool) -> Sequence[Run]:
    """Returns the runs of which a host is executing a turn."""
    return tx.exec(select(Run).where(turns.runs_with(Status.RUNNING), *conditions)).all()


def mark_read(tx: Session, *conditions: ColumnElement[bool]) -> dict[int, datetime]:
    """Marks read the runs that meet the conditions, and returns since when each had been unread."""
    chosen = (IS_UNREAD, HAS_ENDED, *conditions)
    before = {
        run_id: since for run_id, since in tx.exec(select(Run.id, Run.unread_since).where(*chosen)) if since
    }
    if before:
        tx.exec(update(Run).where(*chosen).values(unread_since=None))
    return before
