"""Notices a check that may have tested another copy of the project than the worktree's.

An editable install, a link or an absolute path can lead to the user's checkout, and a plain
install to a copy in site-packages. A check that passed on either says nothing about the change.
"""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from app.workspaces import files
from app.workspaces.worktrees import Worktree

CHECKOUT_VARIABLE = "DAWNRUN_CHECKOUT"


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


def _module_path(root: Path, name: str) -> Path:
    top = next(
        folder
        for folder in Path(name).parents
        if folder == Path() or not (root / folder / "__init__.py").exists()
    )
    return Path(name).relative_to(top)
