"""Keeps a check on the worktree's files, where the environment leads to another copy of the project.

An editable install, a link or an absolute path can lead to the user's checkout, and a plain
install to a copy in site-packages. A check that passed on either says nothing about the change.
"""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path, PurePosixPath

from app.core.projects.artifacts import Artifact, artifact_of
from app.workspaces import files
from app.workspaces.tracking import scanning
from app.workspaces.worktrees import Worktree

# Each costs about a millisecond, and more as there are more.
MOST_MOUNTS = 400
CHECKOUT_VARIABLE = "DAWNRUN_CHECKOUT"


def mounts_over_checkout(worktree: Worktree) -> dict[Path, Path | None]:
    """For paths in the user's checkout, what to show in their place: the worktree's own, or nothing.

    What git does not track there, such as the checkout's `.venv`, stays as it is.
    """
    repository = worktree.repository
    if repository.is_bare:
        return {}
    untracked = {
        name
        for name in scanning.unrecorded_paths(repository.git, ".")
        if artifact_of(name) is not Artifact.CACHE or "/" not in name
    }
    mounts = dict(_mounts(repository.top, worktree.path, untracked))
    if len(mounts) > MOST_MOUNTS:
        fewer = {name for name in untracked if "/" not in name or artifact_of(name) is Artifact.DEPENDENCY}
        mounts = dict(_mounts(repository.top, worktree.path, fewer))
    return mounts


def installed_copies(worktree: Worktree, changed: Iterable[str], sites: Iterable[Path]) -> dict[str, Path]:
    """For changed Python modules, another version of the module in one of these site-packages folders."""
    root = worktree.path
    modules = {name: _module_path(root, name) for name in changed if name.endswith(".py")}
    return {
        name: copy
        for site in sites
        for name, module in modules.items()
        if (copy := site / module).is_file()
        and not ((root / name).is_file() and filecmp.cmp(root / name, copy, shallow=False))
    }


def site_packages(command: str, environment: Mapping[str, str]) -> set[Path]:
    """Those of the Pythons that the command names or finds on its PATH."""
    found = (shutil.which(name, path=environment.get("PATH")) for name in ("python", "python3", "pytest"))
    programs = [*filter(None, found), *re.findall(r"/[^\s;&|'\"]*/bin/[\w.-]+", command)]
    return {
        site.resolve()
        for program in programs
        for site in Path(program).parent.parent.glob("lib/python*/site-packages")
    }


def leads_to_checkout(worktree: Worktree, command: str, environment: Mapping[str, str]) -> bool:
    top = worktree.repository.top
    hooks = (
        file
        for site in site_packages(command, environment)
        for pattern in ("*.pth", "*.egg-link", "__editable__*.py")
        for file in site.glob(pattern)
    )
    texts = [command, *(environment.get(name, "") for name in ("PYTHONPATH", "NODE_PATH"))]
    texts += (file.read_text(errors="replace") for file in hooks if file.is_file())
    is_linked = (worktree.cwd / "node_modules").resolve().is_relative_to(top)
    return is_linked or CHECKOUT_VARIABLE in command or any(str(top) in text for text in texts)


class ReadWatch:
    """Tells, after its block, whether any of the files was read in it."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._root, self._names = root, [name for name in names if files.is_file_in(root, name)]
        self.saw_a_read = False

    def __enter__(self) -> None:
        for path in (self._root / name for name in self._names):
            # An access time before the last change is updated also under `relatime`.
            os.utime(path, ns=(0, path.lstat().st_mtime_ns), follow_symlinks=False)

    def __exit__(self, *_: object) -> None:
        statuses = (files.status_of(self._root, name) for name in self._names)
        self.saw_a_read = any(status and status.st_atime_ns for status in statuses)


def _mounts(checkout: Path, worktree: Path, untracked: Set[str]) -> Iterator[tuple[Path, Path | None]]:
    mixed = {str(parent) for name in untracked for parent in PurePosixPath(name).parents} | {"."}
    for folder in sorted(mixed):
        for theirs in (checkout / folder).iterdir():
            name = str(theirs.relative_to(checkout))
            if name in untracked or name in mixed or theirs.name == ".git" or theirs.is_symlink():
                continue
            ours = files.inside(worktree, name)
            matches = ours and ours.exists() and not ours.is_symlink() and ours.is_dir() == theirs.is_dir()
            yield theirs, ours if matches else None


def _module_path(root: Path, name: str) -> Path:
    top = next(
        folder
        for folder in Path(name).parents
        if folder == Path() or not (root / folder / "__init__.py").exists()
    )
    return Path(name).relative_to(top)
