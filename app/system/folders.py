"""Removes and measures Dawnrun's own folders."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)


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
