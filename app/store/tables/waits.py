"""Runs that wait for another attempt, and the automations that an outage holds up."""

from datetime import datetime

from sqlmodel import Field, SQLModel

from app.core.waits import Wait
from app.store.tables.columns import json_of


class Postponement(SQLModel, table=True):
    """It stays through the next attempt, which goes on from it, until the run ends."""

    run_id: int = Field(primary_key=True, foreign_key="run.id", ondelete="CASCADE")
    retry_at: datetime
    wait: Wait = Field(sa_type=json_of(Wait))
    # Of the run's time limit.
    seconds_left: float


class OngoingOutage(SQLModel, table=True):
    """It is deleted when one of the automation's runs gets through."""

    __tablename__ = "ongoing_outage"

    automation_id: int = Field(primary_key=True, foreign_key="automation.id", ondelete="CASCADE")
    since: datetime
    # Until when its events stay queued, since their runs would only fail too.
    held_until: datetime | None = None
    # When one of its failures last reached the Inbox.
    reported_at: datetime | None = None
