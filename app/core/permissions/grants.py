"""An action in the terms of the allow-lists, and what "Always for this automation" adds to them."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Literal

from app.core.permissions.actions import Action, ActionKind
from app.core.permissions.commands.parts import Part, Unparsable
from app.core.permissions.commands.shell import parse
from app.core.permissions.paths import Resolve, at_home, host_of, lexical, locate

AllowList = Literal["allowed_commands", "allowed_tools", "allowed_paths", "allowed_hosts"]


@dataclass(frozen=True)
class Grant:
    field: AllowList
    patterns: tuple[str, ...]


def grant_for(action: Action, *, workspace: Path, resolve: Resolve = lexical) -> Grant | None:
    """The patterns that allow just this action. Given `resolve`, a link is granted by its target."""
    match action.kind:
        case ActionKind.COMMAND:
            try:
                parts = parts_of(action, workspace)
            except Unparsable:
                return None
            return _grant("allowed_commands", (part.source for part in parts if not _enters(part, workspace)))
        case ActionKind.READ | ActionKind.EDIT:
            places = [locate(path, workspace, resolve) for path in paths_of(action, workspace)]
            known = all(place.known for place in places)
            return _grant("allowed_paths", (str(place.real) for place in places)) if known else None
        case ActionKind.NETWORK if action.url:
            return _grant("allowed_hosts", [host_of(action.url)])
        case _:
            return _grant("allowed_tools", [tool_name(action)])


def tool_name(action: Action) -> str | None:
    if action.kind is ActionKind.MCP and action.server and action.tool:
        return f"{action.server}/{action.tool}"
    return action.tool


def paths_of(action: Action, workspace: Path) -> list[Path]:
    # A search that names no folder searches the current one.
    paths = action.paths or (["."] if action.kind is ActionKind.READ else [])
    return [workspace / (action.cwd or "") / at_home(path) for path in paths]


def parts_of(action: Action, workspace: Path) -> list[Part]:
    """A command that starts in another folder is judged as if it began with `cd`."""
    parts = parse(action.command or "")
    if not action.cwd or workspace / action.cwd == workspace:
        return parts
    return [*parse(f"cd {shlex.quote(str(workspace / action.cwd))} && true")[:1], *parts]


def _enters(part: Part, workspace: Path) -> bool:
    """Whether it is a `cd` that needs no grant, and whose path the next worktree won't share."""
    if part.program != "cd" or part.assignments or part.redirections:
        return False
    return lexical(Path(part.words[-1].text)).is_relative_to(workspace)


def _grant(field: AllowList, names: Iterable[str | None]) -> Grant | None:
    patterns = tuple(dict.fromkeys(escape(name) for name in names if name))
    return Grant(field, patterns) if patterns else None
