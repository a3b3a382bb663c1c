"""Lets runs that write in the same folder take turns."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout

from app.core.runs.statuses import WaitingFor
from app.runs.execution.live import LiveRun
from app.workspaces.folders import folder_lock

LOCK_POLL_SECONDS = 0.1


@contextmanager
def folder_locked(run: LiveRun, folder: Path) -> Iterator[None]:
    lock = folder_lock(run.ctx.folder.locks, folder)

    def acquire(seconds: float) -> bool:
        try:
            return bool(lock.acquire(timeout=seconds))
        except Timeout:
            return False

    if not acquire(0):
        run.transcript.notice(f"Another run may be writing in {folder}. Waiting for it to end.")
        with run.waiting_for(WaitingFor.FOLDER):
            while not acquire(LOCK_POLL_SECONDS):
                run.raise_if_interrupted()
    try:
        yield
    finally:
        lock.release()
