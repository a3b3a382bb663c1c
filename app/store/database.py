"""Transactions on either database.

Writes run one at a time, so a use case can read, decide and write without a race.
"""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as NoConnectionFree
from sqlmodel import Session

from app.core.problems import Problem, Unavailable
from app.store.signals import AnnouncingSession, Signals, announced

RETRY_SECONDS = 0.5

log = logging.getLogger(__name__)
Result = TypeVar("Result")


class DatabaseAway(Unavailable):
    """The database can't be used just now. Nothing was changed, so trying again is safe."""

    def __init__(self, cause: object) -> None:
        said = " ".join(str(cause).split()).rstrip(".")
        super().__init__(
            f"The database cannot be used just now: {said}. Nothing was changed. "
            "Check that it can be reached, that its disk has room and that no other program holds it, "
            "then try again."
        )


class Fenced(Problem):
    """This worker has lost its lease. Retrying does not help, since others have closed its runs."""

    def __init__(self) -> None:
        super().__init__("This worker has lost its lease, and may change nothing until it has joined again.")


def retry_while_away(transaction: Callable[[], Result]) -> Result:
    """Repeats the transaction until the database is back. Use it for writes that must not be lost."""
    try:
        return transaction()
    except DatabaseAway as away:
        log.warning("Waiting for the database. %s", away)
    while True:
        time.sleep(RETRY_SECONDS)
        with suppress(DatabaseAway):
            return transaction()


class Database(ABC):
    def __init__(self, engine: Engine, *, wait_seconds: float) -> None:
        self.engine = engine
        self.signals = Signals()
        self._wait_seconds = wait_seconds
        # A process has one writer at a time. SQLite would wait for its own lock by polling with growing
        # sleeps, and PostgreSQL needs only one receipt for each process.
        self._writing = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Session]:
        try:
            with AnnouncingSession(self.engine, expire_on_commit=False) as tx:
                yield tx
        except DBAPIError as error:
            if isinstance(error, OperationalError | InterfaceError) or error.connection_invalidated:
                raise DatabaseAway(error.orig) from error
            raise
        except NoConnectionFree as error:
            raise DatabaseAway("every connection is in use") from error

    @contextmanager
    def write(self) -> Iterator[Session]:
        if not self._writing.acquire(timeout=2 * self._wait_seconds):
            raise DatabaseAway("it is locked, and other writers are waiting for it too")
        try:
            with self.read() as tx:
                self._lock_writes(tx)
                yield tx
                self._commit(tx)
        finally:
            self._writing.release()
        if topics := announced(tx):
            self.signals.send(topics)

    def close(self) -> None:
        self.engine.dispose()

    @abstractmethod
    def back_up(self, target: Path) -> None:
        """Writes a consistent copy, also while others are writing."""

    def _commit(self, tx: Session) -> None:
        tx.commit()

    @abstractmethod
    def _lock_writes(self, tx: Session) -> None:
        """Keeps other processes from writing until the transaction ends."""
