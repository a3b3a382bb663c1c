"""The real `dawnrun` command, in the test's clean environment."""

import os
import subprocess
from contextlib import contextmanager

from filelock import FileLock

from tests.support import forks
from tests.support.servers import TOKEN


def environment_for(home):
    return dict(os.environ) | {"DAWNRUN_HOME": str(home), "DAWNRUN_TOKEN": TOKEN}


@contextmanager
def found_by_clients(api):
    """Lets clients find a server that runs in a thread, which does not hold the server lock itself."""
    with FileLock(api.ctx.folder.locks / "server"):
        yield api


class Terminal:
    def __init__(self, home):
        self.home = home

    def __call__(self, *arguments, exits=0, **variables):
        with self.start(*arguments, **variables) as process:
            output, errors = process.communicate(timeout=120)
        assert process.returncode == exits, output + errors
        return subprocess.CompletedProcess(arguments, exits, output, errors)

    def start(self, *arguments, **variables):
        return forks.Process(
            [*forks.command("app"), *map(str, arguments)],
            env=environment_for(self.home) | variables,
            cwd=self.home.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
