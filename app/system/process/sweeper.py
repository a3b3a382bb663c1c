"""Ends processes that have no keeper, finding them by the tag in their environment.

A keeper that cannot adopt orphans runs this file as a script, so it imports nothing from `app`.
"""

import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

# Its value is "<the tree's tag>/<the spawn's own tag>".
TAG_VARIABLE = "DAWNRUN_PROCESS_MARK"
GRACE_SECONDS = 1.0
GIVE_UP_SECONDS = 5.0


def sweep(tags: Collection[str]) -> None:
    began = time.monotonic()
    known: set[psutil.Process] = set()
    while (waited := time.monotonic() - began) < GIVE_UP_SECONDS:
        alive = set(filter(_is_alive, known | _tagged_with_descendants(tags)))
        if not alive:
            return
        late = waited > GRACE_SECONDS
        for process in alive if late else alive - known:
            # psutil compares start times first, so a reused id is never signalled.
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL if late else signal.SIGTERM)
        known = alive
        time.sleep(0.05)


def _tagged_with_descendants(tags: Collection[str]) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            tag = process.environ().get(TAG_VARIABLE)
            if tag and process not in found and (tag in tags or tag.rpartition("/")[0] in tags):
                found |= {process, *process.children(recursive=True)}
    return {process for process in found if process.pid != os.getpid()}


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    sweep(sys.argv[1:])
