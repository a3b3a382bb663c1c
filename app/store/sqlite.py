"""The default database: one file in the data folder."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, create_engine, event
from sqlmodel import Session

from app.core.problems import Invalid
from app.store.database import Database, DatabaseAway

BUSY_SECONDS = 5.0


class Sqlite(Database):
    def __init__(self, path: Path, *, busy_seconds: float = BUSY_SECONDS) -> None:
        super().__init__(
            create_engine(
                URL.create("sqlite", database=str(path)),
                connect_args={"timeout": busy_seconds, "isolation_level": None},
                pool_size=8,
                max_overflow=-1,
                pool_use_lifo=True,
            )
        )
        event.listen(self.engine, "connect", _configure)
        self.path = path
        self._busy_seconds = busy_seconds
        # SQLite waits for its lock by polling with growing sleeps; this lock wakes the next writer at once.
        self._writing = threading.Lock()

    def require_readable(self) -> None:
        try:
            with closing(sqlite3.connect(self.path)) as connection:
                for (table,) in connection.execute(
                    "SELECT name FROM sqlite_master WHERE type = 'table'"
                ).fetchall():
                    connection.execute(f'SELECT * FROM "{table}" LIMIT 1').fetchall()
        except sqlite3.OperationalError as error:
            # The file is locked or its disk is full, but it is not damaged.
            raise DatabaseAway(error) from error
        except sqlite3.DatabaseError as error:
            raise Invalid(
                f"The database {self.path} cannot be read: {error}. It was left as it is. "
                "Restore a copy from the backups folder beside it, or move it away to start afresh."
            ) from error

    def use_write_ahead_log(self) -> None:
        with self.read() as tx:
            tx.connection().exec_driver_sql("PRAGMA journal_mode = WAL")

    def back_up(self, target: Path) -> None:
        with self.read() as tx:
            tx.connection().exec_driver_sql("VACUUM INTO ?", (str(target),))

    @contextmanager
    def _write_lock(self, tx: Session) -> Iterator[None]:
        if not self._writing.acquire(timeout=2 * self._busy_seconds):
            raise DatabaseAway("database is locked")
        try:
            tx.connection().exec_driver_sql("BEGIN IMMEDIATE")
            yield
        finally:
            tx.close()
            self._writing.release()


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    # On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this changes nothing.
    connection.execute("PRAGMA fullfsync = ON")
    connection.execute("PRAGMA foreign_keys = ON")
