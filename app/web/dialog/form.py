"""Reads the dialog's form into a definition's fields. The checking is the definition's own."""

import math
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from fastapi import Depends, Request
from starlette.datastructures import FormData

from app.core.definition import LOCAL_HOST, NOT_FOR_CLOUD_AGENT, Definition
from app.core.github.cloud import CLOUD_AGENT
from app.core.github.trigger import CHOICES, EVENTS
from app.core.problems import Invalid
from app.core.text import storable

TRIGGER_FIELDS = {
    "hourly": ("minute",),
    "daily": ("time",),
    "weekdays": ("time",),
    "weekly": ("time", "day"),
    "cron": ("expression", "zone"),
}
OPTIONAL_TEXTS = ("agent", "model", "mode", "gate_command", "setup_command", "check_command")
SWITCHES = ("catch_up", "workspace_instructions")
ALLOW_LISTS = ("allowed_commands", "allowed_tools", "allowed_paths", "allowed_hosts")
MINUTES = ("timeout_seconds", "approval_wait_seconds", "catch_up_within_seconds")


class DialogForm:
    def __init__(self, data: FormData) -> None:
        self._data = data

    def text(self, name: str) -> str:
        value = self._data.get(name)
        return storable(value).replace("\r\n", "\n") if isinstance(value, str) else ""

    def optional(self, name: str) -> str | None:
        return self.text(name).strip() or None

    def ticked(self, name: str) -> bool:
        return name in self._data

    def several(self, name: str) -> list[str]:
        return [value for value in self._data.getlist(name) if isinstance(value, str)]

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.text(name).split("\n") if line.strip()]

    @property
    def host(self) -> str:
        return self.optional("host") or LOCAL_HOST

    @property
    def workspace(self) -> str | None:
        return self.optional("workspace") if self.text("target") == "folder" else None

    def trigger(self) -> dict[str, Any]:
        if (kind := self.text("trigger")) == "github":
            return self._github_trigger()
        return {"kind": kind} | {
            name: self.optional(name) if name == "zone" else self.text(name)
            for name in TRIGGER_FIELDS.get(kind, ())
        }

    def cloud(self) -> dict[str, Any] | None:
        if not self.ticked("cloud"):
            return None
        chosen = {name: self.text(f"cloud.{name}") for name in ("repository", "owner")}
        return chosen | {"tools": self.several("cloud.tools")}

    def fields(self, zone: ZoneInfo) -> dict[str, Any]:
        common = {
            "name": self.text("name"),
            "prompt": self.text("prompt"),
            "enabled": self.ticked("enabled"),
            "trigger": self.trigger(),
            "cloud": self.cloud(),
        }
        if common["cloud"]:
            return common | {"model": self.optional("cloud.model")}
        hidden = (*NOT_FOR_CLOUD_AGENT, "mode") if self.text("agent") == CLOUD_AGENT else ()
        return common | self._local(zone) | {name: Definition.model_fields[name].default for name in hidden}

    def _local(self, zone: ZoneInfo) -> dict[str, Any]:
        return {
            "ends_at": self._moment("ends_at", zone),
            "permission": self.text("permission"),
            "retries": self.optional("retries") or 0,
            "repair_turns": self.optional("repair_turns") or 0,
            "budget": {name: self.optional(f"budget.{name}") for name in ("runs", "tokens", "usd")},
            "plugins": self.several("plugins"),
            "workspace_hooks": {"on": True, "off": False}.get(self.text("workspace_hooks")),
            "github_writes": self._github_writes(),
            **self._target(),
            **{name: self.optional(name) for name in OPTIONAL_TEXTS},
            **{name: self.ticked(name) for name in SWITCHES},
            **{name: self.lines(name) for name in ALLOW_LISTS},
            **{name: self._seconds(name) for name in MINUTES},
        }

    def _target(self) -> dict[str, Any]:
        """What is hidden for this target is dropped, however it was left."""
        if self.text("target") == "folder" and not self.workspace:
            raise Invalid("Choose a folder, or Chat to run without one.", field="workspace")
        to_cloud_agent = self.text("agent") == CLOUD_AGENT
        in_worktree = self._in_worktree and not to_cloud_agent
        return {
            "host": self.host,
            "workspace": self.workspace,
            "isolation": "worktree" if in_worktree else "folder",
            "base_branch": self.optional("base_branch") if in_worktree or to_cloud_agent else None,
            "only_if_new_commits": self.workspace is not None and self.ticked("only_if_new_commits"),
            "skip_while_awaiting_review": in_worktree and self.ticked("skip_while_awaiting_review"),
        }

    @property
    def _in_worktree(self) -> bool:
        return self.workspace is not None and self.text("isolation") == "worktree"

    def _github_trigger(self) -> dict[str, Any]:
        """A filter that none of the ticked events takes is hidden, and so dropped."""
        events = self.several("events")
        filters: dict[str, object] = {name: self.text(name) for name in ("query", "body_substring")}
        filters |= {name: self.lines(name) for name in ("labels", "assignees", "paths")}
        filters |= {name: self.several(name) for name in CHOICES}
        return {
            "kind": "github",
            "repository": self.text("cloud.repository" if self.ticked("cloud") else "repository"),
            "events": events,
            "include_non_writers": self.ticked("include_non_writers"),
            **{name: filters[name] for event in events for name in EVENTS.get(event, ())},
        }

    def _github_writes(self) -> dict[str, Any]:
        answers = self.text("trigger") == "github"
        return {
            "comment": answers and self.ticked("github_writes.comment"),
            "labels": self.lines("github_writes.labels") if answers else [],
            "pull_request": self._in_worktree and self.ticked("github_writes.pull_request"),
        }

    def _seconds(self, name: str) -> int | None:
        if not (minutes := self.optional(name)):
            return None
        try:
            return math.floor(float(minutes) * 60 + 0.5)
        except (ValueError, OverflowError):
            raise Invalid(
                f"{minutes[:20]!r} is not a number of minutes. Write one such as 30.", field=name
            ) from None

    def _moment(self, name: str, zone: ZoneInfo) -> datetime | None:
        if not (typed := self.optional(name)):
            return None
        try:
            return datetime.fromisoformat(typed).replace(tzinfo=zone)
        except ValueError:
            raise Invalid(
                f"{typed[:30]!r} is not a date and time. Pick one, or leave it empty.", field=name
            ) from None


async def _read(request: Request) -> DialogForm:
    return DialogForm(await request.form(max_files=0))


Filled = Annotated[DialogForm, Depends(_read)]
