"""Creates a run's own checkout, lends it to the run, and removes it.

Once a run has had it, nothing in it is trusted: Dawnrun's git goes through the user's repository, and
only reads the worktree's files. Since git would run their config, the run's repositories are in it only
while it is lent.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from app.system.cancellation import give_up_after
from app.system.data_folder import RunFolder
from app.system.git import GitFailed
from app.system.process.last_will import call_if_killed
from app.workspaces import files, provisioning
from app.workspaces.repository import Repository
from app.workspaces.tracking.worktree_tracker import WorktreeTracker

CLEAN_UP_SECONDS = 1.0
# As a `.git` file, it stops git in a folder that is itself laid out as a git folder. No change includes it.
NO_ENTRY = "Dawnrun keeps git out of this folder, since a run may have written its config.\n"


class StateFolder:
    """Dawnrun's own files about a worktree. They lie beside it, where its run cannot write."""

    def __init__(self, worktree: Path) -> None:
        self.root = worktree.with_name(f"{worktree.name}.state")
        # Exists while the worktree is being made or removed.
        self.unfinished = worktree.with_name(f"{worktree.name}.unfinished")
        # A link to the top of the repository that it came from.
        self.workspace = self.root / "workspace"
        # Exists while the run's repositories are in the worktree.
        self.lent = self.root / "lent"
        # Exists while the worktree holds an attempt, which must not be taken for the run's change.
        self.provisional = self.root / "provisional"
        # Holds each `.git` that the run has had, at its path in the worktree.
        self.away = self.root / "away"
        # Lists the `.git` files that say `NO_ENTRY`.
        self.closed = self.root / "closed"
        # Holds the `.git` that the user sees, while the run's is in its place.
        self.users_git = self.root / "users-git"


@dataclass(frozen=True)
class Worktree:
    repository: Repository
    # A real path.
    path: Path
    base_commit: str
    # Keeps what must outlast the worktree.
    run_folder: RunFolder

    @property
    def cwd(self) -> Path:
        return self.path / self.repository.subfolder

    @property
    def state(self) -> StateFolder:
        return StateFolder(self.path)

    @property
    def is_provisional(self) -> bool:
        return self.state.provisional.exists()

    @property
    def runs_git(self) -> Path:
        return self.state.away / ".git"

    @property
    def git_dirs(self) -> tuple[Path, ...]:
        """Where commits may have been made: by hand, or by the run."""
        return (self.path / ".git", self.runs_git) if is_whole(self.path) else ()

    @property
    def borrowed(self) -> list[Path]:
        """The folders of the user's repository and its submodules that the run's git reads."""
        return [*self.repository.borrowed_folders(), *map(Path, self.tracker.state.borrowed)]

    @cached_property
    def tracker(self) -> WorktreeTracker:
        if self.path.is_symlink() or not self.path.is_dir():
            raise GitFailed(f"The worktree at {self.path} has gone.", "Run the automation again.")
        git = self.repository.git_in(self.path, lfs_storage=self.run_folder.lfs)
        indexes = (self.path / ".git/index", self.runs_git / "index")
        return WorktreeTracker(git, self.repository, self.state.root, indexes, self.run_folder.left_out)

    def create(
        self, patch: bytes = b"", *, branch: str | None = None, provisional: bool = False
    ) -> list[str]:
        """Checks out the base, which `branch` is at, with the patch. Returns notes on what it lacks."""
        if not is_whole(self.path):
            self.remove()
        if os.path.lexists(self.path):
            raise GitFailed(f"{self.path} is in the way of the worktree.", "Move it away and try again.")
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.state.unfinished.touch()
        try:
            notes = list(provisioning.check_out(self.repository, self.base_commit, self.path, branch=branch))
            self.tracker.start_at(self.base_commit)
            if provisional:
                self.state.provisional.touch()
            self.runs_git.parent.mkdir()
            (self.path / ".git").rename(self.runs_git)
            self.connect(index=self.runs_git / "index")
            notes += self.rebuild(patch=patch) if patch else self._provision()
        except BaseException as failure:
            # Housekeeping finishes this, should git be stuck.
            with suppress(TimeoutError), give_up_after(CLEAN_UP_SECONDS):
                self.remove()
            if not isinstance(failure, GitFailed | OSError):
                raise
            cause = f"The worktree could not be made. {cause_of(failure)}"
            raise GitFailed(cause, "Put that right and try again.") from None
        self.state.unfinished.unlink()
        return notes

    def connect(self, *, index: Path) -> None:
        """Gives it the `.git` that the user sees, and keeps its base from their garbage collection."""
        self.repository.git("update-ref", _ref_for(self.path), self.base_commit)
        self.state.workspace.unlink(missing_ok=True)
        self.state.workspace.symlink_to(self.repository.top)
        provisioning.write_users_repository(self.repository, self.path / ".git", self.base_commit)
        copy = shutil.copy2(index, self.path / ".git/index")
        # `git status` would run git in each submodule, under the config that a run at work has there.
        git = self.tracker.git.using(GIT_INDEX_FILE=copy)
        git.for_each(self.tracker.state.submodules, "update-index", "--skip-worktree", "-z", "--stdin")

    def rebuild(self, *, patch: bytes | None = None, keep_dependencies: bool = False) -> list[str]:
        """Makes it as new again, with its change or with another."""
        if patch is not None:
            self.tracker.set_change(patch)
        with self.tracker.command():
            self.tracker.reset(keep_dependencies=keep_dependencies)
        return self._provision()

    @contextmanager
    def lent(self, *, by_mount: bool, tag: str) -> Iterator[None]:
        """Puts the run's repositories in place for the block, at whose end no process of it may be left.

        With `by_mount`, the sandbox shows `runs_git` at the top, and nobody else ever sees it.
        `tag` is that of the run's processes.
        """
        put_away(self.path)
        if self.runs_git.is_symlink() or not (self.runs_git / "HEAD").is_file():
            files.delete(self.runs_git)
            provisioning.write_runs_repository(self.repository, self.runs_git, self.base_commit)
            self.tracker.git.using(GIT_INDEX_FILE=self.runs_git / "index")("read-tree", self.base_commit)
        # The user's checkout may have been moved.
        for git_dir in filter(Path.is_dir, (self.runs_git, self.path / ".git")):
            provisioning.repair(self.repository, git_dir)
        self.state.lent.touch()
        with call_if_killed(put_away, self.path, tag=tag):
            try:
                _bring_back(self.path)
                if not by_mount:
                    files.replace(self.path / ".git", self.state.users_git)
                    self.runs_git.rename(self.path / ".git")
                yield
            finally:
                put_away(self.path)

    def share_large_files(self) -> None:
        """Gives the user's repository the change's files in Git LFS, to which its patch only points."""
        if (stored := self.run_folder.lfs / "objects").is_dir():
            files.copy_missing(stored, self.repository.common_dir / "lfs/objects")

    def remove(self) -> None:
        remove_worktree(self.path, self.repository)
        vars(self).pop("tracker", None)

    def _provision(self) -> list[str]:
        tracker, state, top = self.tracker, self.tracker.state, self.repository.top
        if cwd := files.inside(self.path, str(self.repository.subfolder / "x")):
            cwd.parent.mkdir(parents=True, exist_ok=True)
        state.private = provisioning.included_files(self.repository)
        if not (state.private or state.submodules):
            return []
        sources: list[Repository] = []
        with tracker.command():
            notes = [
                *provisioning.copy_files(state.private, source=top, target=self.path),
                *provisioning.fill_submodules(tracker.git, state.change, checkout=top, used=sources),
            ]
            state.borrowed = [str(path) for each in sources for path in each.borrowed_folders()]
        return notes


