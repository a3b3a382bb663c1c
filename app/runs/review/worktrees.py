"""Finds a run's worktree and the repository that it belongs to, and chooses where a new one goes."""

import re
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from app.context import Context
from app.core.limits import MIB
from app.core.problems import Conflict, Unavailable
from app.core.runs.statuses import Reason, RunFailed
from app.core.text.formatting import in_bytes
from app.store.tables import Automation, Run
from app.system.cancellation import give_up_after, holding
from app.system.git import GitFailed
from app.workspaces import files
from app.workspaces.repository import Repository
from app.workspaces.worktrees import Worktree, is_whole, remove_worktree

GIB = 1024 * MIB
PAGE_SECONDS = 3.0

_locks: "WeakValueDictionary[int, threading.Lock]" = WeakValueDictionary()
_locks_guard = threading.Lock()


def locked(run_id: int) -> AbstractContextManager[None]:
    """Hold this while working on a run's worktree, so that no second click or follow-up races it."""
    with _locks_guard:
        return holding(_locks.setdefault(run_id, threading.Lock()))


@contextmanager
def for_a_page() -> Iterator[None]:
    """Bounds the git calls that only fill a page, so that a stuck repository cannot use up the threads."""
    try:
        with give_up_after(PAGE_SECONDS):
            yield
    except TimeoutError:
        raise Unavailable("git is slow to answer in this repository. Check that its disk responds.") from None


def new_path(ctx: Context, run: Run) -> str:
    """Returns a path that no run has had, even before a restore. Tools read its last part as a name."""
    name = re.sub(r"[^\w-]+", "-", Path(run.definition.workspace or "").name).strip("-")[:60] or "project"
    path = ctx.settings.worktrees / f"{run.id}-{secrets.token_hex(3)}" / name
    return stored_form(ctx, path)


def stored_form(ctx: Context, path: Path) -> str:
    return str(path.relative_to(ctx.folder.root) if path.is_relative_to(ctx.folder.root) else path)


def path_of(ctx: Context, run: Run) -> Path | None:
    if run.worktree is None:
        return None
    path = ctx.folder.root / run.worktree
    return path.parent.resolve() / path.name


def worktree_of(ctx: Context, run: Run, *, repository: Repository | None = None) -> Worktree:
    """Returns the run's worktree, which may not exist yet, or no longer. Call it while `locked`."""
    if not ((path := path_of(ctx, run)) and run.base_commit):
        raise Conflict("This run had no worktree.")
    worktree = Worktree(repository or repository_of(ctx, run), path, run.base_commit, ctx.folder.run(run.id))
    if is_whole(path) and not worktree.state.away.exists():
        raise Conflict(f"Dawnrun has yet to convert the worktree at {path}. Try again in five minutes.")
    return worktree


def repository_of(ctx: Context, run: Run) -> Repository:
    """Returns the run's own workspace, or if that was moved, the one that its automation has by now."""
    with ctx.db.read() as tx:
        automation = tx.get(Automation, run.automation_id) if run.automation_id else None
    for workspace in filter(None, (run.definition.workspace, automation.workspace if automation else None)):
        with suppress(GitFailed):
            if (repository := Repository.at(Path(workspace))).git.commit(run.base_commit or ""):
                return repository
    raise Conflict(
        f"The repository that this run began in is no longer at {run.definition.workspace}. "
        "If it was moved, edit the automation and choose its new folder. The patch can still be downloaded."
    )


def checkout_for(run: Run, repository: Repository) -> Repository:
    """Returns the checkout that Apply writes to. In a bare layout, it is that of the base branch."""
    if not repository.is_bare:
        return repository
    if folder := repository.checkout_of(run.definition.base_branch or ""):
        return Repository.at(folder)
    raise Conflict(
        f"{repository.top} is a bare repository with no checkout of {run.definition.base_branch}. "
        "Keep the change as a branch."
    )


def remove(ctx: Context, run: Run) -> None:
    """Removes the run's worktree, even if its repository has gone."""
    if path := path_of(ctx, run):
        repository = None
        with suppress(Conflict):
            repository = repository_of(ctx, run)
        remove_worktree(path, repository)


def require_room(ctx: Context, path: Path) -> None:
    folder = next(each for each in path.parents if each.exists())
    disk = shutil.disk_usage(folder)
    if disk.free < (needed := max(100 * MIB, min(GIB, disk.total // 20))):
        files.empty_trash(path.parents[1])
    if (disk := shutil.disk_usage(folder)).free < needed:
        raise RunFailed(
            Reason.WORKSPACE_ERROR,
            f"The disk of {ctx.settings.worktrees} is nearly full, with {in_bytes(disk.free)} free "
            f"where a new worktree needs {in_bytes(needed)}. "
            "Free some room, review the waiting changes, or set `worktree_root`.",
        )
