"""Starts the process of an agent or a script."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from app.agents.runner import Launch
from app.core.runs.statuses import Reason, RunFailed


@contextmanager
def started(
    argv: Sequence[str], launch: Launch, *, stdin: int, stderr: int
) -> Iterator[subprocess.Popen[bytes]]:
    """Start it inside the run's sandbox. On leaving, end it and all that it started."""
    command = launch.sandbox.wrap(argv, cwd=launch.cwd) if launch.sandbox else argv
    try:
        process = launch.processes.spawn(
            command,
            cwd=launch.cwd,
            env=launch.environment,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
    except (OSError, ValueError) as error:
        message = f"{argv[0]} could not be started in {launch.cwd} ({error}). Check that both are in place."
        raise RunFailed(Reason.AGENT_UNAVAILABLE, message) from error
    with process:
        try:
            yield process
        finally:
            launch.processes.end()
