"""`dawnrun apply` with 500 files, beside the same command with one."""

import subprocess
import time
from statistics import median

from tests.benchmarks.measuring import Row, ms, server
from tests.support.automation_files import write_automation
from tests.support.environment import clean_environment
from tests.support.repositories import make_repository
from tests.support.servers import COMMAND, TOKEN

FILES = 500
REPOSITORIES = 12
TIMES = 3
PROMPT = "Run the tests, and fix the first one that fails.\n" * 20


def measure(folder):
    repositories = [str(make_repository(folder / f"repository-{number}")) for number in range(REPOSITORIES)]
    rounds = [_round(folder / f"round-{number}", repositories) for number in range(TIMES)]
    one, *many = map(median, zip(*rounds, strict=True))
    for work, seconds in zip(("new", "unchanged", "changed"), many, strict=True):
        yield Row(
            f"Apply {FILES} {work} files for {REPOSITORIES} repositories",
            "under 5× one file",
            f"{ms(seconds)} ({seconds / one:.1f}×)",
            f"one new file: {ms(one)}",
            seconds < 5 * one,
        )


def _round(folder, repositories):
    home = folder / "data"
    environment = clean_environment(folder / "machine") | {"DAWNRUN_HOME": str(home), "DAWNRUN_TOKEN": TOKEN}

    def apply(name, count, expected, time_of_day="03:00"):
        for number in range(count):
            fields = {"workspace": repositories[number % REPOSITORIES], "isolation": "worktree"}
            fields |= {"enabled": True, "trigger": {"kind": "weekly", "time": time_of_day}}
            write_automation(folder / name, f"{name}-{number}", PROMPT, check_command="make test", **fields)
        began = time.perf_counter()
        said = subprocess.check_output([*COMMAND, "apply", folder / name], env=environment, text=True)
        assert said.endswith(f"{count} {expected}.\n"), said[-200:]
        return time.perf_counter() - began

    with server(home):
        # The first request also loads code, which would flatter the ratio.
        apply("first", 1, "created")
        return (
            apply("one", 1, "created"),
            apply("many", FILES, "created"),
            apply("many", FILES, "unchanged"),
            apply("many", FILES, "updated", "04:00"),
        )
