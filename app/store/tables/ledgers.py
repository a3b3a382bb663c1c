"""Tables for the activity record, spending against budgets, and alerts."""

from datetime import datetime

from sqlalchemy import BigInteger, Index
from sqlmodel import Field

from app.core.preferences import AlertKind
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered, index_where, one_of


class Activity(Numbered, table=True):
    """One action of a run, with the decision about it. It has no foreign keys, so that it outlives runs."""

    __table_args__ = (
        Index(None, "run_id", "id"),
        Index(None, "kind", "id"),
        Index(None, "decision", "id"),
        Index(None, "kind", "decision", "id"),
        NEVER_REUSE_IDS,
    )

    at: datetime
    run_id: int
    automation_id: int | None
    automation_name: str
    kind: str
    subject: str
    decision: str | None = None
    decided_by: str | None = None
    detail: str | None = None


class Spending(Numbered, table=True):
    """Usage that counts against budgets. It outlives its automation, so deleting one frees no budget."""

    at: datetime = Field(index=True)
    automation_id: int | None
    runs: int = 0
    tokens: int | None = Field(default=None, sa_type=BigInteger)
    usd: float | None = None


class Alert(Numbered, table=True):
    __table_args__ = (
        Index(None, "automation_id", "kind", "id"),
        index_where("ix_alert_unsent", "sent_at IS NULL", "send_at"),
    )

    # None for an alert about Dawnrun as a whole, which links to the Inbox.
    automation_id: int | None = Field(default=None, foreign_key="automation.id", ondelete="CASCADE")
    run_id: int | None = None
    kind: AlertKind = Field(sa_type=one_of(AlertKind))
    title: str
    body: str
    count: int = 1
    send_at: datetime
    # When it was handed to its addresses, each of which then has an AlertDelivery until it takes it.
    sent_at: datetime | None = None
    failure: str | None = None
