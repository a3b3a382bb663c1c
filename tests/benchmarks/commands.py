"""The terminal's commands on a small and a large store, beside importing the two libraries that they need."""

import subprocess
import sys
import time
from statistics import median

from tests.benchmarks.filling import fill
from tests.benchmarks.measuring import ratio, server
from tests.support.environment import clean_environment
from tests.support.servers import COMMAND, TOKEN

STORES = {
    "50 automations": {"automations": 50, "runs": 1_000},
    "1,000 automations": {"automations": 1_000, "runs": 100_000},
}
FLOOR = [sys.executable, "-c", "import typer, httpx"]
NAME = "Nightly audit 00002"
OTHERS = (
    *(["list"], ["status"], ["runs"], ["findings"], ["logs"], ["diff", "2"], ["secret", "list"]),
    *(["show", NAME], ["export", NAME], ["enable", NAME], ["run", NAME], ["next", "0 9 * * *"]),
)
TIMES = 5


def measure(folder):
    for store, size in STORES.items():
        home = fill(folder / str(size["runs"]), **size)
        settings = {"DAWNRUN_HOME": str(home), "DAWNRUN_TOKEN": TOKEN}
        environment = clean_environment(folder / "machine") | settings
        commands = [FLOOR, *([*COMMAND, *each] for each in (["inbox"], *OTHERS))]
        with server(home):
            # The first round is left out, since it may have to write the bytecode.
            _, *rounds = ([_seconds(each, environment) for each in commands] for _ in range(1 + TIMES))
        floor, inbox, *others = map(median, zip(*rounds, strict=True))
        slowest, (name, *_) = max(zip(others, OTHERS, strict=True))
        imports = "importing typer and httpx"
        yield ratio(f"`dawnrun inbox`, {store}", inbox, imports, floor, within=2)
        work = f"The slowest of {len(OTHERS)} other commands, {store}: `{name}`"
        yield ratio(work, slowest, imports, floor, within=3)


def _seconds(command, environment):
    began = time.perf_counter()
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return time.perf_counter() - began
