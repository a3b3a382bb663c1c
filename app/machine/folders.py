"""Describes a folder on this machine that the user has typed as a workspace, and the project in it."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from app.context import Context
from app.core.problems import Invalid
from app.core.projects import detection
from app.core.projects.commands import DetectedCommands
from app.core.projects.files import Folder as ProjectFolder
from app.core.projects.locks import locks_for
from app.system.folders import existing_folder, typed_path
from app.workspaces import repository
from app.workspaces.trees import CommittedFiles


@dataclass(frozen=True)
class Folder:
    path: str
    is_repository: bool
    branch: str | None
    branches: list[str]


@dataclass(frozen=True)
class Project:
    """What a repository's main branch holds. `branch` is None if there is no commit."""

    path: str
    branch: str | None = None
    commands: DetectedCommands = field(default_factory=DetectedCommands)
    locks: tuple[str, ...] = ()

    def has(self, part: str) -> bool:
        return bool({"commit": self.branch, "tests": self.commands.check, "lock file": self.locks}[part])


def describe(ctx: Context, typed: str) -> Folder:
    path = existing_folder(Path(os.path.normpath(typed_path(typed, field="workspace"))), field="workspace")
    if path.resolve().is_relative_to(ctx.folder.root):
        raise Invalid("That is inside Dawnrun's own data folder. Choose another.", field="workspace")
    if not repository.is_repository(path):
        return Folder(str(path), False, None, [])
    return Folder(str(path), True, repository.current_branch(path), repository.branches(path))


def detect_commands(ctx: Context, typed: str, branch: str | None) -> DetectedCommands:
    return _project(describe(ctx, typed).path, branch).commands


def projects_in(ctx: Context, typed: str) -> list[Project]:
    """Returns the repository that a folder is or is in, or else the repositories directly inside it."""
    folder = describe(ctx, typed)
    # A linked worktree has a file there, and is a second copy of a repository.
    inside = sorted(str(each.parent) for each in Path(folder.path).glob("[!.]*/.git/"))
    if folder.is_repository and (not inside or Path(folder.path, ".git").exists()):
        inside = [folder.path]
    if not inside:
        raise Invalid(
            f"{folder.path} is not a git repository, and has none directly inside it. Choose another folder.",
            field="workspace",
        )
    branches = {each: repository.main_branch(Path(each)) for each in inside}
    return [_project(path, branch) if branch else Project(path) for path, branch in branches.items()]


def _project(path: str, branch: str | None) -> Project:
    """Reads the committed files, which are all that a worktree has."""
    found = repository.find_repository(Path(path))
    if not (found and (commit := found.git.commit(f"refs/heads/{branch}" if branch else "HEAD"))):
        return Project(path)
    files, subfolder = CommittedFiles(found.git, commit), "/".join(found.subfolder.parts)
    commands = detection.detect_commands(
        files, subfolder=subfolder, has_program=lambda name: shutil.which(name) is not None
    )
    locks = locks_for(commands.setup, ProjectFolder(files) / str(found.subfolder))
    return Project(path, branch, commands, tuple(each.path for each in locks))
