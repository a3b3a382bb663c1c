"""Keeps the caches of strict runs' setup commands within their limits."""

from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from filelock import Timeout

from app.core.limits import MIB
from app.system.data_folder import DataFolder
from app.system.folders import bytes_in, remove_folder
from app.workspaces.folders import folder_lock

MOST_BYTES = 10 * 1024 * MIB
KEPT_UNUSED = timedelta(days=30)


def trim(folder: DataFolder, *, now: float, most_bytes: int = MOST_BYTES) -> None:
    """Keep the most recently used caches that fit, and remove the rest."""
    used_at = {cache: cache.stat().st_mtime for cache in folder.setup_caches.glob("*")}
    room = most_bytes
    for cache in sorted(used_at, key=used_at.__getitem__, reverse=True):
        with suppress(Timeout), folder_lock(folder.locks, cache).acquire(timeout=0):
            if now - used_at[cache] < KEPT_UNUSED.total_seconds() and _size(cache, used_at[cache]) <= room:
                room -= _size(cache, used_at[cache])
            else:
                # The folder itself stays, since an active run has its home folder mounted there.
                for entry in cache.glob("home/*"):
                    (remove_folder if entry.is_dir() and not entry.is_symlink() else Path.unlink)(entry)


@lru_cache(maxsize=1024)
def _size(cache: Path, used_at: float) -> int:
    return bytes_in(cache)
