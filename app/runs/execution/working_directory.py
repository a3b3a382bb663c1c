"""Where a run's processes work, and the sandbox around them."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from app.core.permissions.actions import Permission
from app.core.runs.steps import StepResult
from app.runs.execution import sandboxing
from app.runs.execution.live import LiveTurn
from app.system.sandbox.sandbox import Sandbox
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
def no_new_repository(turn: LiveTurn, directory: WorkingDirectory) -> Iterator[None]:
    """Moves aside a `.git` that the block creates, whose config git would run outside the sandbox."""
    git = directory.cwd / ".git"
    unprotected = directory.sandbox is not None and not os.path.lexists(git)
    try:
        yield
    finally:
        if unprotected:
            turn.control.processes.end()
            if os.path.lexists(git):
                aside = git.rename(
                    Path(mkdtemp(prefix=f"git-from-run-{turn.run.id}-", dir=directory.cwd), "git")
                )
                turn.transcript.notice(
                    f"Only a run with full permissions may create .git. It was moved to {aside}."
                )
