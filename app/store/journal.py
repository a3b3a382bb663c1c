"""Writes session events and activity in batches, so that many streaming agents share one transaction.

While the database is unavailable, the batch is kept and writers are slowed down, so nothing is lost.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import insert, update
from sqlalchemy.exc import StatementError
from sqlmodel import Session, col, func, select

from app.core.limits import KIB
from app.store import sessions
from app.store.database import Database, DatabaseAway, Fenced, retry_while_away
from app.store.signals import announce, session_topic
from app.store.tables import Activity, Run, SessionEvent

GATHER_SECONDS = 0.04
BATCH_CHARACTERS = 512 * KIB

log = logging.getLogger(__name__)

Row = dict[str, Any]


@dataclass
class _Batch:
    events: dict[int, list[Row]] = field(default_factory=dict)
    # In order, each with the function that writes it.
    activity: list[tuple[Callable[[Session, list[Row]], None], Row]] = field(default_factory=list)
    characters: int = 0
    urgent: threading.Event = field(default_factory=threading.Event)
    written: threading.Event = field(default_factory=threading.Event)


class Journal:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = threading.Lock()
        self._open: _Batch | None = None
        self._newest: _Batch | None = None
        # Why output is waiting, for the status bar.
        self.trouble: str | None = None

    def add_event(self, event: Row) -> None:
        with self._open_batch() as batch:
            events = batch.events.setdefault(event["run_id"], [])
            if events and _continues(events[-1], event):
                events[-1].update(text=events[-1]["text"] + event["text"], position=event["position"])
            else:
                events.append(event)
            batch.characters += len(event["text"]) + len(str(event["data"]))
        if batch.characters > BATCH_CHARACTERS:
            self.flush()

    def add_activity(self, entry: Row) -> None:
        with self._open_batch() as batch:
            batch.activity.append((_insert_entries, entry))

    def add_decision(self, entry: Row) -> None:
        """Completes the run's latest entry of this kind and subject that has no decision."""
        with self._open_batch() as batch:
            batch.activity.append((_complete_entries, entry))

    def flush(self) -> None:
        """Waits until everything added so far is in the database."""
        if batch := self._newest:
            batch.urgent.set()
            batch.written.wait()

    @contextmanager
    def _open_batch(self) -> Iterator[_Batch]:
        with self._lock:
            earlier = self._newest
            batch = self._newest = self._open = self._open or _Batch()
            yield batch
        # Outside the lock: starting a thread waits for it, and every other writer would queue up behind.
        if batch is not earlier:
            threading.Thread(target=self._write_after, args=(earlier, batch), daemon=True).start()

    def _write_after(self, earlier: _Batch | None, batch: _Batch) -> None:
        batch.urgent.wait(GATHER_SECONDS)
        if earlier:
            earlier.written.wait()
        with self._lock:
            self._open = None
        try:
            with suppress(Fenced):
                self._write_skipping_bad_rows(batch)
        finally:
            self.trouble = None
            batch.events.clear()
            batch.written.set()

    def _write_skipping_bad_rows(self, batch: _Batch) -> None:
        """Writes the batch. If the database refuses it, writes each row alone and drops only the bad ones."""
        try:
            retry_while_away(partial(self._commit, batch))
        except StatementError as error:
            singles = [
                _Batch({run_id: [event]}) for run_id, events in batch.events.items() for event in events
            ]
            singles += [_Batch(activity=[entry]) for entry in batch.activity]
            if len(singles) == 1:
                log.error("A piece of a run's output could not be saved: %s", error.orig)
                return
            for single in singles:
                self._write_skipping_bad_rows(single)

    def _commit(self, batch: _Batch) -> None:
        try:
            with self._db.write() as tx:
                _write(tx, batch)
        except DatabaseAway as away:
            self.trouble = f"Output is waiting to be saved. {away}"
            raise


def _continues(last: Row, event: Row) -> bool:
    return bool(last["block"] == event["block"] and event["data"] is None)


def _write(tx: Session, batch: _Batch) -> None:
    still_there = tx.exec(select(Run.id).where(col(Run.id).in_(batch.events))).all()
    if events := [event for run_id in still_there for event in batch.events[run_id]]:
        tx.connection().execute(insert(SessionEvent), events)
    for run_id in still_there:
        sessions.cut_middle(tx, run_id, end=batch.events[run_id][-1]["position"])
        announce(tx, session_topic(run_id))
    for write, entries in groupby(batch.activity, itemgetter(0)):
        write(tx, [entry for _, entry in entries])


def _insert_entries(tx: Session, entries: list[Row]) -> None:
    tx.connection().execute(insert(Activity), entries)


def _complete_entries(tx: Session, entries: list[Row]) -> None:
    # Unlike `IS NULL`, this leaves the planner only the run's own index to choose.
    undecided = func.coalesce(Activity.decision, "") == ""
    for entry in entries:
        same = (getattr(Activity, name) == entry[name] for name in ("run_id", "kind", "subject"))
        latest = select(Activity.id).where(*same, undecided).order_by(col(Activity.id).desc()).limit(1)
        decided = {name: entry[name] for name in ("decision", "decided_by", "detail")}
        tx.connection().execute(update(Activity).where(col(Activity.id).in_(latest)).values(decided))
