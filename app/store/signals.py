"""Tells whoever listens that something was committed. A signal carries no data: listeners read again."""

from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from typing import Any

from sqlmodel import Session

AUTOMATIONS = "automations"
RUNS = "runs"
# A run or a follow-up is waiting to be taken.
QUEUE = "queue"
ALERTS = "alerts"
PREFERENCES = "preferences"

Listener = Callable[[Set[str]], None]


def session_of(run_id: int) -> str:
    return f"session:{run_id}"


def control_of(run_id: int) -> str:
    """A stop request, or an answer to an approval."""
    return f"control:{run_id}"


def answer_to(call_id: str) -> str:
    return f"remote_call:{call_id}"


class _Everything(frozenset[str]):
    def __contains__(self, topic: object) -> bool:
        return True

    def __and__(self, wanted: Set[Any]) -> frozenset[str]:
        return frozenset(wanted)


# Matches whatever a listener wants, for when signals may have been missed.
EVERYTHING = _Everything()


def announce(tx: Session, *topics: str) -> None:
    """Signal these topics once the transaction has committed."""
    announced(tx).update(topics)


def announced(tx: Session) -> set[str]:
    topics: set[str] = tx.info.setdefault("topics", set())
    return topics


class Signals:
    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    def send(self, topics: Set[str]) -> None:
        for listener in self._listeners.copy():
            listener(topics)

    @contextmanager
    def heard_by(self, listener: Listener) -> Iterator[None]:
        """The listener is called on the committing thread, so it must return at once."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    @contextmanager
    def calling(self, wake: Callable[[], object], *, on: Set[str]) -> Iterator[None]:
        def listener(topics: Set[str]) -> None:
            if topics & on:
                wake()

        with self.heard_by(listener):
            yield
