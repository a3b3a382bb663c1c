"""Carries signals between the processes on one PostgreSQL database."""

import threading
from collections.abc import Set
from contextlib import suppress

import psycopg
from sqlmodel import Session, func, select

from app.store.database import RETRY_SECONDS
from app.store.signals import EVERYTHING, Signals

CHANNEL = "dawnrun"
# A notification holds 8,000 bytes.
TOPICS_AT_ONCE = 100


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
