"""Handles files in a checkout that a run may have written, and so never follows a link out of it."""

import logging
import os
import secrets
import shutil
import stat
import threading
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from app.system.cancellation import checkpoint
from app.system.folders import delete_folder
from app.system.git import GitFailed

TRASH = ".trash-"

log = logging.getLogger(__name__)
_emptying = threading.Lock()


def inside(root: Path, name: str) -> Path | None:
    """Returns the path, unless one of its folders is a link. `root` must be a real path."""
    path = root / name
    return path if os.path.realpath(path.parent) == str(path.parent) else None


def status_of(root: Path, name: str) -> os.stat_result | None:
    """Returns a path's own status, or None if nothing is there."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.lstat() if (path := inside(root, name)) else None
    return None


def is_recordable(status: os.stat_result | None) -> bool:
    """Returns whether it is what git can record: a regular file or a link."""
    return status is not None and stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK)


def is_file_in(root: Path, name: str) -> bool:
    return is_recordable(status_of(root, name))


def written_since(root: Path, names: Iterable[str], nanoseconds: int) -> Iterator[str]:
    """Yields the files at or below these paths whose ctime is so late, which no program can hide."""
    for name in names:
        try:
            status = os.lstat(f"{root}/{name}")
            children = os.listdir(f"{root}/{name}") if stat.S_ISDIR(status.st_mode) else ()  # noqa: PTH208 (speed)
        except OSError:
            continue
        if children:
            # Outside the `try`: running out of time is an OSError too, and must not pass for an empty folder.
            checkpoint()
            inner = (f"{name}/{each}" for each in children if each != ".git")
            yield from written_since(root, inner, nanoseconds)
        elif status.st_ctime_ns >= nanoseconds and is_recordable(status):
            yield name


def next_file_time(folder: Path) -> int:
    """Returns a time after that of every file written so far, and not after that of any later one."""
    probe = folder / "clock"
    probe.touch()
    first = probe.stat().st_ctime_ns
    # File times move in steps: a few milliseconds, or on old file systems a second.
    while (now := probe.stat().st_ctime_ns) == first:
        time.sleep(0.001)
        probe.touch()
    return now


def is_a_git_folder(names: Container[str]) -> bool:
    """Returns whether git would take a folder with these names, in lower case, for a repository."""
    return "head" in names and ("commondir" in names or ("objects" in names and "refs" in names))


def is_under(name: str, roots: Container[str]) -> bool:
    parts = name.split("/")
    return any("/".join(parts[:depth]) in roots for depth in range(1, len(parts) + 1))


def move(name: str, *, source: Path, target: Path) -> bool:
    """Moves a file between two folders, keeping its path. Returns False if something is in the way."""
    origin, destination = inside(source, name), inside(target, name)
    with suppress(OSError):
        if origin and destination:
            destination.parent.mkdir(parents=True, exist_ok=True)
            destination.unlink(missing_ok=True)
            shutil.move(origin, destination)
            return True
    return False


def replace(source: Path, target: Path) -> None:
    """Renames a file, a link or a folder, if it is there, over whatever has the other name."""
    if os.path.lexists(source):
        delete(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)


def copy_missing(source: Path, target: Path) -> None:
    """Copies the files that `target` lacks, each in one step."""
    for file in filter(Path.is_file, source.rglob("*")):
        if not (copy := target / file.relative_to(source)).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.copy(file, copy.with_suffix(".part"))).replace(copy)


def delete(path: Path) -> None:
    """Deletes a file, a link or a whole folder, if it is there."""
    try:
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        else:
            delete_folder(path)
    except OSError as error:
        raise GitFailed(f"{path} could not be removed: {error}.", "Delete it by hand.") from None


def throw_away(path: Path, *, into: Path) -> None:
    """Takes a folder away at once, and deletes it in the background, since that can take many seconds."""
    try:
        path.rename(into / f"{TRASH}{secrets.token_hex(8)}")
    except OSError:
        delete(path)
    else:
        threading.Thread(target=empty_trash, args=[into], daemon=True).start()


def empty_trash(folder: Path) -> None:
    """Deletes all that was thrown into a folder, also by a process that has since been killed."""
    with _emptying:
        for each in folder.glob(f"{TRASH}*"):
            try:
                delete(each)
            except GitFailed as failure:
                log.warning("%s", failure)
