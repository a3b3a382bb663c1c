"""The default database: one file in the data folder."""

import sqlite3
from contextlib import closing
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
            ),
            wait_seconds=busy_seconds,
        )
        event.listen(self.engine, "connect", _configure)
        self.path = path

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

    def _lock_writes(self, tx: Session) -> None:
        tx.connection().exec_driver_sql("BEGIN IMMEDIATE")


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    # On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this changes nothing.
    connection.execute("PRAGMA fullfsync = ON")
    connection.execute("PRAGMA foreign_keys = ON")
