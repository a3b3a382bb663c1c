"""Records what a run was refused, and finds the patterns that "Always for this automation" saves."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Literal, get_args

from app.core.permissions.actions import Action, ActionKind, Permission
from app.core.permissions.commands.shell import Part, Unparsable, parse
from app.core.permissions.network import Destination
from app.core.permissions.paths import Resolve, expand_home, host_of, normalize, resolve_path
from app.core.text.formatting import shorten

AllowList = Literal["allowed_commands", "allowed_tools", "allowed_paths", "allowed_hosts"]
ALLOW_LISTS: tuple[AllowList, ...] = get_args(AllowList)

MOST_KEPT = 50
ALLOW_IT = "Allow it for later runs, or change the prompt."
IS_ALLOWED = "Later runs may do it, so run it again."


@dataclass(frozen=True)
class Grant:
    field: AllowList
    patterns: tuple[str, ...]

    def for_any_run(self, folders: Mapping[str, Path]) -> "Grant":
        """Puts a name such as `<plugins>` in place of each folder that only this run has."""
        patterns = self.patterns
        for name, folder in folders.items():
            own = re.compile(re.escape(escape(str(folder))) + r"(?![\w.-])")
            patterns = tuple(own.sub(name, pattern) for pattern in patterns)
        return Grant(self.field, patterns)


def for_this_run(patterns: Iterable[str], folders: Mapping[str, Path]) -> tuple[str, ...]:
    """Undoes `Grant.for_any_run`, with this run's folders."""
    patterns = tuple(patterns)
    for name, folder in folders.items():
        patterns = tuple(pattern.replace(name, escape(str(folder))) for pattern in patterns)
    return patterns


def grant_for(
    action: Action, *, workspace: Path, resolve: Resolve = normalize, strict: bool = False
) -> Grant | None:
    """Returns the patterns that allow just this action, or None if no pattern can.

    Given `resolve`, a link is granted by its target.
    """
    match action.kind:
        case ActionKind.COMMAND:
            try:
                parts = parts_of(action, workspace)
            except Unparsable:
                return None
            return _grant(
                "allowed_commands",
                (part.source for part in parts if not _is_cd_into_workspace(part, workspace)),
            )
        case ActionKind.READ | ActionKind.EDIT:
            targets = [resolve_path(path, workspace, resolve) for path in paths_of(action, workspace)]
            known = all(target.known for target in targets)
            return _grant("allowed_paths", (str(target.real) for target in targets)) if known else None
        case ActionKind.NETWORK if action.url:
            host, destination = host_of(action.url), Destination.of(action.url)
            # Under the strict sandbox, a service of this machine is allowed only by its port.
            is_local = strict and host and destination and destination.is_loopback
            return _grant("allowed_hosts", [destination.pattern if destination and is_local else host])
        case _:
            return _grant("allowed_tools", [action.tool_name])


def patterns_to_run(command: str) -> tuple[str, ...]:
    """Returns patterns that allow each part of a command, also with more arguments."""
    try:
        sources = [escape(part.source) for part in parse(command)]
    except Unparsable:
        return ()
    return tuple(pattern for source in sources for pattern in (source, f"{source} *"))


def paths_of(action: Action, workspace: Path) -> list[Path]:
    # A search that names no folder searches the current one.
    paths = action.paths or (["."] if action.kind is ActionKind.READ else [])
    return [workspace / (action.cwd or "") / expand_home(path) for path in paths]


def parts_of(action: Action, workspace: Path) -> list[Part]:
    """Parses the action's command. One that starts in another folder gets a `cd` in front."""
    parts = parse(action.command or "")
    if not action.cwd or workspace / action.cwd == workspace:
        return parts
    return [*parse(f"cd {shlex.quote(str(workspace / action.cwd))} && true")[:1], *parts]


@dataclass(frozen=True)
class Refusal:
    """Something that a run was not allowed to do, and what would allow it in later runs."""

    subject: str
    why: str
    # None where no allow-list can help: the policy said no, or the command can't be judged.
    grant: Grant | None
    # The level to raise the automation to, since a read-only run's sandbox stops an edit whatever the lists
    # say.
    needs_level: Permission | None = None

    def explained(self, fix: str = ALLOW_IT) -> str:
        fix = fix if self.grant else "Change the prompt or the permissions."
        return f"`{shorten(self.subject, 300)}` was refused. {self.why} {fix}"


def once_allowed(message: str, allowed: Iterable[Refusal]) -> str:
    """Returns the message without its request to allow what has since been allowed."""
    for refusal in allowed:
        message = message.replace(refusal.explained(), refusal.explained(IS_ALLOWED))
    return message


def merged(*lists: Iterable[Refusal] | None) -> tuple[Refusal, ...]:
    """Returns one refusal for each subject, in the order in which they first came."""
    return tuple({each.subject: each for refusals in lists for each in refusals or ()}.values())[:MOST_KEPT]


def _is_cd_into_workspace(part: Part, workspace: Path) -> bool:
    """Returns whether the part is a `cd` to a folder of the workspace.

    That needs no grant, and its path would not match in the next run's worktree.
    """
    if part.program != "cd" or part.assignments or part.redirections:
        return False
    return normalize(Path(part.words[-1].text)).is_relative_to(workspace)


def _grant(field: AllowList, names: Iterable[str | None]) -> Grant | None:
    patterns = tuple(dict.fromkeys(escape(name) for name in names if name))
    return Grant(field, patterns) if patterns else None
