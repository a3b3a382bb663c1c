"""The files and hosts that an action touches, and the patterns that name them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from os.path import expanduser, normpath
from pathlib import Path
from urllib.parse import urlsplit

Resolve = Callable[[Path], Path]

# Stands for a path that is known only when the command runs. It is outside every workspace.
UNKNOWN_PATH = Path("/<unknown>")

# Whoever writes these chooses what git or an agent runs next, unasked. A file named HEAD
# makes its folder a bare repository, whose `config` git obeys.
_PROTECTED = re.compile(
    r"""(?:^|/)(
        \.git | \.gitconfig | head$ | \.husky | \.githooks
        | \.agents | \.claude | \.claude\.json | \.codex | \.copilot | \.cursor | \.gemini
        | \.opencode | opencode\.jsonc? | \.mcp\.json | \.vscode/(?:mcp|settings|tasks)\.json
        | \.github/(?:agents|copilot|hooks|lsp\.json|mcp\.json)
    )(?:/|$)""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class ResolvedPath:
    """A path as it was written and where it really leads, each relative to the workspace if in it."""

    written: Path
    real: Path
    workspace: Path

    @property
    def inside(self) -> bool:
        return not self.real.is_absolute()

    @property
    def absolute(self) -> Path:
        return self.workspace / self.real

    @property
    def known(self) -> bool:
        return not self.real.is_relative_to(UNKNOWN_PATH)

    @property
    def protected_name(self) -> str | None:
        """The part of the path that belongs to git, or to an agent's settings or hooks."""
        found = _PROTECTED.search(str(self.real)) or _PROTECTED.search(str(self.written))
        return found[1] if found else None

    def matches_to_allow(self, pattern: str) -> bool:
        """Matches strictly, for a rule that allows: by the real path, and `*.md` only in the workspace."""
        pattern = expand_home(pattern).removeprefix("./")
        if pattern.startswith("/"):
            return self.known and _matches_path_or_parent(self.absolute, pattern)
        return self.inside and _matches_path_or_parent(self.real, pattern)

    def matches_to_forbid(self, pattern: str) -> bool:
        """Matches broadly, for a rule that forbids: by either path, in any letter case, at any depth."""
        pattern = expand_home(pattern).removeprefix("./").lower()
        anchored = pattern if pattern.startswith("/") else f"*/{pattern}"
        for path in (self.written, self.real):
            # Folders above the workspace are no part of a file's name within it.
            start = self.workspace if pattern.startswith("/") else Path("/")
            if _matches_path_or_parent(Path(str(start / path).lower()), anchored):
                return True
        return False


def resolve_path(path: Path, workspace: Path, resolve: Resolve) -> ResolvedPath:
    root = resolve(workspace)
    try:
        real = resolve(path)
    except (OSError, RuntimeError, ValueError):
        real = UNKNOWN_PATH  # A loop of links, or a name that no file can have.
    written = _relative(_relative(normalize(path), workspace), root)
    return ResolvedPath(written, _relative(real, root), root)


def normalize(path: Path) -> Path:
    return Path(normpath(path))


def expand_home(path: str) -> str:
    # Unlike pathlib's, this leaves an unknown user's `~name` as it is.
    return expanduser(path) if "\0" not in path else path  # noqa: PTH111


def fixed_part(pattern: str) -> tuple[Path | None, str]:
    """Splits an absolute pattern into the path before its first wildcard, and the rest."""
    path = Path(expand_home(pattern))
    if not path.is_absolute() or "\0" in pattern:
        return None, ""
    first = next((at for at, part in enumerate(path.parts) if re.search(r"[*?\[]", part)), len(path.parts))
    # A pattern's `*` already crosses folders, and pathlib takes `**` only on its own.
    rest = (part if part == "**" else re.sub(r"\*+", "*", part) for part in path.parts[first:])
    return normalize(Path(*path.parts[:first])), "/".join(rest)


def host_of(url: str) -> str | None:
    # Clients disagree on where the host ends in an address with these characters.
    if re.search(r"[\\\s%]|[^\x21-\x7e]", re.split(r"(?<![:/])[/?#]", url)[0]):
        return None
    try:
        return (urlsplit(url).hostname or "").rstrip(".") or None
    except ValueError:
        return None


def _relative(path: Path, folder: Path) -> Path:
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def _matches_path_or_parent(path: Path, pattern: str) -> bool:
    """Returns whether the pattern matches the path or a folder above it. `**/` may match no folder."""
    patterns = {pattern.rstrip("/") or "/", pattern.replace("**/", "")}
    return any(fnmatchcase(str(each), glob) for each in (path, *path.parents) for glob in patterns)
