"""Migrates the worktrees that releases before 0.3.0 made with `git worktree add`.

Nothing else reads one. Each is converted at the first start, or as soon as its repository is back.
"""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path

from sqlmodel import select

from app.context import Context
from app.core.problems import Problem
from app.runs.review import changes, worktrees
from app.store.tables import Change, ChangeState, Run
from app.system.data_folder import RunFolder
from app.workspaces import files, provisioning
from app.workspaces.repository import Repository
from app.workspaces.tracking.tracker import STATE_FILE
from app.workspaces.worktrees import StateFolder, Worktree, is_whole, put_away

log = logging.getLogger(__name__)


def convert_at_start(ctx: Context, *cut_off: Run) -> None:
    """Converts the worktrees that await review, and those of these runs. Housekeeping finds any other."""
    in_review = Change.state == ChangeState.AWAITING_REVIEW, Run.executor == ctx.executor
    with ctx.db.read() as tx:
        waiting = tx.exec(select(Run).join(Change).where(*in_review)).all()
    for run in (*cut_off, *waiting):
        if path := worktrees.path_of(ctx, run):
            convert(ctx, path, run)


def convert(ctx: Context, path: Path, run: Run | None) -> None:
    """Converts a worktree, if it is an old one. After a restore, it may have no run."""
    if not is_whole(path) or StateFolder(path).away.exists():
        return
    try:
        if run:
            repository, folder = worktrees.repository_of(ctx, run), ctx.folder.run(run.id)
            _convert(Worktree(repository, path, run.base_commit or "", folder), changes.patch_of(ctx, run.id))
        elif stray := _from_its_git_file(path):
            _convert(stray, b"")
    except (Problem, OSError) as problem:
        log.info("The worktree at %s cannot be converted yet. %s", path, problem)


def _from_its_git_file(path: Path) -> Worktree | None:
    metadata = Path((path / ".git").read_text(errors="replace").removeprefix("gitdir:").strip())
    if (common := metadata.parent.parent).is_relative_to(path) or not common.is_absolute():
        return None
    repository = Repository.at(common.parent if common.name == ".git" else common)
    head = repository.git.commit(f"worktrees/{metadata.name}/HEAD") or ""
    return Worktree(repository, path, head, RunFolder(StateFolder(path).root))


def _convert(worktree: Worktree, patch: bytes) -> None:
    """Gives it repositories of its own. Its files, with any edits by hand, and its commits stay."""
    tracker, state, base = worktree.tracker, worktree.state, worktree.base_commit
    if not (state.root / STATE_FILE).exists():
        _start_tracking(worktree, patch)
    metadata = _metadata_of(worktree)
    git = tracker.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=state.root / "own-objects")
    head = (metadata and git.commit(f"worktrees/{metadata.name}/HEAD")) or base
    files.delete(draft := state.root / "draft")
    provisioning.write_runs_repository(worktree.repository, draft / ".git", head)
    pack = str(draft / ".git/objects/pack/pack")
    git("pack-objects", "--quiet", "--revs", pack, stdin=f"{head}\n^{base}\n".encode())
    for index, commit in ((draft / ".git/index", head), (draft / "index", base)):
        git.using(GIT_INDEX_FILE=index)("read-tree", commit)
    files.delete(worktree.path / ".git")
    worktree.connect(index=draft / "index")
    # Their repositories were among the metadata, so the next check makes them again.
    tracker.state.needs_setup |= bool(tracker.state.submodules)
    tracker.save_state()
    tracker.own_its_objects()
    state.lent.touch()
    draft.rename(state.away)
    put_away(worktree.path)
    for each in filter(None, (metadata, state.root / "own-objects", worktree.path.with_suffix(".leftovers"))):
        files.delete(each)


def _start_tracking(worktree: Worktree, patch: bytes) -> None:
    """Tracks a worktree of release 0.1.0, which had only a list of what commands had left."""
    tracker, leftovers = worktree.tracker, worktree.path.with_suffix(".leftovers")
    tracker.start_at(worktree.base_commit)
    tracker.set_change(patch)
    tracker.git("read-tree", tracker.state.change)
    tracker.state.unrecorded = list(json.loads(leftovers.read_bytes())) if leftovers.exists() else []
    tracker.state.seen = tracker.state.change
    tracker.save()


def _metadata_of(worktree: Worktree) -> Path | None:
    for pointer in worktree.repository.common_dir.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            target = pointer.parent / os.fsdecode(pointer.read_bytes().rstrip(b"\n"))
            if Path(os.path.normpath(target)) == worktree.path / ".git":
                return pointer.parent
    return None
