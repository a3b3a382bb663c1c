"""The database that several machines share, which also carries signals between them."""

import secrets
import threading
from collections.abc import Iterator, Set
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import LockNotAvailable
from sqlalchemy import create_engine, event, text
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, func, select

from app.core.problems import Invalid
from app.store import schema
from app.store.database import RETRY_SECONDS, Database, DatabaseAway, Fenced, retry_while_away
from app.store.postgres import copying
from app.store.signals import EVERYTHING, Signals, announced
from app.store.sqlite import Sqlite
from app.store.tables import Receipt, Worker

WRITERS_LOCK = int.from_bytes(b"dawnrun")
# How long a frozen process can hold the write lock, and how long the others wait for it.
IDLE_SECONDS = 5
WAIT_SECONDS = 8
# These timeouts turn a lost network into an error within seconds.
CONNECTION_DEFAULTS = {
    "application_name": "dawnrun",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}

_LOCK_WRITES = text(
    f"SELECT set_config('idle_in_transaction_session_timeout', '{IDLE_SECONDS}s', true), "
    f"pg_advisory_xact_lock({WRITERS_LOCK})"
)
# The idle timeout misses a process that froze in the middle of a statement.
_EVICT_FROZEN_WRITER = text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
    f"WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {WRITERS_LOCK} "
    "AND datname = current_database() AND wait_event_type = 'Client' "
    f"AND query_start < clock_timestamp() - interval '{IDLE_SECONDS} s'"
)
_WRITE_RECEIPT = text(
    "INSERT INTO receipt VALUES (:writer, :nonce) ON CONFLICT (writer) DO UPDATE SET mark = :nonce"
)
CHANNEL = "dawnrun"
# A notification holds 8,000 bytes.
TOPICS_AT_ONCE = 100


class Postgres(Database):
    def __init__(self, url: str) -> None:
        parameters = _parameters(url)
        super().__init__(
            create_engine(
                "postgresql+psycopg://",
                connect_args=parameters,
                pool_size=4,
                max_overflow=8,
                pool_timeout=WAIT_SECONDS,
                pool_pre_ping=True,
                pool_use_lifo=True,
            ),
            wait_seconds=WAIT_SECONDS,
        )
        event.listen(self.engine, "connect", _configure)
        # Once set, every write requires a worker to hold this lease.
        self.lease: str | None = None
        self._name = secrets.token_hex(8)
        self._relay = SignalRelay(make_conninfo(**parameters), self.signals, sender=self._name)
        self._fenced = self._has_receipt = False

    def listen(self) -> None:
        self._relay.start()

    def fence(self) -> None:
        """Makes all further use raise Fenced, which also ends every wait for the database to come back."""
        self._fenced = True

    @contextmanager
    def read(self) -> Iterator[Session]:
        if self._fenced:
            raise Fenced
        with super().read() as tx:
            yield tx

    def back_up(self, target: Path) -> None:
        """Writes the copy as a SQLite file, which any Dawnrun can open or move into PostgreSQL again."""
        with self.read() as tx, closing(Sqlite(target)) as copy, copy.write() as into:
            snapshot = tx.connection(execution_options={"isolation_level": "REPEATABLE READ"})
            schema.upgrade(into.connection(), schema.format_of(snapshot) or "head")
            copying.copy_everything(snapshot, into.connection())

    def close(self) -> None:
        self._relay.stop()
        if self._has_receipt:
            with suppress(DatabaseAway, Fenced), self.read() as tx:
                tx.connection().execute(text("DELETE FROM receipt WHERE writer = :me"), {"me": self._name})
                tx.commit()
        super().close()

    def _lock_writes(self, tx: Session) -> None:
        _take_writers_lock(tx)
        if self.lease and not tx.exec(select(Worker.id).where(Worker.lease == self.lease)).first():
            raise Fenced

    def _commit(self, tx: Session) -> None:
        """Commits with a random nonce in this process's receipt row.

        If the reply is lost, the nonce tells whether the commit happened.
        """
        nonce = secrets.token_hex(8)
        tx.flush()
        self._relay.send(tx, announced(tx))
        tx.connection().execute(_WRITE_RECEIPT, {"writer": self._name, "nonce": nonce})
        self._has_receipt = True
        try:
            tx.commit()
        except DBAPIError as error:
            # Raise only if the commit did not happen, so that it is always safe to try again.
            if not (error.connection_invalidated and retry_while_away(self._last_nonce) == nonce):
                raise

    def _last_nonce(self) -> str | None:
        with self.read() as tx:
            # Once the lock is held, the transaction in doubt has certainly ended.
            _take_writers_lock(tx)
            return tx.exec(select(Receipt.mark).where(Receipt.writer == self._name)).first()


def _take_writers_lock(tx: Session) -> None:
    try:
        tx.connection().execute(_LOCK_WRITES)
    except DBAPIError as error:
        if not isinstance(error.orig, LockNotAvailable):
            raise
        tx.rollback()
        tx.connection().execute(_EVICT_FROZEN_WRITER)
        tx.connection().execute(_LOCK_WRITES)


def _parameters(url: str) -> dict[str, Any]:
    # The parser's own message would repeat the password.
    with suppress(psycopg.ProgrammingError):
        return CONNECTION_DEFAULTS | conninfo_to_dict(url)
    raise Invalid(
        "The database's address cannot be read. Write it as postgresql://user:password@host/name.",
        field="database_url",
    )


def _configure(connection: psycopg.Connection, _record: object) -> None:
    connection.execute("SET TIME ZONE 'UTC'")
    connection.execute(f"SET lock_timeout = '{WAIT_SECONDS}s'")
    connection.commit()


class SignalRelay:
    def __init__(self, conninfo: str, signals: Signals, *, sender: str) -> None:
        self._conninfo = conninfo
        self._signals = signals
        self._sender = sender
        self._stopped = threading.Event()

    def send(self, tx: Session, topics: Set[str]) -> None:
        """Sends the topics to the other processes, which get them when the transaction commits."""
        listed = list(topics)
        for start in range(0, len(listed), TOPICS_AT_ONCE):
            words = " ".join([self._sender, *listed[start : start + TOPICS_AT_ONCE]])
            tx.exec(select(func.pg_notify(CHANNEL, words)))

    def start(self) -> None:
        threading.Thread(target=self._keep_listening, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _keep_listening(self) -> None:
        while not self._stopped.is_set():
            with suppress(psycopg.Error), psycopg.connect(self._conninfo, autocommit=True) as connection:
                self._listen(connection)
            self._stopped.wait(RETRY_SECONDS)

    def _listen(self, connection: psycopg.Connection) -> None:
        connection.execute(f"LISTEN {CHANNEL}")
        self._signals.send(EVERYTHING)
        while not self._stopped.is_set():
            for notification in connection.notifies(timeout=1):
                sender, *topics = notification.payload.split(" ")
                if sender != self._sender:
                    self._signals.send(set(topics))
