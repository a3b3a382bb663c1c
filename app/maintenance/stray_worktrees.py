"""Lists this machine's worktrees, and keeps or discards those that no run owns, as after a restore."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sqlmodel import col, select

from app.context import Context
from app.core.problems import Conflict, NotFound
from app.runs.review import worktrees
from app.store.tables import Run
from app.system.data_folder import RunFolder
from app.system.folders import bytes_in
from app.system.git import GitFailed
from app.workspaces import branches
from app.workspaces.repository import Repository
from app.workspaces.worktrees import StateFolder, Worktree, is_whole, put_away, remove_worktree


@dataclass(frozen=True)
class StrayWorktree:
    path: str
    # None if the repository has gone.
    repository: str | None
    modified_at: datetime


@dataclass(frozen=True)
class WorktreeUsage:
    root: str
    count: int
    bytes: int
    free_bytes: int


def roots(ctx: Context) -> set[Path]:
    """Returns where worktrees are made, and where they were before `worktree_root` was set."""
    return {ctx.settings.worktrees, ctx.folder.root / "worktrees"}


def worktrees_on_disk(ctx: Context) -> dict[Path, int | None]:
    """Maps each worktree's path to the id of its run, or to None if no run owns it."""
    # Release 0.1.0 made them in the runs' own folders. They are listed before the database is asked,
    # so that one made meanwhile is not taken for a stray.
    entries = (each for root in roots(ctx) for each in root.glob("*"))
    folders = [each for each in entries if re.fullmatch(r"\d{1,9}-[0-9a-f]{6}", each.name)]
    found = {each.with_suffix("") for folder in folders for each in folder.glob("*")}
    found |= {each.parent / "worktree" for each in ctx.folder.runs.glob("[0-9]*/worktree*")}
    ids = {path: int(path.parent.name.partition("-")[0]) for path in found}
    with ctx.db.read() as tx:
        known = dict(tx.exec(select(Run.worktree, Run.id).where(col(Run.id).in_(ids.values()))).all())
    return {path: known.get(worktrees.stored_form(ctx, path)) for path in sorted(found)}


def usage(ctx: Context) -> WorktreeUsage:
    """Measures the worktrees' disk usage. It is slow, since it reads every file's size."""
    paths, root = worktrees_on_disk(ctx), ctx.settings.worktrees
    free = shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free
    return WorktreeUsage(str(root), len(paths), sum(bytes_in(path.parent) for path in paths), free)


def strays(ctx: Context) -> list[StrayWorktree]:
    return [
        StrayWorktree(
            str(path),
            str(found.top) if (found := _repository(path)) else None,
            datetime.fromtimestamp(path.stat().st_mtime, UTC),
        )
        for path, run_id in worktrees_on_disk(ctx).items()
        if run_id is None and is_whole(path)
    ]


def keep_as_branch(ctx: Context, name: str) -> str:
    path = _require_stray(ctx, name)
    if not (repository := _repository(path)):
        raise Conflict(
            f"The repository of {path} has gone. Copy what you need from that folder, then discard it."
        )
    put_away(path)
    worktree = Worktree(repository, path, "", RunFolder(StateFolder(path).root))
    worktree.tracker.collect()
    worktree.share_large_files()
    branch = branches.free_name(repository, f"dawnrun/recovered-{path.parent.name}")
    stage = branches.Stage(worktree.tracker.patch(), "Work recovered from a worktree of Dawnrun's")
    base = worktree.tracker.state.base_commit or ""
    branches.commit_to(repository, branch, base, [stage], worktree.git_dirs)
    worktree.remove()
    return branch


def discard(ctx: Context, name: str) -> None:
    path = _require_stray(ctx, name)
    remove_worktree(path, _repository(path))


def _require_stray(ctx: Context, name: str) -> Path:
    if name not in (stray.path for stray in strays(ctx)):
        raise NotFound(f"There is no unknown worktree at {name}. It may have been removed already.")
    return Path(name)


def _repository(path: Path) -> Repository | None:
    """Finds a worktree's repository without the database, since no run records it."""
    with suppress(OSError, GitFailed):
        return Repository.at(StateFolder(path).workspace.readlink())
    return None
