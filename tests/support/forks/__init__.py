"""Dawnrun's own programs as real processes that skip their imports, which take seconds.

`command("app")` stands for `python -P -m app`. It starts `stand_in.py`, which has `parent.py` fork the
program with its arguments, streams, environment and folder, and which ends as that does. A test of how
a process starts, of its id or its ancestors, or one inside a sandbox, needs the real command.
"""

import atexit
import functools
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.forks.stand_in import STANDS_FOR

HERE = Path(__file__).parent


class Process(subprocess.Popen):
    """A `Popen` for such a command, with which the program can be killed and frozen too."""

    def send_signal(self, number):
        in_its_place = {meant: sent for sent, meant in STANDS_FOR.items()} if is_forked(self.args) else {}
        super().send_signal(in_its_place.get(number, number))


def is_forked(argv):
    return str(HERE / "stand_in.py") in argv


@functools.cache
def command(program):
    # Not under pytest's folder, whose path is too long for a socket.
    folder = tempfile.TemporaryDirectory(prefix="forks-", dir="/tmp")
    with socket.create_server(address := f"{folder.name}/socket", family=socket.AF_UNIX) as listener:
        argv = [sys.executable, "-P", HERE / "parent.py", program, str(listener.fileno())]
        parent = subprocess.Popen(
            argv,
            env={"LANG": "C.UTF-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
        )

    @atexit.register
    def end():
        parent.communicate()
        folder.cleanup()

    return (sys.executable, "-I", "-S", str(HERE / "stand_in.py"), address)
