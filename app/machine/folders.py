"""Describes a folder on this machine that the user has typed as a workspace, and the project in it."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from app.context import Context
from app.core.problems import Invalid
from app.core.projects import detection
from app.core.projects.commands import DetectedCommands
from app.workspaces import repository
from app.workspaces.committed_files import CommittedFiles


@dataclass(frozen=True)
class Folder:
    path: str
    is_repository: bool
    branch: str | None
    branches: list[str]


def describe(ctx: Context, typed: str) -> Folder:
    path = Path(os.path.normpath(os.path.expanduser(typed)))  # noqa: PTH111 (Path's raises on an unknown ~user)
    if not path.is_absolute():
        raise Invalid(f"{typed!r} is not a full path. Start it with / or ~.", field="workspace")
    if not os.path.isdir(path):  # noqa: PTH112 (Path's raises on a name that is too long)
        raise Invalid(f"There is no folder at {path}. Choose one that exists.", field="workspace")
    if path.resolve().is_relative_to(ctx.folder.root):
        raise Invalid("That is inside Dawnrun's own data folder. Choose another.", field="workspace")
    if not repository.is_repository(path):
        return Folder(str(path), False, None, [])
    return Folder(str(path), True, repository.current_branch(path), repository.branches(path))


def detect_commands(ctx: Context, typed: str, branch: str | None) -> DetectedCommands:
    """Detects the setup and check commands from the committed files, which are all that a worktree has."""
    found = repository.find_repository(Path(describe(ctx, typed).path))
    if not (found and (commit := found.git.commit(f"refs/heads/{branch}" if branch else "HEAD"))):
        return DetectedCommands()
    return detection.detect_commands(
        CommittedFiles(found.git, commit),
        subfolder="/".join(found.subfolder.parts),
        has_program=lambda name: shutil.which(name) is not None,
    )
