"""Where a run's processes work, and the wall around them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from app.core.permissions.actions import Permission
from app.runs.execution.live import LiveRun
from app.system.sandbox.sandbox import Sandbox
from app.workspaces.folders import require_folder
from app.workspaces.trees import Changes
from app.workspaces.worktrees import Worktree


@dataclass
class WorkingDirectory:
    cwd: Path
    # None under `full`.
    sandbox: Sandbox | None
    changes: Callable[[], Changes] = Changes
    noting_leftovers: Callable[[], AbstractContextManager[None]] = nullcontext
    # What was changed, but not by the agent. Alone, it is nothing to review.
    litter: Changes = field(default_factory=Changes)

    @contextmanager
    def littering(self) -> Iterator[None]:
        untouched = self.changes() == self.litter
        try:
            yield
        finally:
            if untouched:
                self.litter = self.changes()


def level_allows_edits(run: LiveRun) -> bool:
    return run.definition.permission is not Permission.READ_ONLY


def workspace_directory(run: LiveRun, *, may_edit: bool = True) -> WorkingDirectory:
    """The workspace folder itself, or for Chat an empty folder."""
    if run.definition.workspace:
        folder = require_folder(run.definition.workspace)
    else:
        folder = run.folder.chat
        folder.mkdir(exist_ok=True)
    if may_edit and level_allows_edits(run):
        # Whatever can write .git can have git run it later, outside the wall.
        return WorkingDirectory(
            folder, _sandboxed(run, Sandbox(writable=(folder,), read_only=(folder / ".git",)))
        )
    return WorkingDirectory(folder, _sandboxed(run, Sandbox(read_only=(folder,))))


def worktree_directory(run: LiveRun, worktree: Worktree, *, may_edit: bool) -> WorkingDirectory:
    sandbox = _sandboxed(run, worktree.sandbox(may_edit=may_edit))
    return WorkingDirectory(worktree.cwd, sandbox, worktree.changes, worktree.noting_leftovers)


def plugin_data(run: LiveRun) -> Path:
    return run.ctx.folder.plugin_data / str(run.row.automation_id)


def _sandboxed(run: LiveRun, sandbox: Sandbox) -> Sandbox | None:
    if run.definition.permission is Permission.FULL:
        return None
    folder = run.folder
    return replace(
        sandbox,
        writable=(*sandbox.writable, folder.scratch, folder.agent_state, plugin_data(run)),
        read_only=(*sandbox.read_only, folder.plugins),
        hidden=(run.ctx.folder.root,),
    )
