"""From one automation's due time until its script reads the clock, beside a new Python that starts it."""

import subprocess
import sys
import time
from statistics import median

from tests.benchmarks.filling import count_runs, fill, make_due, stored
from tests.benchmarks.measuring import ratio, server
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

SCRIPT = "date +%s.%N"
FROM_PYTHON = f"import subprocess; subprocess.call({SCRIPT!r}, shell=True)"
TIMES = 21
WAIT_SECONDS = 2


def measure(folder):
    home, repository = fill(folder / "data", automations=50), make_repository(folder / "repository")
    with server(home) as api:
        chat, in_repository = (
            api.create(SCRIPT, enabled=True, trigger={"kind": "weekly"}, workspace=workspace)
            for workspace in (None, str(repository))
        )
        first = _lateness(api, home, chat)
        rounds = [
            (_lateness(api, home, chat), _lateness(api, home, in_repository), _bare_spawn())
            for _ in range(TIMES)
        ]
    plain, with_git, bare = map(median, zip(*rounds, strict=True))
    for work, seconds, within in (
        ("median", plain, 2),
        ("in a git repository, median", with_git, 2),
        ("the first run after a start", first, 4),
    ):
        yield ratio(f"One due: until its script starts, {work}", seconds, "from Python", bare, within=within)


def _lateness(api, home, automation):
    # Well after the chores that this edit wakes, which would otherwise compete with the start.
    due = make_due(api, home, [automation["id"]], within=WAIT_SECONDS)
    # Asking any sooner would compete with the start.
    time.sleep(max(due.timestamp() + 0.15 - time.time(), 0))
    eventually(lambda: count_runs(home, "due_at = ?", stored(due)))
    run = api.finish(api.read("/runs", automation_id=automation["id"], limit=1)["items"][0])
    assert run["status"] == "completed", run["message"]
    return float(run["output"]) - due.timestamp()


def _bare_spawn():
    began = time.time()
    return float(subprocess.check_output([sys.executable, "-c", FROM_PYTHON])) - began
