"""Records a checkout's files as a git tree, in an index of Dawnrun's own.

It never calls `git add` or `git status`, which run git inside nested repositories, under a
configuration that the run may have written.
"""

import os
import shutil
import stat
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from app.core.limits import PATCH_BYTES
from app.system.git import Git
from app.workspaces.files import is_recordable, status_of
from app.workspaces.repository import submodules_in
from app.workspaces.trees import temporary_index


class Omission(StrEnum):
    """Why a file cannot be part of a change."""

    IGNORED = "ignored"
    TOO_LARGE = "too_large"
    UNREADABLE = "unreadable"
    IN_SUBMODULE = "in_submodule"
    HOLDS_SECRET = "holds_secret"


def seed_index(git: Git, *, index: Path, head: str | None) -> None:
    """Starts from a copy of the checkout's index, which spares reading the files that are unchanged."""
    copy = Path(git.variables["GIT_INDEX_FILE"])
    if index.is_file():
        # With its time, by which git knows which entries to distrust.
        shutil.copy2(index, copy)
        if git.ask("update-index", "--no-split-index") is not None:
            return
        copy.unlink()
    git("read-tree", head or "--empty")


def unhide_files(git: Git) -> None:
    """Clears the flags with which an index hides changes. A sparse checkout's absent files keep theirs."""
    entries = git.names("ls-files", "-z", "-v")
    # No tree can be written while the user has a conflict, even outside the workspace.
    unmerged = {entry[2:] for entry in entries if entry[0] in "Mm"}
    git.for_each(unmerged, "update-index", "--remove", "-z", "--stdin")
    hidden = [entry[2:] for entry in entries if entry[0] in "hSs"]
    present = [name for name in hidden if os.path.lexists(git.folder / name)]
    for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
        git.for_each(present, "update-index", flag, "-z", "--stdin")


def modified_files(git: Git, under: str) -> list[str]:
    names = git.names("diff-files", "-z", "--name-only", "--ignore-submodules=dirty", "--", under)
    return list(dict.fromkeys(names))


def new_files(git: Git, under: str, *, excluding: Sequence[str]) -> Iterator[str]:
    """Yields the files that are neither in the index nor ignored."""
    excluded = [f"--exclude={pattern}" for pattern in excluding]
    for name in git.names("ls-files", "-z", "--others", "--exclude-standard", *excluded, "--", under):
        if not name.endswith("/"):
            yield name
            continue
        # A new repository inside the checkout. Its files count; a link to its commit would lose them.
        inner = replace(git, folder=git.folder / name).using(GIT_WORK_TREE=git.folder / name)
        with temporary_index(inner) as inner:
            yield from (name + file for file in new_files(inner, ".", excluding=excluding))


def staged_additions(git: Git, index: Path, *, since: str, after: int, under: str) -> list[str]:
    """Returns the files added to an index that was written `after` a time. That asks for an ignored one."""
    if not index.is_file() or index.stat().st_ctime_ns < after:
        return []
    options = ("--cached", "-z", "--name-only", "--diff-filter=A", "--ignore-submodules=all")
    listing = git.using(GIT_INDEX_FILE=index).ask("diff-index", *options, since, "--", under)
    return (listing or "").split("\0")[:-1]


def unrecorded_paths(git: Git, under: str) -> list[str]:
    """Returns the outermost files and folders of which the index has nothing, ignored or not."""
    return [name.rstrip("/") for name in git.names("ls-files", "-z", "--others", "--directory", "--", under)]


def ignored_folders(git: Git) -> set[str]:
    return {name.rstrip("/") for name in git.ignored() if name.endswith("/")}


def record(git: Git, *, modified: Sequence[str], new: Sequence[str]) -> dict[str, Omission]:
    """Brings the index up to date with these files, and returns those that it cannot take."""
    omitted, gone, sized = {}, [], {}
    for name in (*modified, *new):
        try:
            status = status_of(git.folder, name)
        except OSError:
            omitted[name] = Omission.UNREADABLE
            continue
        if status and stat.S_ISREG(status.st_mode) and not os.access(git.folder / name, os.R_OK):
            omitted[name] = Omission.UNREADABLE
        elif status and is_recordable(status):
            sized[name] = status.st_size
        elif status and stat.S_ISDIR(status.st_mode) and _is_a_submodule(git, name):
            sized[name] = 0
        else:
            gone.append(name)
    omitted |= dict.fromkeys(_too_large(git, sized, set(new)), Omission.TOO_LARGE)
    git.for_each(gone, "update-index", "--force-remove", "-z", "--stdin")
    git.for_each(sized.keys() - omitted.keys(), "update-index", "--add", "--replace", "-z", "--stdin")
    return omitted


def _is_a_submodule(git: Git, name: str) -> bool:
    return name in submodules_in(git("ls-files", "-z", "--stage", "--", name))


def _too_large(git: Git, sized: Mapping[str, int], new: Container[str]) -> Iterator[str]:
    """Yields the files that no patch could hold, which are not read. The smallest get the room."""
    if sum(sized.values()) <= PATCH_BYTES:
        return
    answers = git.for_each(sized, "check-attr", "-z", "--stdin", "filter")
    # Git LFS leaves only a pointer in the patch.
    in_lfs = {name for name, value in zip(answers[::3], answers[2::3], strict=True) if value == "lfs"}
    room = PATCH_BYTES
    for name in sorted(sized.keys() - in_lfs, key=sized.__getitem__):
        room -= sized[name] if name in new else 0
        if sized[name] > PATCH_BYTES or (name in new and room < 0):
            yield name
