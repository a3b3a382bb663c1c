"""Leaves work with a waiting shell, which does it only if this process is killed."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from pathlib import Path

from app.system.process.sweeper import TAG_VARIABLE, sweep


@contextmanager
def run_if_killed(command: str, **variables: str) -> Iterator[None]:
    """Has a shell command run if this process dies within the block."""
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read -r _ || {command}"],
        # From here, Python finds this very `app`.
        cwd=Path(__file__).parents[3],
        env={**os.environ, **variables},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        # The next start meets the same failure, and reports it.
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            yield
        finally:
            shell.communicate(b"\n")


def call_if_killed(function: Callable[..., object], *paths: Path, tag: str) -> AbstractContextManager[None]:
    """Has a module's function called if this process dies within the block, once a run's processes are gone.

    The call has their tag too, so the next start ends it with them, and then does that work itself.
    """
    argv = [sys.executable, "-m", __name__, tag, function.__module__, function.__name__, *map(str, paths)]
    return run_if_killed(f"exec {shlex.join(argv)}", **{TAG_VARIABLE: tag})


if __name__ == "__main__":
    _, tag, module, name, *arguments = sys.argv
    sweep([tag])
    getattr(import_module(module), name)(*map(Path, arguments))
