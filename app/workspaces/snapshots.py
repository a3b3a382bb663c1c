"""What changed in a checkout itself: finding out after a run, and applying a patch."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from app.core.problems import Conflict
from app.workspaces.git import Git, GitFailed
from app.workspaces.repository import Repository, is_repository
from app.workspaces.trees import Changes, compare, record, temporary_index, with_own_objects

APPLY = ("apply", "--whitespace=nowarn", "--no-ignore-whitespace")


@dataclass(frozen=True)
class Snapshot:
    repository: Repository
    git: Git
    tree: str

    def changes(self) -> Changes:
        """Since the snapshot, committed or not. What the user had already changed is left out."""
        return compare(self.git, self.tree, _record(self.repository, self.git), self.repository.subfolder)


def snapshot(folder: Path, scratch: Path) -> Snapshot | None:
    """None outside a repository, where changes are unknown. `scratch` must outlive the result."""
    return _take(Repository.at(folder), scratch) if is_repository(folder) else None


def apply_patch(folder: Path, patch: bytes) -> None:
    """Merge a patch into the files of a checkout, all of it or none. Its index stays as it is."""
    repository = Repository.at(folder)
    with TemporaryDirectory(prefix="dawnrun-apply-") as scratch:
        now = _take(repository, Path(scratch))
        git = now.git.without_programs()
        try:
            merged = _merge(git, now.tree, patch)
            _require_room(git, now.tree, merged)
            if changes := compare(git, now.tree, merged):
                git(*APPLY, stdin=changes.patch)
        except GitFailed as failure:
            raise _conflict(failure.cause) from None


def _take(repository: Repository, scratch: Path) -> Snapshot:
    scratch.mkdir(parents=True, exist_ok=True)
    store = Path(mkdtemp(prefix="snapshot-", dir=scratch.resolve()))
    git = with_own_objects(repository.git, store, borrowing=repository.common_dir / "objects")
    return Snapshot(repository, git, _record(repository, git))


def _record(repository: Repository, git: Git) -> str:
    return record(git, index=repository.git_dir / "index", head=git.commit("HEAD"))


def _merge(git: Git, tree: str, patch: bytes) -> str:
    with temporary_index(git) as git:
        git("read-tree", tree)
        # To merge a file that both sides added, git wants the index to know that it is up to date.
        git.ask("update-index", "-q", "--refresh")
        try:
            git(*APPLY, "--cached", "--3way", stdin=patch)
        except GitFailed:
            if clashes := git("ls-files", "--unmerged", "-z").split("\0")[:-1]:
                names = sorted({entry.partition("\t")[2] for entry in clashes})
                raise _conflict(f"The same lines have changed in {', '.join(names)}.") from None
            raise
        return git("write-tree")


def _require_room(git: Git, before: str, after: str) -> None:
    """`git apply` checks contents first, but meets these obstacles only when it is half way."""
    words = git("diff-tree", "-r", "-z", "--name-status", before, after).split("\0")[:-1]
    statuses = {git.folder / name: status for status, name in zip(words[::2], words[1::2], strict=True)}
    leaving = {path for path, status in statuses.items() if status == "D"}
    for path, status in statuses.items():
        holder = next(up for up in path.parents if os.path.lexists(up) and up not in leaving)
        if not (holder.is_dir() and os.access(holder, os.W_OK)):
            raise _conflict(f"{holder} is not a folder that can be written.")
        if (
            status == "A"
            and path.is_dir()
            and any(file not in leaving and not file.is_dir() for file in path.rglob("*"))
        ):
            raise _conflict(f"The folder {path} is where a new file would go.")


def _conflict(cause: str) -> Conflict:
    return Conflict(
        f"The changes do not fit the workspace as it is now, so nothing was applied. {cause} "
        "Keep them as a branch and merge that, or download the patch."
    )
