"""Where a run's processes work, and the sandbox around them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from app.core.limits import MIB
from app.core.permissions.actions import Permission
from app.core.runs.steps import StepResult
from app.runs.execution import sandboxing
from app.runs.execution.live import LiveTurn
from app.system.cancellation import cancelled_by
from app.system.git import GitFailed
from app.system.sandbox.availability import sandbox_status
from app.system.sandbox.sandbox import Sandbox
from app.system.untrusted_folder import UntrustedFolder
from app.workspaces import credentials
from app.workspaces.folders import require_folder
from app.workspaces.repository import Repository
from app.workspaces.tracking.tracker import ChangeTracker
from app.workspaces.worktrees import Worktree


@dataclass(frozen=True)
class WorkingDirectory:
    cwd: Path
    # None where the user has turned it off.
    sandbox: Sandbox | None
    # None where no change is recorded: in Chat, outside a repository, and in place for a read-only run.
    tracker: ChangeTracker | None = None
    worktree: Worktree | None = None
    # The setup of a new worktree, if it has failed. The agent may be able to mend the cause.
    failed_setup: StepResult | None = None

    @property
    def change_id(self) -> str | None:
        """An id that differs whenever the change does, and is None while there is none."""
        state = self.tracker.state if self.tracker else None
        return state.change if state and state.change != state.base else None

    def leaving_no_trace(self) -> AbstractContextManager[None]:
        """Keeps what a command writes out of the change, and in a worktree undoes it."""
        if self.worktree:
            return self.worktree.tracker.undoing()
        return self.tracker.command() if self.tracker else nullcontext()


def level_allows_edits(turn: LiveTurn) -> bool:
    return turn.definition.permission is not Permission.READ_ONLY


def workspace_directory(turn: LiveTurn, *, may_edit: bool = True) -> WorkingDirectory:
    """Returns the workspace folder itself, or for Chat an empty folder."""
    if turn.definition.workspace:
        folder = require_folder(turn.definition.workspace)
    else:
        folder = turn.folder.chat
        folder.mkdir(exist_ok=True)
    may_edit = may_edit and level_allows_edits(turn)
    sandboxed = turn.definition.is_sandboxed
    return WorkingDirectory(
        folder, sandboxing.for_folder(turn, folder, may_edit=may_edit) if sandboxed else None
    )


def worktree_directory(turn: LiveTurn, worktree: Worktree, *, may_edit: bool) -> WorkingDirectory:
    sandbox = (
        sandboxing.for_worktree(turn, worktree, may_edit=may_edit) if turn.definition.is_sandboxed else None
    )
    return WorkingDirectory(worktree.cwd, sandbox, worktree.tracker, worktree)


@contextmanager
def no_new_repository(turn: LiveTurn, directory: WorkingDirectory) -> Iterator[None]:
    """Moves aside each repository that the block creates, whose config git would run outside the sandbox."""
    top = directory.cwd.resolve()
    if not (directory.sandbox and directory.cwd in directory.sandbox.writable):
        yield
        return
    before = credentials.repository_marks(top)
    try:
        yield
    finally:
        turn.control.processes.end()
        with cancelled_by(lambda: None):
            for mark, _ in sorted(credentials.repository_marks(top).items() - before.items(), reverse=True):
                if mark.parent == top or not _may_stay(mark, turn.repository):
                    _move_aside(turn, mark)


def _may_stay(mark: Path, own: Repository | None) -> bool:
    """Returns whether it is a plain clone, or a worktree or a submodule that the user has just added."""
    if own and mark.parent in (*own.checkouts(), *own.submodules):
        with suppress(GitFailed):
            return Repository.at(mark.parent).git_dir.is_relative_to(own.common_dir)
    return credentials.runs_nothing(credentials.git_folder_of(mark))


def _move_aside(turn: LiveTurn, mark: Path) -> None:
    mark.parent.chmod(mark.parent.stat().st_mode | 0o700)
    aside = UntrustedFolder(Path(mkdtemp(prefix=f"git-from-run-{turn.run.id}-", dir=mark.parent)))
    aside.write(".gitignore", b"*\n")
    moved = mark.rename(aside.root / "git")
    if moved.is_dir() and not moved.is_symlink():
        aside.write("git/.git", b"Dawnrun keeps git out of this folder, since a run wrote its config.\n")
    turn.transcript.notice(f"Only a run with no sandbox may create {mark}. It was moved to {moved}.")


def hiding(turn: LiveTurn, directory: WorkingDirectory, folders: Sequence[Path]) -> Sandbox | None:
    """Returns the sandbox with these folders hidden, and has the run's git take their files as unchanged."""
    sandbox, repository, worktree = directory.sandbox, turn.repository, directory.worktree
    if not (sandbox and folders):
        return sandbox
    sandbox = sandbox.also(private=folders)
    # On macOS git still sees a hidden file's size and time, and so finds no change.
    if not (repository and sandbox_status().can_mount):
        return sandbox
    git, git_dir = (
        (worktree.tracker.git, worktree.runs_git) if worktree else (repository.git, repository.git_dir)
    )
    if not (index := UntrustedFolder(git_dir).read("index", limit=1024 * MIB)):
        return sandbox
    turn.folder.snapshots.mkdir(exist_ok=True)
    (copy := turn.folder.snapshots / "agents-index").write_bytes(index)
    # By its time, git knows which files may have changed just after it was written.
    os.utime(copy, (written := (git_dir / "index").lstat().st_mtime, written))
    git = git.using(GIT_INDEX_FILE=copy)
    inside = [str(real) for each in folders if (real := each.resolve()).is_relative_to(git.folder)]
    # The run may have damaged its own index.
    with suppress(GitFailed):
        names = git.names("ls-files", "-z", "--", *inside) if inside else []
        git.for_each(names, "update-index", "--skip-worktree", "-z", "--stdin")
    if not worktree:
        return replace(sandbox, mounts={**sandbox.mounts, git_dir / "index": copy})
    UntrustedFolder(git_dir).write("index", copy.read_bytes())
    return sandbox
