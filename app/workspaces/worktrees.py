"""Creates and removes a run's own checkout.

Once a run has had it, nothing in it is trusted, least of all its `.git` file: every call
goes through the user's repository and only reads the worktree's files.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from app.system.cancellation import give_up_after
from app.system.sandbox.sandbox import Sandbox
from app.workspaces import files, provisioning
from app.workspaces.git import GitFailed
from app.workspaces.private_objects import PrivateObjects
from app.workspaces.repository import Repository
from app.workspaces.tracking.worktree_tracker import WorktreeTracker

CLEAN_UP_SECONDS = 1.0


@dataclass(frozen=True)
class Worktree:
    repository: Repository
    # A real path. Dawnrun's own files about the worktree lie beside it, where its run cannot write.
    path: Path
    base_commit: str
    # Where the files go that the agent wrote and the change cannot hold.
    left_out: Path

    @property
    def cwd(self) -> Path:
        return self.path / self.repository.subfolder

    @property
    def private_objects(self) -> PrivateObjects:
        return PrivateObjects(self.repository.common_dir / "objects", state_folder(self.path))

    @cached_property
    def tracker(self) -> WorktreeTracker:
        if self.path.is_symlink() or not self.path.is_dir():
            raise GitFailed(f"The worktree at {self.path} has gone.", "Run the automation again.")
        # A crash may have come between a strict run's commit and this.
        self.private_objects.share()
        state = state_folder(self.path)
        index = (self._metadata() or state / "missing") / "index"
        return WorktreeTracker(self.repository, self.path, state, index=index, left_out=self.left_out)

    def create(self, patch: bytes = b"") -> list[str]:
        """Check out the base with the patch. Returns notes on what could not be filled in."""
        if _unfinished(self.path).exists():
            remove_worktree(self.path, self.repository)
        if os.path.lexists(self.path):
            raise GitFailed(f"{self.path} is in the way of the worktree.", "Move it away and try again.")
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _unfinished(self.path).touch()
        try:
            self._check_out()
            notes = self.rebuild(patch=patch) if patch else self._provision()
        except BaseException as failure:
            # Housekeeping finishes this, should another run be stuck in the repository.
            with suppress(TimeoutError), give_up_after(CLEAN_UP_SECONDS):
                self.remove()
            if not isinstance(failure, GitFailed | OSError):
                raise
            cause = failure.cause if isinstance(failure, GitFailed) else f"{failure}."
            raise GitFailed(
                f"The worktree could not be made. {cause}", "Put that right and try again."
            ) from None
        _unfinished(self.path).unlink()
        return notes

    def rebuild(self, *, patch: bytes | None = None, keep_dependencies: bool = False) -> list[str]:
        """Make it as new again, with its change or with another."""
        if patch is not None:
            self.tracker.set_change(patch)
        with self.tracker.command():
            self.tracker.reset(keep_dependencies=keep_dependencies)
        return self._provision()

    def reconnect(self) -> None:
        """Point the worktree at its repository again, which may have been moved."""
        if metadata := self._metadata():
            files.delete(self.path / ".git")
            (self.path / ".git").write_bytes(b"gitdir: " + bytes(metadata) + b"\n")

    def head(self) -> str | None:
        """The commit that the worktree is on."""
        metadata = self._metadata()
        return self.repository.git.commit(f"worktrees/{metadata.name}/HEAD") if metadata else None

    def sandbox(self, *, may_edit: bool = True) -> Sandbox:
        """Allows `git add` and `git commit` here, and no change to config, hooks, refs or other indexes."""
        common = self.repository.common_dir
        theirs, hidden = (self.repository.top, common), (state_folder(self.path),)
        if not may_edit:
            return Sandbox(read_only=(*theirs, self.path), hidden=hidden)
        writable = [self.path, common / "objects", common / "lfs"]
        read_only = [*theirs, self.path / ".git", common / "objects/info", common / "objects/pack"]
        if metadata := self._metadata():
            writable.append(metadata)
            read_only += [metadata / name for name in ("commondir", "gitdir", "config.worktree")]
        return Sandbox(writable=tuple(writable), read_only=tuple(read_only), hidden=hidden)

    def remove(self) -> None:
        remove_worktree(self.path, self.repository)
        vars(self).pop("tracker", None)

    def _check_out(self) -> None:
        git = self.repository.git.using("core.sparseCheckout=false")
        with self.repository.lock("worktrees"):
            git("worktree", "add", "--detach", "--no-checkout", "--", str(self.path), self.base_commit)
        metadata = self._metadata()
        assert metadata, "git has just made it"
        # It must exist for the sandbox to keep it read-only.
        (metadata / "config.worktree").touch()
        provisioning.share_filter_keys(self.repository, metadata)
        git = self.repository.git_in(self.path).using(GIT_INDEX_FILE=metadata / "index")
        git("read-tree", "--reset", "-u", self.base_commit)
        self.tracker.start_at(self.base_commit)

    def _provision(self) -> list[str]:
        tracker, top, metadata = self.tracker, self.repository.top, self._metadata()
        if cwd := files.inside(self.path, str(self.repository.subfolder / "x")):
            cwd.parent.mkdir(parents=True, exist_ok=True)
        tracker.state.private = provisioning.included_files(self.repository)
        if not (tracker.state.private or tracker.state.submodules):
            return []
        with tracker.command():
            notes = list(provisioning.copy_files(tracker.state.private, source=top, target=self.path))
            if metadata:
                files.delete(store := metadata / "modules")
                notes += provisioning.fill_submodules(
                    tracker.git, tracker.state.change, checkout=top, store=store
                )
        return notes

    def _metadata(self) -> Path | None:
        return _metadata_of(self.path, self.repository)


def is_whole(path: Path) -> bool:
    """False for a worktree that a crash left half made or removed, whose gaps would pass for a change."""
    return path.exists() and not _unfinished(path).exists()


def state_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.state")


def remove_worktree(path: Path, repository: Repository | None) -> None:
    """Not `git worktree prune`, which also forgets the user's worktrees on an unplugged disk."""
    # Removing must work on a full disk too.
    with suppress(OSError):
        _unfinished(path).touch()
    if repository:
        with repository.lock("worktrees"):
            if metadata := _metadata_of(path, repository):
                files.delete(metadata)
    for each in (path, state_folder(path), path.with_name(f"{path.name}.leftovers"), _unfinished(path)):
        files.delete_in_steps(each)
    with suppress(OSError):
        path.parent.rmdir()


def _unfinished(path: Path) -> Path:
    return path.with_name(f"{path.name}.unfinished")


def _metadata_of(path: Path, repository: Repository) -> Path | None:
    for pointer in repository.common_dir.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            target = pointer.parent / os.fsdecode(pointer.read_bytes().rstrip(b"\n"))
            if Path(os.path.normpath(target)) == path / ".git":
                return pointer.parent
    return None
