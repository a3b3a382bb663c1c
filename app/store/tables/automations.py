"""Automations, their groups and plugins, and the preferences that apply to all of them."""

import secrets
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field, SQLModel

from app.core.definition import Definition, differing_fields
from app.core.groups import title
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
    # The group that its folder was removed from, and that it rejoins if the folder is added again.
    former_group_id: str | None = None
    # The end of its folder's path, which `name` has in brackets to tell it from the rest of either group.
    label: str | None = None
    # The file that manages it, what that said at the last apply, and the same with its defaults filled in.
    file: str | None = None
    file_draft: str | None = None
    file_config: str | None = None

    @property
    def definition(self) -> Definition:
        return read_definition(self.config)

    @property
    def readable_definition(self) -> Definition | None:
        """None if it cannot be read. Pages still show such an automation, so that it can be deleted."""
        with suppress(Conflict):
            return self.definition
        return None

    @property
    def shared_name(self) -> str:
        """Its name without its label."""
        return self.name.removesuffix(title("", self.label))

    def set_name(self, name: str, label: str | None) -> None:
        self.name, self.label = title(name, label), label
        self.sort_name = self.name.casefold()

    @property
    def group_or_id(self) -> str | int:
        return self.group_id or self.id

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


class GroupSettings(SQLModel, table=True):
    """What a group gives its members. Runs read only a member's own definition."""

    __tablename__ = "group_settings"

    id: str = Field(primary_key=True, default_factory=lambda: secrets.token_hex(6))
    revision: int = 0
    needs_review: bool = False
    # The group whose members start those of this one, each in the same folder.
    follows_group: str | None = None
    # A definition with no workspace.
    config: str = ""


class PluginSource(SQLModel, table=True):
    __tablename__ = "plugin_source"

    # What automations know it by: its address if it came from git, and otherwise its folder.
    location: str = Field(primary_key=True)
    folder: str
    enabled: bool = True
    # False where the row only remembers the switch of a plugin that the settings list.
    added: bool = True
    git_url: str | None = None
    checkout: str | None = None


class PluginCopy(SQLModel, table=True):
    __tablename__ = "plugin_copy"

    automation_id: int = Field(
        default=None, primary_key=True, foreign_key="automation.id", ondelete="CASCADE"
    )
    location: str = Field(primary_key=True)
    name: str
    fingerprint: str
    archive: bytes
    # Names its folders, and stays the same from run to run.
    key: str


class Preference(SQLModel, table=True):
    name: str = Field(primary_key=True)
    value: Any = Field(sa_type=JSON)
