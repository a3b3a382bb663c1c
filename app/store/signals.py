"""Notifies listeners after a commit, of topics that are derived from the rows that it wrote.

A signal carries only its topic, so listeners read the data again.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import event, orm
from sqlmodel import Session

from app.core.runs.statuses import Status
from app.store import tables

# Any automation changed, or something that lists of runs show.
AUTOMATIONS = "automations"
RUNS = "runs"
# A statement changed runs without naming them, so each one's own listeners must read again.
EVERY_RUN = "run:*"
# A run or a follow-up is waiting to be taken.
QUEUE = "queue"
RUN_ENDED = "run-ended"
TURN_ENDED = "turn-ended"
STOP_REQUESTED = "stop-requested"
# An event is waiting for its run.
EVENTS = "events"
GITHUB_TASKS = "github-tasks"
ALERTS = "alerts"
# A write to GitHub was stored, or has moved on.
WRITES = "writes"
REMOTE_CALLS = "remote-calls"
PREFERENCES = "preferences"
# The install of an agent has moved on.
AGENTS = "agents"

Listener = Callable[[Set[str]], None]
# A change to any other column of a run concerns only that run's own page.
LISTED_COLUMNS = (
    "unread_since",
    "checked",
    "evidence",
    "message",
    "summary",
    "warnings",
    "waiting_for",
    "executor",
)
TOPICS_OF_TABLE: dict[type, tuple[str, ...]] = {
    tables.Run: (RUNS,),
    tables.Change: (RUNS,),
    tables.Approval: (RUNS,),
    tables.CloudTask: (RUNS, GITHUB_TASKS),
    tables.Worker: (RUNS, QUEUE),
    tables.Automation: (AUTOMATIONS,),
    tables.PluginSource: (AUTOMATIONS,),
    tables.PluginCopy: (AUTOMATIONS,),
    tables.CloudLink: (AUTOMATIONS,),
    tables.Watch: (AUTOMATIONS,),
    tables.QueuedEvent: (AUTOMATIONS, EVENTS),
    tables.Alert: (ALERTS,),
    tables.AlertDelivery: (ALERTS,),
    tables.QueuedWrite: (RUNS, WRITES),
    tables.RemoteCall: (REMOTE_CALLS,),
    tables.Preference: (PREFERENCES,),
}


def run_topic(run_id: int) -> str:
    """Returns the topic for changes to a run, or to its turns, approvals or change."""
    return f"run:{run_id}"


def topics_of_automations(automation_ids: Iterable[int | None]) -> list[str]:
    """Returns a topic for each automation, which covers it and the list of its runs."""
    return [f"automation:{each}" for each in automation_ids if each is not None]


def session_topic(run_id: int) -> str:
    return f"session:{run_id}"


def control_topic(run_id: int) -> str:
    """Returns the topic that wakes a waiting run, as when an approval is answered."""
    return f"control:{run_id}"


# Wakes every listener, for when signals may have been missed.
EVERYTHING = frozenset({"*"})


def announce(tx: orm.Session, *topics: str) -> None:
    """Has these topics signalled once the transaction has committed."""
    announced(tx).update(topics)


def announced(tx: orm.Session) -> set[str]:
    topics: set[str] = tx.info.setdefault("topics", set())
    return topics


class Signals:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_topic: dict[str, set[Listener]] = defaultdict(set)

    def send(self, topics: Set[str]) -> None:
        heard: dict[Listener, set[str]] = defaultdict(set)
        with self._lock:
            for topic in self._by_topic.keys() if topics is EVERYTHING else topics:
                for listener in self._by_topic.get(topic, ()):
                    heard[listener].add(topic)
        for listener, its_topics in heard.items():
            listener(its_topics)

    @contextmanager
    def subscribed(self, listener: Listener, *, on: Set[str]) -> Iterator[None]:
        """Calls the listener with the topics that are signalled during this block.

        It is called on the committing thread, so it must return at once.
        """
        with self._lock:
            for topic in on:
                self._by_topic[topic].add(listener)
        try:
            yield
        finally:
            with self._lock:
                for topic in on:
                    self._by_topic[topic].remove(listener)
                    if not self._by_topic[topic]:
                        del self._by_topic[topic]

    def calling(self, wake: Callable[[], object], *, on: Set[str]) -> AbstractContextManager[None]:
        """Subscribes a callback that takes no arguments."""

        def listener(_topics: Set[str]) -> None:
            wake()

        return self.subscribed(listener, on=on)


class AnnouncingSession(Session):
    pass


@event.listens_for(AnnouncingSession, "after_flush")
def _after_flush(tx: Session, _context: object) -> None:
    for row in (*tx.new, *tx.deleted):
        announce(tx, *_topics_of(row, is_update=False))
    for row in filter(tx.is_modified, tx.dirty):
        announce(tx, *_topics_of(row, is_update=True))


def _topics_of(row: object, *, is_update: bool) -> Iterator[str]:
    def changed(*columns: str) -> bool:
        return not is_update or any(orm.attributes.get_history(row, name).has_changes() for name in columns)

    match row:
        case tables.Run():
            yield run_topic(row.id)
            if is_update and changed("stop_requested"):
                yield STOP_REQUESTED
            if not is_update:
                yield QUEUE
            if not changed(*LISTED_COLUMNS):
                return
        case tables.Turn(status=Status.PENDING):
            yield QUEUE
        case tables.Approval():
            yield control_topic(row.run_id)
        case tables.SessionEvent():
            yield session_topic(row.run_id)
        case tables.Watch() if not changed("problem"):
            return
        case tables.Automation():
            yield from topics_of_automations([row.id])
    yield from TOPICS_OF_TABLE.get(type(row), ())
    yield from topics_of_automations([getattr(row, "automation_id", None)])
    if run_id := getattr(row, "run_id", None):
        yield run_topic(run_id)


@event.listens_for(AnnouncingSession, "do_orm_execute")
def _before_statement(statement: orm.ORMExecuteState) -> None:
    is_write = statement.is_update or statement.is_delete
    if is_write and statement.bind_mapper and not statement.execution_options.get("announced"):
        topics = TOPICS_OF_TABLE.get(statement.bind_mapper.class_, ())
        announce(statement.session, *topics, *([EVERY_RUN] if RUNS in topics else []))
