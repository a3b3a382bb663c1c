"""What the Inbox remembers: how far the user has looked, and what can be undone."""

from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Field, SQLModel

from app.core.runs.findings import FindingState
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered, json_of


class Bookmark(SQLModel, table=True):
    name: str = Field(primary_key=True)
    at: datetime


@dataclass(frozen=True)
class Standing:
    """The columns of a finding that the user's actions change."""

    state: FindingState
    unread_since: datetime | None
    closed_at: datetime | None
    reason: str | None


@dataclass(frozen=True)
class FindingEdit:
    finding_id: int
    news_run_id: int
    before: Standing
    after: Standing


class Undo(Numbered, table=True):
    """What one action in the Inbox changed."""

    __table_args__ = NEVER_REUSE_IDS

    # Each run that it marked read, and since when that had been unread.
    runs: dict[int, datetime] = Field(sa_type=json_of(dict[int, datetime]))
    findings: list[FindingEdit] = Field(sa_type=json_of(list[FindingEdit]))
