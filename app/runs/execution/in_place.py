"""Guards for a run that may write in the workspace itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from filelock import Timeout

from app.core.statuses import WaitingFor
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import WorkingDirectory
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


@contextmanager
def no_new_repository(run: LiveRun, directory: WorkingDirectory) -> Iterator[None]:
    """The sandbox can protect only a `.git` that exists, and git would run a new one's config outside it."""
    git = directory.cwd / ".git"
    unprotected = directory.sandbox is not None and not os.path.lexists(git)
    try:
        yield
    finally:
        if unprotected:
            run.processes.end()
            if os.path.lexists(git):
                aside = git.rename(Path(mkdtemp(prefix=f"git-from-run-{run.id}-", dir=directory.cwd), "git"))
                run.transcript.notice(
                    f"Only a run with full permissions may create .git. It was moved to {aside}."
                )
