"""The queue of events that start runs, and the webhooks that add to it."""

from datetime import datetime

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field, SQLModel

from app.core.github.event import RepositoryEvent
from app.core.runs.events import Event, RunInput
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered, json_of


class QueuedEvent(Numbered, table=True):
    """An event that waits for a run. Once it has one, `run_id` is set."""

    # Its name is from when only GitHub had events.
    __tablename__ = "github_arrival"
    __table_args__ = (Index(None, "run_id", "automation_id"), NEVER_REUSE_IDS)

    automation_id: int = Field(foreign_key="automation.id", ondelete="CASCADE", index=True)
    run_id: int | None = Field(default=None, foreign_key="run.id", ondelete="CASCADE")
    event: Event = Field(sa_type=json_of(RunInput | RepositoryEvent | Event))


class WebhookSecret(SQLModel, table=True):
    __tablename__ = "webhook_secret"

    automation_id: int = Field(primary_key=True, foreign_key="automation.id", ondelete="CASCADE")
    secret: str


class WebhookDelivery(Numbered, table=True):
    """A request that was accepted, kept to recognise its repeats and to measure the rate."""

    __tablename__ = "webhook_delivery"
    __table_args__ = (UniqueConstraint("automation_id", "delivery_id"), Index(None, "automation_id", "at"))

    automation_id: int = Field(foreign_key="automation.id", ondelete="CASCADE")
    # The sender's own, where it gives one.
    delivery_id: str | None
    at: datetime
