"""The tables that several machines need. On SQLite they stay empty."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from app.store.tables.columns import json_of
from app.system.sandbox.availability import SandboxStatus


class Worker(SQLModel, table=True):
    # What its runs have as their executor. It stays the same across restarts.
    id: str = Field(primary_key=True)
    host: str
    machine: str
    # Its number of seats.
    slots: int
    # New each time it joins, and None while it is offline. Only the holder may write.
    lease: str | None = None
    # Both by the database's clock, so that the machines' clocks need not agree.
    seen_at: datetime
    expires_at: datetime
    # The load average of the last minute, for each processor.
    load: float
    agents: list[dict[str, Any]] = Field(sa_type=JSON)
    sandbox: SandboxStatus = Field(sa_type=json_of(SandboxStatus))

    @property
    def online(self) -> bool:
        return self.lease is not None


class RemoteCall(SQLModel, table=True):
    """A call to a worker, kept for as long as someone waits for its answer."""

    __tablename__ = "errand"

    id: str = Field(primary_key=True)
    worker_id: str = Field(foreign_key="worker.id", ondelete="CASCADE")
    name: str
    arguments: str
    taken: bool = False
    answer: str | None = None


class Receipt(SQLModel, table=True):
    """The nonce of each process's last commit, which shows whether one whose reply was lost happened."""

    writer: str = Field(primary_key=True)
    # The nonce.
    mark: str
