"""Guards for a run that may write in the workspace itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import WorkingDirectory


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
