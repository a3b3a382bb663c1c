"""Converts, once, a worktree that an earlier release made with `git worktree add`."""

import json
import os
from contextlib import suppress
from pathlib import Path

from app.system.git import GitFailed
from app.workspaces import files, own_repository
from app.workspaces.repository import Repository
from app.workspaces.worktrees import StateFolder, Worktree, is_whole, put_away


def is_old(path: Path) -> bool:
    return is_whole(path) and not StateFolder(path).away.exists()


def origin_of(path: Path) -> tuple[Repository, str] | None:
    """Finds an old worktree's repository and last commit from its `.git` file, where no run records them."""
    with suppress(OSError, GitFailed, IndexError):
        metadata = Path((path / ".git").read_text(errors="replace").removeprefix("gitdir:").strip())
        if not (common := metadata.parents[1]).is_relative_to(path):
            repository = Repository.at(common.parent if common.name == ".git" else common)
            return repository, repository.git.commit(f"worktrees/{metadata.name}/HEAD") or ""
    return None


def upgrade(worktree: Worktree, patch: bytes) -> None:
    """Gives it repositories of its own. Its files, with any edits by hand, and its commits stay."""
    tracker, state, base = worktree.tracker, worktree.state, worktree.base_commit
    if not tracker.is_started:
        _start_tracking(worktree, patch)
    metadata = _metadata_of(worktree)
    git = tracker.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=state.root / "own-objects")
    head = (metadata and git.commit(f"worktrees/{metadata.name}/HEAD")) or base
    files.delete(draft := state.root / "draft")
    own_repository.write_runs_repository(worktree.repository, draft / ".git", head)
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
