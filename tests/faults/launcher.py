"""Starts `dawnrun serve` again and again, once for each line of input: the time that its clock shows.

The clock runs at its true speed, but each server may start just before a slot, so that a test
sees many. Servers are forked after the imports, so that kills land where there is state to spoil.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import psutil

from app import server
from app.cli.main import command_line
from app.system.clock import Clock
from tests.support import fake_agent
from tests.support.servers import TOKEN, Api

ROOT = Path(__file__).parents[2]


class SetClock(Clock):
    def __init__(self, start):
        self._start, self._began = start, time.monotonic()

    def now(self):
        return self._start + timedelta(seconds=time.monotonic() - self._began)


class Launcher:
    """The test's end of this program."""

    def __init__(self, process):
        self._process = process

    @contextmanager
    def server_at(self, now):
        """Yields a server's process as soon as it exists. The block ends with SIGKILL."""
        print(now.isoformat(), file=self._process.stdin, flush=True)
        doomed = psutil.Process(int(self._process.stdout.readline()))
        try:
            yield doomed
        finally:
            doomed.kill()
        assert next(line for line in self._process.stdout if line.startswith("exit")) == "exit -9\n"

    def connect(self):
        """Waits for the newest server to answer."""
        api = Api(self._process.stdout.readline().split()[-1].partition("/?")[0])
        api.get(f"{api.url}/healthz")
        return api


@contextmanager
def launching(home, log):
    """Yields a Launcher for a new data folder, which has the stand-in agent as `fake`."""
    home.mkdir()
    (home / "config.toml").write_text(f"[agents.fake]\ncommand = {json.dumps(fake_agent.COMMAND)}\n")
    environment = os.environ | {"DAWNRUN_HOME": str(home), "DAWNRUN_TOKEN": TOKEN}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv = [
        sys.executable,
        "-P",
        "-c",
        f"import sys; sys.path.append({str(ROOT)!r}); from {__name__} import main; main()",
    ]
    with (
        log.open("w") as errors,
        subprocess.Popen(argv, env=environment, cwd=home.parent, stderr=errors, **pipes) as process,
    ):
        yield Launcher(process)


def serve(start):
    print(os.getpid(), flush=True)
    server.Clock = lambda: SetClock(start)
    command_line()(["serve", "--port", "0", "--no-browser"])


def main():
    for line in sys.stdin:
        if not (child := os.fork()):
            serve(datetime.fromisoformat(line.strip()))
        print("exit", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
