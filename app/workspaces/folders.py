"""Workspaces as plain folders."""

import errno
import hashlib
import os
import sys
from pathlib import Path

from filelock import BaseFileLock, FileLock

from app.core.runs.statuses import Reason, RunFailed

COMPLETIONS = 50
MACOS_PRIVACY_ADVICE = (
    "macOS keeps a service out of Documents, Desktop and Downloads. Keep repositories elsewhere, "
    f"or give Full Disk Access to {os.path.realpath(sys.executable)} in System Settings."
)


def require_folder(path: str | Path) -> Path:
    folder = Path(path)
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        why = f"There is no folder at {folder}. Restore it, or edit the automation and choose another folder."
    elif sys.platform == "darwin" and _is_kept_private(folder):
        why = f"Dawnrun may not read {folder}. {MACOS_PRIVACY_ADVICE}"
    elif not os.access(folder, os.R_OK | os.X_OK):
        why = f"Dawnrun may not read {folder}. Change its permissions, or choose another folder."
    else:
        return folder
    raise RunFailed(Reason.WORKSPACE_ERROR, why)


def _is_kept_private(folder: Path) -> bool:
    """Returns whether macOS refuses the folder. Its own permissions would give EACCES."""
    try:
        os.scandir(folder).close()
    except OSError as error:
        return error.errno == errno.EPERM
    return False


def complete_path(prefix: str) -> list[str]:
    """Folders that continue what was typed, spelled the same way. Dot folders wait for a dot."""
    parent, slash, start = ("~/" if prefix in ("", "~") else prefix).rpartition("/")
    try:
        folder = Path(parent + slash).expanduser()
        entries = list(folder.iterdir()) if folder.is_absolute() else []
    except (OSError, RuntimeError, ValueError):
        return []
    names = [
        entry.name
        for entry in entries
        if entry.name.casefold().startswith(start.casefold())
        and (start or not entry.name.startswith("."))
        and entry.name.isprintable()
        and os.path.isdir(entry)  # noqa: PTH112
    ]
    return [f"{parent}/{name}" for name in sorted(names, key=str.casefold)[:COMPLETIONS]]


def folder_lock(locks_dir: Path, folder: Path) -> BaseFileLock:
    """Returns the lock of the runs that may write in a folder, however its path is spelled."""
    locks_dir.mkdir(parents=True, exist_ok=True)
    return FileLock(locks_dir / f"{hashlib.sha256(bytes(folder.resolve())).hexdigest()}.lock")
