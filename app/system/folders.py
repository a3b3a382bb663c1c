"""Reads the paths that users type, and removes and measures Dawnrun's own folders."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from app.core.problems import Invalid

log = logging.getLogger(__name__)


def typed_path(typed: str, *, field: str) -> Path:
    path = Path(os.path.expanduser(typed))  # noqa: PTH111 (Path's raises on an unknown ~user)
    if not path.is_absolute():
        raise Invalid(f"{typed!r} is not a full path. Start it with / or ~.", field=field)
    return path


def existing_folder(path: Path, *, field: str) -> Path:
    if not os.path.isdir(path):  # noqa: PTH112 (Path's raises on a name that is too long)
        raise Invalid(f"There is no folder at {path}. Choose one that exists.", field=field)
    return path


def delete_folder(folder: Path) -> None:
    """Deletes a folder, even with read-only folders in it. A failure is raised."""
    try:
        shutil.rmtree(folder)
    except PermissionError:
        # Some tools, Go among them, leave folders that even their owner cannot empty.
        folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(0o700)
        shutil.rmtree(folder)


def remove_folder(folder: Path) -> None:
    """Deletes a folder if it exists. Unlike `delete_folder`, it only logs a failure."""
    try:
        if folder.exists():
            delete_folder(folder)
    except OSError as error:
        log.warning("%s could not be removed: %s. Delete it by hand.", folder, error)


def bytes_in(folder: Path) -> int:
    """Returns the disk space that a folder's files take."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_blocks * 512
    return total
