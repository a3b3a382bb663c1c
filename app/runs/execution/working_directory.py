"""Where a run's processes work, and the sandbox around them."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from app.core.permissions.actions import Permission
from app.runs.execution.live import LiveRun
from app.system.sandbox.sandbox import Sandbox
from app.system.sandbox.tool_caches import create_tool_caches
from app.workspaces.folders import require_folder
from app.workspaces.tracker import ChangeTracker
from app.workspaces.worktrees import Worktree


@dataclass(frozen=True)
class WorkingDirectory:
    cwd: Path
    # None under `full`.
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
        # Whatever can write .git can have git run it later, outside the sandbox.
        return WorkingDirectory(
            folder,
            _sandboxed(run, Sandbox(writable=(folder,), read_only=(folder / ".git", *_git_folders(run)))),
        )
    return WorkingDirectory(folder, _sandboxed(run, Sandbox(read_only=(folder,))))


def worktree_directory(run: LiveRun, worktree: Worktree, *, may_edit: bool) -> WorkingDirectory:
    sandbox = _sandboxed(run, worktree.sandbox(may_edit=may_edit))
    return WorkingDirectory(worktree.cwd, sandbox, worktree.tracker, worktree)


def plugin_data(run: LiveRun) -> Path:
    return run.ctx.folder.plugin_data / str(run.row.automation_id)


def _git_folders(run: LiveRun) -> list[Path]:
    """A bare layout keeps them in the workspace under other names, beside its checkouts' `.git` files."""
    repository = run.repository
    if repository is None:
        return []
    return [repository.common_dir, *(repository.top.glob("*/.git") if repository.is_bare else ())]


def _sandboxed(run: LiveRun, sandbox: Sandbox) -> Sandbox | None:
    if run.definition.permission is Permission.FULL:
        return None
    create_tool_caches()
    folder, settings = run.folder, run.ctx.settings
    # A root that the user chose may hold more than worktrees.
    others_worktrees = () if settings.worktree_root else (settings.worktrees,)
    return replace(
        sandbox,
        writable=(*sandbox.writable, folder.scratch, folder.agent_state, plugin_data(run)),
        read_only=(*sandbox.read_only, folder.plugins),
        hidden=(*sandbox.hidden, run.ctx.folder.root, *others_worktrees),
    )
