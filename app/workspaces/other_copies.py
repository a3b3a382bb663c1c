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
from typing import Self

from app.workspaces import files
from app.workspaces.worktrees import Worktree

CHECKOUT_VARIABLE = "DAWNRUN_CHECKOUT"


def installed_copies(worktree: Worktree, changed: Iterable[str], sites: Iterable[Path]) -> dict[str, Path]:
    """Finds, for each changed Python module, a copy in one of these site-packages folders."""
    modules = {name: _module_path(worktree.path, name) for name in changed if name.endswith(".py")}
    return {
        name: site / module for site in sites for name, module in modules.items() if (site / module).is_file()
    }


def _is_same(file: Path, copy: Path) -> bool:
    return file.is_file() and filecmp.cmp(file, copy, shallow=False)


def _site_packages(command: str, environment: Mapping[str, str]) -> set[Path]:
    """Returns the site-packages of the Pythons that the command names or finds on its PATH."""
    found = (shutil.which(name, path=environment.get("PATH")) for name in ("python", "python3", "pytest"))
    programs = [*filter(None, found), *re.findall(r"/[^\s;&|'\"]*/bin/[\w.-]+", command)]
    return {
        site.resolve()
        for program in programs
        for site in Path(program).parent.parent.glob("lib/python*/site-packages")
    }


def _leads_to_checkout(worktree: Worktree, command: str, environment: Mapping[str, str]) -> bool:
    top = worktree.repository.top
    hooks = (
        file
        for site in _site_packages(command, environment)
        for pattern in ("*.pth", "*.egg-link", "__editable__*.py")
        for file in site.glob(pattern)
    )
    texts = [command, *(environment.get(name, "") for name in ("PYTHONPATH", "NODE_PATH"))]
    texts += (file.read_text(errors="replace") for file in hooks if file.is_file())
    is_linked = (worktree.cwd / "node_modules").resolve().is_relative_to(top)
    return is_linked or CHECKOUT_VARIABLE in command or any(str(top) in text for text in texts)


class OtherCopyWatch:
    """Tells, after a check, whether it could reach another copy of the changed files and read none here."""

    def __init__(self, worktree: Worktree | None, command: str, environment: Mapping[str, str]) -> None:
        self.doubt: str | None = None
        self._root, self._copies = worktree.path if worktree else Path(), dict[str, Path]()
        if worktree:
            changed = [name for name, sides in worktree.tracker.changed_files().items() if all(sides)]
            copies = installed_copies(worktree, changed, _site_packages(command, environment))
            self._copies = {
                name: copy for name, copy in copies.items() if not _is_same(self._root / name, copy)
            }
            if _leads_to_checkout(worktree, command, environment):
                self._copies = {name: worktree.repository.top / name for name in changed}

    def __enter__(self) -> Self:
        for path in (self._root / name for name in self._copies if files.is_file_in(self._root, name)):
            # An access time before the last change is updated also under `relatime`.
            os.utime(path, ns=(0, path.lstat().st_mtime_ns), follow_symlinks=False)
        return self

    def __exit__(self, *_: object) -> None:
        statuses = [files.status_of(self._root, name) for name in self._copies]
        if statuses and not any(status and status.st_atime_ns for status in statuses):
            name, copy = min(self._copies.items())
            self.doubt = (
                f"The check passed without reading {name} in the worktree, "
                f"and can reach another copy at {copy}, so the change is not Checked. "
                "Give the automation a setup command that installs the project in the worktree."
            )


def _module_path(root: Path, name: str) -> Path:
    """Returns a module's path from the folder above its outermost package."""
    top = Path(name).parent
    while top.name and (root / top / "__init__.py").exists():
        top = top.parent
    return Path(name).relative_to(top)
