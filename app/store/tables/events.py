"""The queue of events that start runs."""

from sqlalchemy import Index
from sqlmodel import Field

from app.core.events import Event
from app.core.github.event import RepositoryEvent
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered, json_of


class QueuedEvent(Numbered, table=True):
    """An event that waits for a run. Once it has one, `run_id` is set."""

    # Its name is from when only GitHub had events.
    __tablename__ = "github_arrival"
    __table_args__ = (Index(None, "run_id", "automation_id"), NEVER_REUSE_IDS)

    automation_id: int = Field(foreign_key="automation.id", ondelete="CASCADE", index=True)
    run_id: int | None = Field(default=None, foreign_key="run.id", ondelete="CASCADE")
    event: Event = Field(sa_type=json_of(RepositoryEvent | Event))
