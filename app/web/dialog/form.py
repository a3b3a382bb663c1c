"""Converts the dialog's form to a definition's fields, which `Definition` then validates."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from fastapi import Depends, Request
from starlette.datastructures import FormData

from app.core.applicability import applying_only
from app.core.definition import COMMAND_FIELDS, DEFAULTS, LOCAL_HOST, UPDATER_AGENT, Definition
from app.core.github.trigger import CHOICES, EVENTS, TYPED_LISTS
from app.core.permissions.actions import SandboxKind
from app.core.permissions.grants import ALLOW_LISTS
from app.core.problems import Invalid
from app.core.text.formatting import span, storable
from app.core.triggers import TRIGGER_TYPES

OPTIONAL_TEXTS = ("agent", "mode", "base_branch", "gate_command", "measure_command", *COMMAND_FIELDS)
SWITCHES = tuple(name for name, field in Definition.model_fields.items() if field.annotation is bool)
MINUTES = tuple(name for name in Definition.model_fields if name.endswith("_seconds"))
# What an end date with no time means.
END_OF_DAY = "23:59:59"


class DialogForm:
    def __init__(self, data: FormData) -> None:
        self._data = data

    def text(self, name: str) -> str:
        value = self._data.get(name)
        return storable(value).replace("\r\n", "\n") if isinstance(value, str) else ""

    def optional(self, name: str) -> str | None:
        return self.text(name).strip() or None

    def whole_number(self, name: str) -> int | None:
        return int(digits) if (digits := self.text(name)[:9]).isdecimal() else None

    def is_ticked(self, name: str) -> bool:
        return name in self._data

    def get_all(self, name: str) -> list[str]:
        return [value for value in self._data.getlist(name) if isinstance(value, str)]

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.text(name).split("\n") if line.strip()]

    @property
    def host(self) -> str:
        return self.optional("host") or LOCAL_HOST

    @property
    def workspace(self) -> str | None:
        return next(iter(self.folders), None)

    @property
    def folders(self) -> list[str]:
        """The workspace, and those that make it a group. A group's own dialog has only the list."""
        if self.text("target") != "folder" or (
            self.is_ticked("workspace") and not self.optional("workspace")
        ):
            return []
        # A folder that was typed and not yet added to the list is meant too.
        return [*self.lines("workspace"), *self.lines("more_workspaces"), *self.lines("another_workspace")]

    @property
    def secrets(self) -> list[str]:
        return self.text("secrets").replace(",", " ").split()

    def trigger(self, zone: ZoneInfo) -> dict[str, Any]:
        if (kind := self.text("trigger")) == "github":
            return self._github_trigger()
        fields = TRIGGER_TYPES[kind].model_fields if kind in TRIGGER_TYPES else {}
        typed = {
            name: self.optional(name) if field.default is None else self.text(name)
            for name, field in fields.items()
        }
        if kind == "once":
            with suppress(ValueError):
                typed["at"] = datetime.fromisoformat(self.text("at")).replace(tzinfo=zone).isoformat()
        return typed | {"kind": kind}

    def cloud(self) -> dict[str, Any] | None:
        if not self.is_ticked("cloud"):
            return None
        chosen = {name: self.text(f"cloud.{name}") for name in ("repository", "owner")}
        return chosen | {"tools": self.get_all("cloud.tools")}

    def fields(self, zone: ZoneInfo, **instead: str | None) -> dict[str, Any]:
        """Returns the definition's fields. One that is hidden because it does not apply gets its default."""
        cloud = self.cloud()
        if not cloud and self.text("target") == "folder" and not self.workspace:
            raise Invalid("Choose a folder, or Chat to run without one.", field="workspace")
        typed: dict[str, Any] = {
            "name": self.text("name"),
            "prompt": self.text("prompt")
            or ("Update dependencies." if self.text("agent") == UPDATER_AGENT else ""),
            "trigger": self.trigger(zone),
            "cloud": cloud,
            "model": self.optional("cloud.model" if cloud else "model"),
            "host": self.host,
            "workspace": self.workspace,
            "isolation": self.optional("isolation") or "folder",
            "ends_at": self.end(zone),
            "permission": self.text("permission"),
            "sandbox": self.optional("sandbox") or SandboxKind.STRICT,
            "retries": self.optional("retries") or 0,
            "repair_turns": self.optional("repair_turns") or 0,
            "upkeep_turns": self.optional("upkeep_turns") or 0,
            "max_open_changes": self.optional("max_open_changes") or DEFAULTS.max_open_changes,
            "measure_goal": self.optional("measure_goal") or "lower",
            "attempts": self.optional("attempts") or 1,
            "budget": {name: self.optional(f"budget.{name}") for name in ("runs", "tokens", "usd")},
            "env": self._variables(),
            "secrets": self.secrets,
            "plugins": self.get_all("plugins"),
            "workspace_hooks": {"on": True, "off": False}.get(self.text("workspace_hooks")),
            "github_writes": {
                "comment": self.is_ticked("github_writes.comment"),
                "labels": self.lines("github_writes.labels"),
                "pull_request": self.is_ticked("github_writes.pull_request"),
            },
            **{name: self.optional(name) for name in OPTIONAL_TEXTS},
            **{name: self.is_ticked(name) for name in SWITCHES},
            **{name: self.lines(name) for name in ALLOW_LISTS},
            **{name: self._seconds(name) for name in MINUTES},
        }
        return applying_only(typed | dict(instead))

    def unedited_command_fields(self) -> list[str]:
        """Returns the command fields that still hold what detection last put there."""
        return [
            name
            for name in COMMAND_FIELDS
            if self.is_ticked(f"detected.{name}") and self.text(f"detected.{name}") == self.text(name)
        ]

    def _github_trigger(self) -> dict[str, Any]:
        """Returns the GitHub trigger's fields, with only the filters that a ticked event takes."""
        events = self.get_all("events")
        filters: dict[str, object] = {name: self.text(name) for name in ("query", "body_substring")}
        filters |= {name: self.lines(name) for name in TYPED_LISTS}
        filters |= {name: self.get_all(name) for name in CHOICES}
        return {
            "kind": "github",
            "repository": self.text("cloud.repository" if self.is_ticked("cloud") else "repository"),
            "events": events,
            "include_non_writers": self.is_ticked("include_non_writers"),
            **{name: filters[name] for event in events for name in EVENTS.get(event, ())},
        }

    def end(self, zone: ZoneInfo) -> datetime | None:
        if not (date := self.optional("ends_at")):
            return None
        try:
            typed = datetime.fromisoformat(f"{date}T{self.optional('ends_at_time') or END_OF_DAY}")
        except ValueError:
            raise Invalid("This is not a date. Pick one, or leave it empty.", field="ends_at") from None
        return typed.replace(tzinfo=zone)

    def _variables(self) -> dict[str, str]:
        """Reads the lines of NAME=value. A value of several lines is written as a JSON string."""
        variables = {}
        for name, equals, value in (line.partition("=") for line in self.lines("env")):
            if not equals:
                raise Invalid(f"{name[:30]!r} has no value. Write each line as NAME=value.", field="env")
            variables[name.strip()] = _unquoted(value.strip())
        return variables

    def _seconds(self, name: str) -> int | None:
        if not (minutes := self.optional(name)):
            return None
        try:
            return math.floor(float(minutes) * 60 + 0.5)
        except (ValueError, OverflowError):
            raise Invalid("Give a number of minutes.", field=name) from None


@contextmanager
def in_the_forms_units() -> Iterator[None]:
    """Rewords a mistake in a length of time, which the dialog takes in minutes, not in seconds."""
    try:
        yield
    except Invalid as mistake:
        if mistake.field not in MINUTES:
            raise
        bounds = Definition.model_fields[mistake.field].metadata
        least, most = (
            next(getattr(each, end) for each in bounds if hasattr(each, end)) for end in ("ge", "le")
        )
        allowed = f"{'above' if least else 'from'} 0, up to {most // 60:,} ({span(most)})"
        raise Invalid(f"Give a number of minutes {allowed}.", field=mistake.field) from None


def variables_as_text(variables: Mapping[str, str]) -> str:
    def shown(value: str) -> str:
        is_plain = value.isprintable() and _unquoted(value.strip()) == value
        return value if is_plain else json.dumps(value, ensure_ascii=False)

    return "\n".join(f"{name}={shown(value)}" for name, value in variables.items())


def _unquoted(value: str) -> str:
    with suppress(ValueError):
        if value.startswith('"'):
            return str(json.loads(value))
    return value


async def _read(request: Request) -> DialogForm:
    return DialogForm(await request.form(max_files=0))


SubmittedForm = Annotated[DialogForm, Depends(_read)]
