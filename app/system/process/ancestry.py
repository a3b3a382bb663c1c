"""Whether this process was started by one of Dawnrun's runs."""

import os
from contextlib import suppress

import psutil

from app.core.problems import Conflict
from app.system.process.tree import is_keeper

RUN_ID_VARIABLE = "DAWNRUN_RUN_ID"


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
