"""Where a run's processes work, and the sandbox around them."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from app.core.permissions.actions import Permission
from app.runs.execution import network, sandboxing
from app.runs.execution.live import LiveRun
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

    @property
    def change_id(self) -> str | None:
        """Differs whenever the change does, and is None while there is none."""
        state = self.tracker.state if self.tracker else None
        return state.change if state and state.change != state.base else None

    def outside_the_change(self) -> AbstractContextManager[None]:
        return self.tracker.command() if self.tracker else nullcontext()


def after_command(run: LiveRun, directory: WorkingDirectory, errors: str) -> None:
    """Names what the sandbox hid from a command, as far as its errors tell."""
    if directory.sandbox:
        network.report_hidden(run, errors, directory.sandbox)


def level_allows_edits(run: LiveRun) -> bool:
    return run.definition.permission is not Permission.READ_ONLY


def workspace_directory(run: LiveRun, *, may_edit: bool = True) -> WorkingDirectory:
    """The workspace folder itself, or for Chat an empty folder."""
    if run.definition.workspace:
        folder = require_folder(run.definition.workspace)
    else:
        folder = run.folder.chat
        folder.mkdir(exist_ok=True)
    may_edit = may_edit and level_allows_edits(run)
    sandboxed = run.definition.is_sandboxed
    return WorkingDirectory(
        folder, sandboxing.for_folder(run, folder, may_edit=may_edit) if sandboxed else None
    )


def worktree_directory(run: LiveRun, worktree: Worktree, *, may_edit: bool) -> WorkingDirectory:
    sandbox = (
        sandboxing.for_worktree(run, worktree, may_edit=may_edit) if run.definition.is_sandboxed else None
    )
    return WorkingDirectory(worktree.cwd, sandbox, worktree.tracker, worktree)
