"""Starts `dawnrun serve` again and again, once for each line of input: the time that its clock shows.

The clock runs at its true speed, but each server may start just before a slot, so that a test
sees many. Servers are forked after the imports, so that kills land where there is state to spoil.
"""

import os
import sys
import time
from datetime import datetime, timedelta

from app import server
from app.cli.main import command_line
from app.system.clock import Clock


class SetClock(Clock):
    def __init__(self, start):
        self._start, self._began = start, time.monotonic()

    def now(self):
        return self._start + timedelta(seconds=time.monotonic() - self._began)


def serve(start):
    print(os.getpid(), flush=True)
    server.Clock = lambda: SetClock(start)
    command_line()(["serve", "--port", "0", "--no-browser"])


if __name__ == "__main__":
    for line in sys.stdin:
        if not (child := os.fork()):
            serve(datetime.fromisoformat(line.strip()))
        print("exit", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
