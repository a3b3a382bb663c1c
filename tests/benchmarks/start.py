"""From the command to the dashboard's first page, beside a bare FastAPI and SQLModel app."""

import sys
import time
from statistics import median

from tests.benchmarks.filling import fill
from tests.benchmarks.measuring import Row, ms, page_seconds, server
from tests.support.servers import COMMAND

BARE = [sys.executable, "-P", "-m", "tests.benchmarks.bare_app"]
TIMES = 7


def measure(folder):
    home = fill(folder / "data", automations=50, runs=1_000)
    # The first round is left out, since it may have to write the bytecode.
    _, *rounds = ([_to_first_page(home, command) for command in (COMMAND, BARE)] for _ in range(1 + TIMES))
    ours, bare = map(median, zip(*rounds, strict=True))
    measured = f"{ms(ours)} ({ours / bare:.1f}×)"
    yield Row("Start to first page", "within 2.5×", measured, f"bare app: {ms(bare)}", ours <= 2.5 * bare)


def _to_first_page(home, command):
    began = time.perf_counter()
    with server(home, command=command) as api:
        page_seconds(api, "/")
        return time.perf_counter() - began
