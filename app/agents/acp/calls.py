"""Collects an agent's reports of a tool call, and converts them to an Action that can be judged."""

import difflib
import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from app.core.permissions.actions import Action, ActionKind
from app.core.runs.session import ToolCall
from app.core.text.formatting import Excerpt

Json = dict[str, Any]

KINDS = {
    "read": ActionKind.READ,
    "search": ActionKind.READ,
    "edit": ActionKind.EDIT,
    "delete": ActionKind.EDIT,
    "move": ActionKind.EDIT,
    "execute": ActionKind.COMMAND,
    "fetch": ActionKind.NETWORK,
}
PATH_KEYS = ("path", "file_path", "filePath", "filepath", "fileName", "notebook_path")
FOLDER_KEYS = ("workdir", "cwd")


def value_at(value: Any, *keys: str) -> Any:
    """Returns the value under these nested keys, or None if any is missing or of the wrong type."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str) -> str | None:
    found = value_at(value, *keys)
    return found if isinstance(found, str) and found else None


def list_at(value: Any, *keys: str) -> list[Any]:
    found = value_at(value, *keys)
    return found if isinstance(found, list) else []


@dataclass
class Call:
    """The merged updates of one tool call. A permission request alone often lacks details."""

    id: str
    # As first announced, and as last asked about.
    announced: Json = field(default_factory=dict)
    asked: Json = field(default_factory=dict)
    latest: Json = field(default_factory=dict)
    input: Json = field(default_factory=dict)
    meta: Json = field(default_factory=dict)
    locations: list[str] = field(default_factory=list)
    changes: list[Json] = field(default_factory=list)
    has_started: bool = False
    allowed_as: Action | None = None
    output: Excerpt = field(default_factory=Excerpt)
    # As it was last reported.
    shown: ToolCall | None = None

    def merge(self, fields: Json) -> None:
        self.latest |= {key: value for key, value in fields.items() if value is not None}
        self.has_started |= fields.get("status") == "in_progress"
        for known, news in ((self.input, fields.get("rawInput")), (self.meta, fields.get("_meta"))):
            known.update(news if isinstance(news, dict) else {})
        self.changes = [
            each for each in list_at(fields, "content") if value_at(each, "type") == "diff"
        ] or self.changes
        places = (*list_at(fields, "locations"), *self.changes)
        self.locations = _distinct([*self.locations, *(text_at(place, "path") for place in places)])

    @property
    def title(self) -> str:
        return text_at(self.latest, "title") or ""

    @property
    def kind(self) -> str | None:
        return text_at(self.latest, "kind")


def action_by_convention(call: Call, *, kind: str | None = None, tool: str | None = None) -> Action:
    """Builds an Action from the call's kind, input and locations. Its title is shown but never trusted."""
    sort = KINDS.get(kind or call.kind or "", ActionKind.OTHER)
    tool = tool or text_at(call.latest, "name")
    if sort is ActionKind.COMMAND:
        cwd = next(filter(None, (text_at(call.input, key) for key in FOLDER_KEYS)), None)
        command = _command(call.input.get("command"))
        return Action(sort if command else ActionKind.OTHER, call.title, tool, command=command, cwd=cwd)
    if sort is ActionKind.NETWORK:
        return Action(sort, call.title, tool, url=text_at(call.input, "url"))
    named = _distinct([text_at(call.input, key) for key in PATH_KEYS])
    # A relative name is usually there again, in full, as a location.
    unplaced = [name for name in named if not any(place.endswith(f"/{name}") for place in call.locations)]
    paths = _distinct([*call.locations, *unplaced])
    diff = "".join(map(_unified_diff, call.changes)) or text_at(call.input, "diff")
    return Action(sort, call.title, tool, paths=tuple(paths), diff=diff if sort is ActionKind.EDIT else None)


def mcp_action(call: Call, server: str | None, tool: str | None, arguments: Any = None) -> Action:
    given = call.input if arguments is None else arguments
    return Action(ActionKind.MCP, call.title, tool, server, arguments=as_json(given) or None)


def enveloped_mcp_action(call: Call) -> Action:
    """Reads an MCP call that is reported as {"server", "tool", "arguments"}."""
    server, tool = text_at(call.input, "server"), text_at(call.input, "tool")
    return mcp_action(call, server, tool, call.input.get("arguments") or {})


def split_name(name: str, prefixes: dict[str, str]) -> tuple[str, str] | None:
    """Splits a joined name into its server and tool, given how each server's names begin."""
    prefix = max((each for each in prefixes if name.startswith(each)), key=len, default=None)
    return (prefixes[prefix], name.removeprefix(prefix)) if prefix else None


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2) if value else ""


def _command(given: Any) -> str | None:
    if isinstance(given, list):
        return shlex.join(map(str, given))
    return text_at(given)


def _unified_diff(change: Json) -> str:
    before, after = ((text_at(change, side) or "").splitlines() for side in ("oldText", "newText"))
    path = text_at(change, "path") or ""
    return "".join(f"{line}\n" for line in difflib.unified_diff(before, after, path, path, lineterm=""))


def _distinct(texts: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