def cause_of(failure: GitFailed | OSError) -> str:
    return failure.cause if isinstance(failure, GitFailed) else f"{failure}."


def is_whole(path: Path) -> bool:
    """Returns False for a worktree that is missing, or that a crash left half made or half removed."""
    return path.exists() and not StateFolder(path).unfinished.exists()


def put_away(path: Path) -> None:
    """Takes every repository that a run has had out of its worktree, so that no git outside finds one."""
    state = StateFolder(path)
    if not state.lent.exists():
        return
    if state.users_git.exists():
        files.replace(path / ".git", state.away / ".git")
        state.users_git.rename(path / ".git")
    closed = []
    for folder, entries in _folders_in(path):
        if ".git" in (names := set(map(str.casefold, entries))):
            _move_repository(folder, entries, source=path, target=state.away)
        if files.is_a_git_folder(names):
            _open_up(folder)
            (folder / ".git").write_text(NO_ENTRY)
            closed.append(str(folder.relative_to(path) / ".git"))
    if closed:
        state.closed.write_text(json.dumps(closed))
    state.lent.unlink()


def remove_worktree(path: Path, repository: Repository | None) -> None:
    state = StateFolder(path)
    if not any(map(os.path.lexists, (path, state.root, state.unfinished))):
        return
    # Removing must work on a full disk too.
    with suppress(OSError):
        state.unfinished.touch()
    if repository:
        repository.git.ask("update-ref", "-d", _ref_for(path))
    for each in (path, state.root):
        files.throw_away(each, into=path.parents[1])
    files.delete(state.unfinished)
    with suppress(OSError):
        path.parent.rmdir()


def _ref_for(path: Path) -> str:
    return f"refs/dawnrun/bases/{path.parent.name}"


def _bring_back(path: Path) -> None:
    """Undoes `put_away` for the repositories below the top."""
    state = StateFolder(path)
    for name in json.loads(state.closed.read_text()) if state.closed.exists() else ():
        if files.is_file_in(path, name):
            (path / name).unlink()
    state.closed.unlink(missing_ok=True)
    for folder, entries in _folders_in(state.away):
        # The user may have put a file in the folder's place.
        with suppress(GitFailed):
            _move_repository(folder, entries, source=state.away, target=path)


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
