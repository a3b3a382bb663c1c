"""Notifies listeners after a commit. A signal carries only its topic, so listeners read the data again."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy.orm import Session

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


def announce(tx: Session, *topics: str) -> None:
    """Has these topics signalled once the transaction has committed."""
    announced(tx).update(topics)


def announced(tx: Session) -> set[str]:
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
