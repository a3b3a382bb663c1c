"""Findings, the runs that mention or fix them, and what the Inbox remembers of the user's visits."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field, SQLModel

from app.core.runs.findings import FindingState, Mention, Severity
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered, index_where, json_of, one_of


class Finding(Numbered, table=True):
    """It outlives the runs that it names, so their ids are not foreign keys."""

    __table_args__ = (
        UniqueConstraint("automation_id", "key"),
        Index(None, "state", "unread_since"),
        index_where(
            "ix_finding_unread",
            "unread_since IS NOT NULL",
            *("automation_id", "severity", "unread_since", "news_run_id", "id"),
        ),
        NEVER_REUSE_IDS,
    )

    automation_id: int = Field(foreign_key="automation.id", ondelete="CASCADE")
    key: str
    state: FindingState = Field(default=FindingState.OPEN, sa_type=one_of(FindingState))
    severity: Severity = Field(sa_type=one_of(Severity))
    # The highest severity since it was new or returned.
    peak: Severity = Field(sa_type=one_of(Severity))
    # From when it is in the Inbox. A time to come means that it is snoozed.
    unread_since: datetime | None = None
    # How it was last news, and in which run.
    news: Mention = Field(sa_type=one_of(Mention))
    news_run_id: int
    first_seen_at: datetime
    last_seen_at: datetime
    last_run_id: int
    times_seen: int = 1
    closed_at: datetime | None = None
    # Why it was dismissed or resolved.
    reason: str | None = None

    title: str
    path: str | None = None
    line: int | None = None
    url: str | None = None
    body: str = ""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.path and self.line else self.path or ""

    def in_a_line(self) -> str:
        return f"{self.severity.capitalize()}: {self.title}" + (f" ({self.place})" if self.place else "")

    def state_at(self, now: datetime) -> FindingState:
        return FindingState.SNOOZED if self.unread_since and self.unread_since > now else self.state

    def is_unread_at(self, now: datetime) -> bool:
        return self.unread_since is not None and self.unread_since <= now


class FindingMention(SQLModel, table=True):
    __tablename__ = "finding_mention"
    __table_args__ = (Index(None, "finding_id", "run_id"),)

    run_id: int = Field(primary_key=True, foreign_key="run.id", ondelete="CASCADE")
    finding_id: int = Field(primary_key=True, foreign_key="finding.id", ondelete="CASCADE")
    kind: Mention = Field(sa_type=one_of(Mention))
    # Why the run says that it is gone.
    reason: str | None = None


class Fixer(SQLModel, table=True):
    """Marks the automation that Fix This uses for its workspace."""

    automation_id: int = Field(primary_key=True, foreign_key="automation.id", ondelete="CASCADE")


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
