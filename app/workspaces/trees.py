"""Records a checkout's files as a git tree, and compares two trees. The checkout's index is only read."""

import os
import shutil
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from app.workspaces.git import Git, GitFailed

DIFF = ("diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")


@dataclass(frozen=True)
class Changes:
    # For `git apply` at the top of the repository. Bytes, because files need not be UTF-8.
    patch: bytes = b""
    files: int = 0
    insertions: int = 0
    deletions: int = 0

    def __bool__(self) -> bool:
        return bool(self.patch)


def compare(git: Git, before: str, after: str, under: Path = Path()) -> Changes:
    sides = (before, after, "--", str(under))
    if not (patch := git.raw(*DIFF, "--patch", "--binary", "--full-index", *sides)):
        return Changes()
    rows = [line.split(b"\t") for line in git.raw(*DIFF, "--numstat", *sides).splitlines()]
    # A binary file has dashes for its counts.
    insertions, deletions = (sum(int(row[at]) for row in rows if row[at].isdigit()) for at in (0, 1))
    return Changes(patch, len(rows), insertions, deletions)


@contextmanager
def temporary_index(git: Git) -> Iterator[Git]:
    with TemporaryDirectory(prefix="dawnrun-index-") as folder:
        yield git.using(GIT_INDEX_FILE=Path(folder, "index"))


def with_own_objects(git: Git, store: Path, *, borrowing: Path) -> Git:
    """What this git records goes to `store`, and leaves nothing in the user's repository."""
    (store / "info").mkdir(parents=True)
    (store / "info/alternates").write_bytes(bytes(borrowing))
    return git.using(GIT_OBJECT_DIRECTORY=store)


def untracked(git: Git, *, index: Path | None, head: str | None) -> set[str]:
    with temporary_index(git.without_programs()) as git:
        _seed(git, index, head)
        return set(_untracked(git))


def record(git: Git, *, index: Path | None, head: str | None, leaving_out: Container[str] = ()) -> str:
    """The tree of all that is tracked or not ignored.

    Not `git add`: that runs git inside nested repositories, under their own configuration.
    """
    with temporary_index(git.without_programs()) as git:
        _seed(git, index, head)
        _update(git, (name for name in _untracked(git) if name not in leaving_out), "--add", "--replace")
        tags = {entry[2:]: entry[0] for entry in _list(git, "--cached", "-v")}
        # A sparse checkout's absent files (S) are not deleted ones.
        expected = [
            name for name, tag in tags.items() if tag not in "Ss" or os.path.lexists(git.folder / name)
        ]
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            _update(git, [name for name in expected if tags[name] in "hSs"], flag)
        _update(git, expected, "--add", "--remove")
        return git("write-tree")


def _seed(git: Git, index: Path | None, head: str | None) -> None:
    """A copy of the real index knows of force-added files, and spares reading unchanged ones."""
    copy = Path(git.variables["GIT_INDEX_FILE"])
    if index and index.is_file():
        # With its time, by which git knows which entries to distrust.
        shutil.copy2(index, copy)
        try:
            git.raw("update-index", "--no-split-index")
            return
        except GitFailed:
            copy.unlink()
    git("read-tree", head or "--empty")


def _untracked(git: Git) -> Iterator[str]:
    for name in _list(git, "--others", "--exclude-standard"):
        if not name.endswith("/"):
            yield name
            continue
        # A new repository inside the checkout. Its files count; a link to its commit would lose them.
        inner = replace(git, folder=git.folder / name).using(GIT_WORK_TREE=git.folder / name)
        with temporary_index(inner) as inner:
            yield from (name + file for file in _untracked(inner))


def _list(git: Git, *options: str) -> list[str]:
    return git("ls-files", "-z", *options).split("\0")[:-1]


def _update(git: Git, names: Iterable[str], *options: str) -> None:
    if listing := "".join(f"{name}\0" for name in names):
        git("update-index", *options, "-z", "--stdin", stdin=os.fsencode(listing))
