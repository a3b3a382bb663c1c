"""Where a run's processes work, and the sandbox around them."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from app.core.definition import SCRIPT_AGENT
from app.core.permissions.actions import Permission
from app.core.permissions.paths import fixed_part
from app.runs.execution import network, strict_sandbox
from app.runs.execution.live import LiveRun
from app.system.sandbox.sandbox import Sandbox, sandbox_status
from app.system.sandbox.strict import StrictSandbox
from app.system.sandbox.tool_caches import create_tool_caches
from app.workspaces.folders import require_folder
from app.workspaces.tracking.tracker import ChangeTracker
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


def after_command(run: LiveRun, directory: WorkingDirectory, errors: str) -> None:
    """Once a strict run's processes have ended: take in its commits, and name what was hidden from it."""
    if isinstance(directory.sandbox, StrictSandbox):
        network.report_hidden(run, errors, directory.sandbox)
        if directory.worktree:
            directory.worktree.private_objects.share()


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
            _sandboxed(
                run, Sandbox(writable=(folder,), read_only=(folder / ".git", *_git_folders(run))), folder
            ),
        )
    return WorkingDirectory(folder, _sandboxed(run, Sandbox(read_only=(folder,)), folder))


def worktree_directory(run: LiveRun, worktree: Worktree, *, may_edit: bool) -> WorkingDirectory:
    sandbox = _sandboxed(run, worktree.sandbox(may_edit=may_edit), worktree.cwd)
    if may_edit and isinstance(sandbox, StrictSandbox):
        sandbox = _with_private_objects(sandbox, worktree)
    return WorkingDirectory(worktree.cwd, sandbox, worktree.tracker, worktree)


def plugin_data(run: LiveRun) -> Path:
    return run.ctx.folder.plugin_data / str(run.row.automation_id)


def _git_folders(run: LiveRun) -> list[Path]:
    """A bare layout keeps them in the workspace under other names, beside its checkouts' `.git` files."""
    repository = run.repository
    if repository is None:
        return []
    return [repository.common_dir, *(repository.top.glob("*/.git") if repository.is_bare else ())]


def _sandboxed(run: LiveRun, sandbox: Sandbox, cwd: Path) -> Sandbox | None:
    definition, folder, settings = run.definition, run.folder, run.ctx.settings
    if definition.permission is Permission.FULL and not definition.is_strict:
        return None
    # A root that the user chose may hold more than worktrees.
    others_worktrees = () if settings.worktree_root and not definition.is_strict else (settings.worktrees,)
    hidden = (*sandbox.hidden, run.ctx.folder.root, *others_worktrees)
    allowed = _folders_to_write(run, protected=(*hidden, *sandbox.read_only, *sandbox.writable))
    sandbox = replace(
        sandbox,
        writable=(*sandbox.writable, folder.scratch, folder.agent_state, plugin_data(run), *allowed),
        read_only=(*sandbox.read_only, folder.plugins),
        hidden=hidden,
    )
    if definition.is_strict:
        return strict_sandbox.strict(run, sandbox, cwd)
    create_tool_caches()
    return sandbox


def _folders_to_write(run: LiveRun, *, protected: tuple[Path, ...]) -> list[Path]:
    """The folders that `allowed_paths` names in full. A strict run never writes in the home folder."""
    definition, home = run.definition, Path.home().resolve()
    if not level_allows_edits(run) or (definition.agent == SCRIPT_AGENT and not definition.is_strict):
        return []
    named = (path for path, rest in map(fixed_part, definition.allowed_paths) if path and not rest)
    folders = [path.resolve() for path in named if os.path.isdir(path)]  # noqa: PTH112 (a name of any length)
    closed = [*map(Path.resolve, protected), *([home] if definition.is_strict else [])]
    return [
        folder
        for folder in folders
        if not home.is_relative_to(folder)
        and not any(folder.is_relative_to(each) for each in closed)
        # Inside another, a run could replace it with a link.
        and not any(other in folder.parents for other in folders)
    ]


def _with_private_objects(sandbox: StrictSandbox, worktree: Worktree) -> StrictSandbox:
    """Without mounts, as on macOS, the repository is simply read-only."""
    objects, common = worktree.private_objects, worktree.repository.common_dir
    writable = tuple(path for path in sandbox.writable if path not in (objects.shared, common / "lfs"))
    if not sandbox_status().can_mount:
        return replace(sandbox, writable=writable)
    return replace(
        sandbox,
        replaced=objects.mounts(),
        writable=(*writable, objects.own),
        read_only=(*sandbox.read_only, objects.shared_seen_at),
    )
