"""Automations, their plugins, and the preferences that apply to all of them."""

from datetime import datetime
from functools import lru_cache
from hashlib import sha256
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field, SQLModel

from app.core.definition import Definition
from app.core.differences import differing_fields
from app.core.groups import member_title
from app.core.problems import Conflict
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered


@lru_cache(maxsize=128)
def read_definition(config: str) -> Definition:
    try:
        return Definition.model_validate_json(config)
    except ValueError as error:
        raise Conflict(
            "This automation's saved settings cannot be read. Delete it, or restore a backup."
        ) from error


class Automation(Numbered, table=True):
    __table_args__ = (Index(None, "enabled", "sort_name", "id"), NEVER_REUSE_IDS)

    revision: int = 1
    created_at: datetime
    updated_at: datetime
    # Copies of parts of the definition, for queries.
    name: str = ""
    sort_name: str = ""
    enabled: bool = False
    trigger_kind: str = Field(default="", index=True)
    workspace: str | None = None

    next_run_at: datetime | None = Field(default=None, index=True)
    # The machine's zone when next_run_at was worked out, for schedules that follow it.
    followed_zone: str | None = Field(default=None, index=True)
    needs_review: bool = False
    failure_streak: int = 0
    paused_because: str | None = None
    last_success_at: datetime | None = None
    last_commit: str | None = None
    notes: str = ""
    config: str = ""

    # Shared by automations that do the same work in different workspaces.
    group_id: str | None = Field(default=None, index=True)
    # The file that manages it, what that said at the last apply, and the same with its defaults filled in.
    file: str | None = None
    file_draft: str | None = None
    file_config: str | None = None

    @property
    def definition(self) -> Definition:
        return read_definition(self.config)

    @property
    def shared_name(self) -> str:
        """Its name without the folder, which `name` has for a member of a group."""
        return self.name.removesuffix(member_title("", self.workspace or "")) if self.group_id else self.name

    @property
    def applied_definition(self) -> Definition:
        """The definition as its file gave it, without later edits."""
        return read_definition(self.file_config or self.config)

    @property
    def edited_fields(self) -> list[str]:
        """The fields that were changed after its file was last applied."""
        if self.file_config in (None, self.config):
            return []
        return differing_fields(self.applied_definition, self.definition)

    @property
    def is_on_github(self) -> bool:
        return self.definition.cloud is not None


class PluginSource(SQLModel, table=True):
    __tablename__ = "plugin_source"

    location: str = Field(primary_key=True)
    enabled: bool = True
    # False where the row only remembers the switch of a plugin that the settings list.
    added: bool = True
    git_url: str | None = None
    checkout: str | None = None


class PluginCopy(SQLModel, table=True):
    __tablename__ = "plugin_copy"

    automation_id: int = Field(primary_key=True, foreign_key="automation.id", ondelete="CASCADE")
    location: str = Field(primary_key=True)
    name: str
    fingerprint: str
    archive: bytes

    @property
    def key(self) -> str:
        """A folder name that stays the same from run to run."""
        return sha256(self.location.encode()).hexdigest()[:12]


class Preference(SQLModel, table=True):
    name: str = Field(primary_key=True)
    value: Any = Field(sa_type=JSON)
