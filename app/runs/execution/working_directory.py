"""Where a run's processes work, and the sandbox around them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from app.core.limits import MIB
from app.core.permissions.actions import Permission
from app.core.runs.steps import StepResult
from app.runs.execution import sandboxing
from app.runs.execution.live import LiveTurn
from app.system.cancellation import cancelled_by
from app.system.git import GitFailed
from app.system.process.last_will import call_if_killed
from app.system.sandbox.availability import sandbox_status
from app.system.sandbox.sandbox import Sandbox
from app.system.untrusted_folder import UntrustedFolder
from app.workspaces import in_place
from app.workspaces.folders import require_folder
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
def editing_in_place(turn: LiveTurn, directory: WorkingDirectory) -> Iterator[None]:
    """Holds the workspace for the block, and has it tidied at once should Dawnrun be killed."""
    snapshots, tag = turn.folder.snapshots, turn.control.processes.tag
    with (
        turn.holding(directory.cwd),
        call_if_killed(in_place.tidy_after_kill, directory.cwd, snapshots, tag=tag),
    ):
        yield


@contextmanager
def no_new_repository(turn: LiveTurn, directory: WorkingDirectory) -> Iterator[None]:
    """Moves aside each repository that the block creates, whose config git would run outside the sandbox."""
    if not (directory.sandbox and directory.cwd in directory.sandbox.writable):
        yield
        return
    in_place.note_repositories(directory.cwd, turn.folder.snapshots, turn.repository)
    try:
        yield
    finally:
        turn.control.processes.end()
        with cancelled_by(lambda: None):
            for note in in_place.move_new_repositories_aside(directory.cwd, turn.folder.snapshots):
                turn.transcript.notice(note)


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
