"""Tidies a workspace that a run has edited in place, also when Dawnrun was killed meanwhile."""

import json
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from app.system.data_folder import write_private
from app.system.git import GitFailed
from app.system.untrusted_folder import UntrustedFolder
from app.workspaces import credentials
from app.workspaces.repository import Repository
from app.workspaces.tracking.tracker import STATE_FILE, ChangeTracker

# Exists only while a sandboxed process may be writing to the workspace.
KNOWN_REPOSITORIES = "repositories.json"


def note_repositories(workspace: Path, snapshots: Path, own: Repository | None) -> None:
    """Records the repositories that the workspace holds, so that new ones can be told from them."""
    snapshots.mkdir(exist_ok=True)
    write_private(snapshots / KNOWN_REPOSITORIES, json.dumps([_marks(workspace), own and str(own.top)]))


def move_new_repositories_aside(workspace: Path, snapshots: Path) -> list[str]:
    """Takes out of git's reach each new repository whose config it would run, and says where they went."""
    if not (record := snapshots / KNOWN_REPOSITORIES).exists():
        return []
    known, own = json.loads(record.read_text())
    new = sorted((Path(name) for name, _ in _marks(workspace).items() - known.items()), reverse=True)
    notes = [
        f"Only a run with no sandbox may create {mark}. It was moved to {_move_aside(mark)}."
        for mark in new
        if mark.parent == workspace.resolve() or not _may_stay(mark, own)
    ]
    record.unlink()
    return notes


def tidy_after_kill(workspace: Path, snapshots: Path) -> None:
    """Does at once what the turn would have done at its end, before the user edits or opens anything."""
    move_new_repositories_aside(workspace, snapshots)
    if (snapshots / STATE_FILE).exists():
        ChangeTracker.in_place(Repository.at(workspace), snapshots).finish()


def _marks(workspace: Path) -> dict[str, str]:
    found = credentials.repository_marks(workspace.resolve(), in_packages=True)
    return {str(mark): real_path for mark, real_path in found.items()}


def _may_stay(mark: Path, own_top: str | None) -> bool:
    """Returns whether it is a plain clone, or a worktree or a submodule that the user has just added."""
    with suppress(GitFailed):
        if own_top and mark.parent in (*(own := Repository.at(Path(own_top))).checkouts(), *own.submodules):
            return Repository.at(mark.parent).git_dir.is_relative_to(own.common_dir)
    return credentials.runs_nothing(credentials.git_folder_of(mark))


def _move_aside(mark: Path) -> Path:
    mark.parent.chmod(mark.parent.stat().st_mode | 0o700)
    aside = UntrustedFolder(Path(mkdtemp(prefix="git-from-a-run-", dir=mark.parent)))
    aside.write(".gitignore", b"*\n")
    moved = mark.rename(aside.root / "git")
    if moved.is_dir() and not moved.is_symlink():
        aside.write("git/.git", b"Dawnrun keeps git out of this folder, since a run wrote its config.\n")
    return moved
