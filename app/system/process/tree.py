"""Starts a run's processes so that every one of them can be ended, and no other, and recognises them."""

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

import psutil

from app.core.problems import Conflict
from app.system.process import keeper, sweeper

Stream = int | IO[Any] | None

RUN_ID_VARIABLE = "DAWNRUN_RUN_ID"
ADOPTS_ORPHANS = sys.platform == "linux"
# The keeper is imported, because a script is compiled at every start, which would add a quarter to its start.
RUN_KEEPER = "import os, sys; sys.path.append(os.path.dirname(sys.argv.pop(1))); import keeper; keeper.main()"


class ProcessTree:
    """The processes of one run. Each spawn has a keeper, which ends its descendants when it exits."""

    def __init__(self, tag: str | None = None) -> None:
        self.tag = tag or secrets.token_hex(16)
        self._spawns: list[_KeeperProcess] = []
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
        """Starts a command.

        The Popen has the command's streams, errors and exit code, but its keeper's pid.
        """
        tag = f"{self.tag}/{secrets.token_hex(4)}"
        spec = _encode_spec(argv, env, tag)
        with self._lock:
            process = _KeeperProcess(tag, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)
            self._spawns.append(process)
            failure = process.begin(spec)
        if failure:
            with process:
                self.end(process)
            raise OSError(failure, os.strerror(failure), argv[0])
        return process

    def end(self, only: subprocess.Popen[bytes] | None = None) -> None:
        """Ends all that was spawned so far, or `only` one spawn, and waits until it has gone."""
        with self._lock:
            ending = [process for process in self._spawns if only in (None, process)]
        for process in ending:
            process.request_end()
        for process in ending:
            process.wait_until_ended()
        with self._lock:
            self._spawns = [process for process in self._spawns if process not in ending]


def end_leftovers(tags: Iterable[str]) -> None:
    """Ends the processes with these tags, which outlived a crash that killed their keepers too."""
    if wanted := set(filter(None, tags)):
        sweeper.sweep(wanted)


def is_inside_a_run() -> bool:
    """Returns whether a run started this process.

    The ancestors are checked too, since some agents empty the environment of their MCP servers.
    """
    return RUN_ID_VARIABLE in os.environ or any(map(_belongs_to_a_run, psutil.Process().parents()))


def require_outside_a_run() -> None:
    if is_inside_a_run():
        raise Conflict(
            "Nothing in Dawnrun can be changed from inside one of its runs. "
            "Do this in the dashboard, or in a terminal of your own."
        )


def _belongs_to_a_run(process: psutil.Process) -> bool:
    with suppress(psutil.Error, OSError):
        # Inside the sandbox the keeper is not visible, but the agent and its environment are.
        return is_keeper(process.cmdline()) or RUN_ID_VARIABLE in process.environ()
    return False


def is_keeper(argv: Sequence[str]) -> bool:
    """Returns whether this is the command line of a keeper, from any installation of Dawnrun."""
    match argv:
        case [_, "-I", "-S", *_, script, _]:
            return script.endswith("app/system/process/keeper.py")
    return False


def _keeper_argv(control: int) -> list[str]:
    return [sys.executable, "-I", "-S", "-c", RUN_KEEPER, keeper.__file__, str(control)]


def _encode_spec(argv: Sequence[str], env: Mapping[str, str], tag: str) -> bytes:
    environment = {**env, sweeper.TAG_VARIABLE: tag}
    if any("\0" in text for text in (*argv, *environment, *environment.values())):
        raise ValueError("A command and its environment cannot contain a NUL character.")
    return marshal.dumps(
        (
            [os.fsencode(argument) for argument in argv],
            {os.fsencode(name): os.fsencode(value) for name, value in environment.items()},
            None if ADOPTS_ORPHANS else [sys.executable, "-I", sweeper.__file__, tag],
        )
    )


class _KeeperProcess(subprocess.Popen[bytes]):
    """A keeper process with its control socket. Closing the socket tells it to end everything."""

    def __init__(self, tag: str, *, cwd: Path, stdin: Stream, stdout: Stream, stderr: Stream) -> None:
        self._tag = tag
        self._finishing = threading.Lock()
        self._control, theirs = socket.socketpair()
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
                self._control.close()
                raise

    def begin(self, spec: bytes) -> int:
        """Starts the command, and returns the errno with which that failed, or 0."""
        self._control.sendall(spec)
        return int.from_bytes(self._control.recv(1))

    def kill(self) -> None:
        # A killed keeper would leave its descendants behind.
        self.request_end()

    def request_end(self) -> None:
        with self._finishing, suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def wait_until_ended(self) -> None:
        with self._finishing:
            if self._control.fileno() == -1:
                return
            with self._control:
                if not self._keeper_ended_everything():
                    sweeper.sweep({self._tag})
                    super().kill()
            self.wait()

    def _keeper_ended_everything(self) -> bool:
        self._control.settimeout(keeper.GIVE_UP_SECONDS + sweeper.GIVE_UP_SECONDS)
        try:
            return bool(self._control.recv(1))
        except OSError:
            return False
