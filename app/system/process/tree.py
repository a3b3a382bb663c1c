"""Starts a run's processes so that every one of them can be ended, and no other."""

import marshal
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from app.system.process import keeper, sweeper

Stream = int | IO[Any] | None

ADOPTS_ORPHANS = sys.platform == "linux"
# Imported, since a script is compiled at every start, which adds a quarter to the keeper's.
RUN_KEEPER = "import os, sys; sys.path.append(os.path.dirname(sys.argv.pop(1))); import keeper; keeper.main()"


class ProcessTree:
    """Each spawn lives under a keeper, which ends its descendants as soon as it exits."""

    def __init__(self, mark: str | None = None) -> None:
        self.mark = mark or secrets.token_hex(16)
        self._spawns: list[_KeptProcess] = []
        self._lock = threading.Lock()

    def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = subprocess.DEVNULL,
        stderr: Stream = subprocess.DEVNULL,
    ) -> subprocess.Popen[bytes]:
        """Like Popen, with the command's streams, errors and exit code, but its keeper's pid."""
        mark = f"{self.mark}/{secrets.token_hex(4)}"
        order = _order(argv, env, mark)
        with self._lock:
            process = _KeptProcess(mark, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)
            self._spawns.append(process)
            failure = process.begin(order)
        if failure:
            with process:
                self.end(process)
            raise OSError(failure, os.strerror(failure), argv[0])
        return process

    def end(self, only: subprocess.Popen[bytes] | None = None) -> None:
        """End all that was spawned so far, or `only` one spawn, and wait until it has gone."""
        with self._lock:
            ending = [process for process in self._spawns if only in (None, process)]
        for process in ending:
            process.hang_up()
        for process in ending:
            process.finish()
        with self._lock:
            self._spawns = [process for process in self._spawns if process not in ending]


def end_leftovers(marks: Iterable[str]) -> None:
    """End what outlived a crash that took the keepers too."""
    if wanted := set(filter(None, marks)):
        sweeper.sweep(wanted)


def is_keeper(argv: Sequence[str]) -> bool:
    """Of any installation of Dawnrun."""
    match argv:
        case [_, "-I", "-S", *_, script, _]:
            return script.endswith(("app/system/process/keeper.py", "app/system/keeper.py"))
    return False


def _keeper_argv(line: int) -> list[str]:
    return [sys.executable, "-I", "-S", "-c", RUN_KEEPER, keeper.__file__, str(line)]


def _order(argv: Sequence[str], env: Mapping[str, str], mark: str) -> bytes:
    environment = {**env, sweeper.MARK_VARIABLE: mark}
    if any("\0" in text for text in (*argv, *environment, *environment.values())):
        raise ValueError("A command and its environment cannot contain a NUL character.")
    return marshal.dumps(
        (
            [os.fsencode(argument) for argument in argv],
            {os.fsencode(name): os.fsencode(value) for name, value in environment.items()},
            None if ADOPTS_ORPHANS else [sys.executable, "-I", sweeper.__file__, mark],
        )
    )


class _KeptProcess(subprocess.Popen[bytes]):
    """A keeper, and the line whose closing tells it to end everything."""

    def __init__(self, mark: str, *, cwd: Path, stdin: Stream, stdout: Stream, stderr: Stream) -> None:
        self._mark = mark
        self._finishing = threading.Lock()
        self._line, theirs = socket.socketpair()
        with theirs:
            try:
                super().__init__(
                    _keeper_argv(theirs.fileno()),
                    cwd=cwd,
                    # Some builds of Python need this to start at all.
                    env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            except OSError:
                self._line.close()
                raise

    def begin(self, order: bytes) -> int:
        """Return the errno with which the command failed to start, or 0."""
        self._line.sendall(order)
        return int.from_bytes(self._line.recv(1))

    def kill(self) -> None:
        # A killed keeper would leave its descendants behind.
        self.hang_up()

    def hang_up(self) -> None:
        with self._finishing, suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def finish(self) -> None:
        with self._finishing:
            if self._line.fileno() == -1:
                return
            with self._line:
                if not self._keeper_ended_everything():
                    sweeper.sweep({self._mark})
                    super().kill()
            self.wait()

    def _keeper_ended_everything(self) -> bool:
        self._line.settimeout(keeper.PATIENCE_SECONDS + sweeper.PATIENCE_SECONDS)
        try:
            return bool(self._line.recv(1))
        except OSError:
            return False
