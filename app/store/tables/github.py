"""Tables for GitHub triggers and cloud automations. Pages read these, and never GitHub itself."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Column, UniqueConstraint
from sqlmodel import Field, SQLModel

from app.core.definition import Definition
from app.core.github.trigger import GitHubTrigger
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered


class Watch(SQLModel, table=True):
    """How far an enabled local automation has read its repository."""

    __tablename__ = "github_watch"

    automation_id: int = Field(primary_key=True, foreign_key="automation.id", ondelete="CASCADE")
    positions: dict[str, Any] = Field(default_factory=dict, sa_column=Column(JSON))
    problem: str | None = None
    # Whether the problem keeps events from starting runs until the user acts, as an expired token does.
    is_refused: bool = False


class OwnChangeNote(Numbered, table=True):
    """A label or an assignment that Dawnrun made itself, which must not start a run."""

    __tablename__ = "github_own_change"
    __table_args__ = NEVER_REUSE_IDS

    # In lower case.
    repository: str = Field(index=True)
    at: datetime
    change: dict[str, Any] = Field(sa_type=JSON)


class CloudLink(SQLModel, table=True):
    """Ties a cloud automation's row to its original on GitHub."""

    __tablename__ = "github_automation"
    __table_args__ = (UniqueConstraint("repository", "github_id"),)

    automation_id: int = Field(primary_key=True, foreign_key="automation.id", ondelete="CASCADE")
    # In lower case.
    repository: str
    github_id: str
    url: str
    # The ids of the triggers that Dawnrun can show and keep, but not edit.
    other_triggers: list[str] = Field(sa_type=JSON)
    problem: str | None = None

    def answers_events(self, definition: Definition) -> bool:
        return isinstance(definition.trigger, GitHubTrigger) or bool(set(self.other_triggers) - {"interval"})

    def why_no_run_now(self, definition: Definition) -> str | None:
        if self.answers_events(definition):
            return "GitHub runs this automation only for its events. Cause one there to try it."
        return None if definition.enabled else "GitHub runs only enabled automations. Enable it first."


class CloudTask(SQLModel, table=True):
    """The work on GitHub that a run stands for: a task, or else an issue assigned to Copilot."""

    __tablename__ = "github_task"

    run_id: int = Field(primary_key=True, foreign_key="run.id", ondelete="CASCADE")
    repository: str
    task_id: str | None = Field(default=None, index=True)
    issue_number: int | None = None
    url: str
    branch: str | None = None
    branch_url: str | None = None
    pull_number: int | None = None
    pull_url: str | None = None
    # An outage may put this long after the run's start.
    handed_over_at: datetime | None = None
