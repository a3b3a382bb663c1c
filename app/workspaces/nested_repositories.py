"""Moves the repositories below a worktree's top out of it and back, since git would run their config."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from app.system.git import GitFailed
from app.workspaces import files

# As a `.git` file, it stops git in a folder that is itself laid out as a git folder. No change includes it.
NO_ENTRY = "Dawnrun keeps git out of this folder, since a run may have written its config.\n"


def put_away(worktree: Path, away: Path) -> None:
    closed = []
    for folder, entries in _folders_in(worktree):
        if ".git" in (names := set(map(str.casefold, entries))):
            _move_repository(folder, entries, source=worktree, target=away)
        if "head" in names and ("commondir" in names or {"objects", "refs"} <= names):
            _open_up(folder)
            (folder / ".git").write_text(NO_ENTRY)
            closed.append(str(folder.relative_to(worktree) / ".git"))
    if closed:
        away.with_name("closed").write_text(json.dumps(closed))


def bring_back(worktree: Path, away: Path) -> None:
    if (closed := away.with_name("closed")).exists():
        for name in json.loads(closed.read_text()):
            if files.is_file_in(worktree, name):
                (worktree / name).unlink()
        closed.unlink()
    for folder, entries in _folders_in(away):
        # The user may have put a file in the folder's place.
        with suppress(GitFailed):
            _move_repository(folder, entries, source=away, target=worktree)


def _folders_in(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yields each folder below the top and outside a `.git`, with the names in it."""
    for folder, folders, names in os.walk(top):
        if folder != str(top):
            yield Path(folder), [*folders, *names]
        folders[:] = [name for name in folders if name.casefold() != ".git"]
        for name in folders:
            if not os.access(f"{folder}/{name}", os.R_OK | os.X_OK):
                _open_up(Path(folder, name))


def _move_repository(folder: Path, entries: list[str], *, source: Path, target: Path) -> None:
    for entry in (folder / name for name in entries if name.casefold() == ".git"):
        if moved := files.inside(target, str(entry.relative_to(source))):
            _open_up(folder)
            _open_up(entry)
            files.replace(entry, moved)


def _open_up(path: Path) -> None:
    """Restores the owner's permissions, by whose removal a run could keep a repository in place."""
    if not path.is_symlink():
        path.chmod(path.stat().st_mode | 0o700)
