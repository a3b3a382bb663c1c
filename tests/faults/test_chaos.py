"""SIGKILL at random moments under load. CHAOS_KILLS and CHAOS_SEED choose how often, and when."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from random import Random

import psutil
import pytest

from app.system.process import keeper
from tests.faults.audit import MINUTE, Audit, moment, processes_in
from tests.faults.launcher import launching
from tests.faults.load import STEPS, Load, is_idle
from tests.support.repositories import git
from tests.support.servers import server_process
from tests.support.waiting import eventually

# Read at import, before a test empties the environment.
KILLS = int(os.environ.get("CHAOS_KILLS", 10))
SEED = int(os.environ.get("CHAOS_SEED", 1))
# Each round has a new data folder, and so a first migration.
ROUND = 20
ROUNDS = [min(ROUND, KILLS - done) for done in range(0, KILLS, ROUND)]


class Chaos:
    def __init__(self, launcher, home, load, random):
        self.launcher, self.home, self.load, self.random = launcher, home, load, random
        # In the past, so that the last server, on the true clock, has slots to account for.
        self.now = datetime.now(UTC) - timedelta(hours=6)
        self.tally = Counter()

    def kill_in_the_first_migration(self):
        journal, migrated = self.home / "dawnrun.db-journal", self.home / "dawnrun.db-wal"
        with self.doomed_server() as server:
            while server.is_running() and not (journal.exists() or migrated.exists()):
                time.sleep(0.001)
            time.sleep(self.random.uniform(0, 0.03))
        self.tally["kills in the first migration" if journal.exists() else "kills at start-up"] += 1

    def kill_at_start_up(self):
        with self.doomed_server():
            time.sleep(self.random.uniform(0, 0.5))
        self.tally["kills at start-up"] += 1

    def kill_under_load(self):
        with ThreadPoolExecutor() as users, self.doomed_server():
            api = self.launcher.connect()
            busy = users.submit(self.load.keep_busy, api, Random(self.random.random()))
            # Counted in answers first, so that a slow machine gets as much done.
            enough = self.load.acknowledged + self.random.randrange(12)
            eventually(lambda: self.load.acknowledged >= enough or busy.done())
            time.sleep(self.random.uniform(0, 1))
        api.close()
        busy.result()
        self.tally["kills under load"] += 1

    def kill_in(self, step):
        with ThreadPoolExecutor() as users, self.doomed_server():
            api = self.launcher.connect()
            is_under_way, seconds = self.load.begin(step, api, self.random, users)
            time.sleep(self.random.uniform(0, seconds))
        api.close()
        self.tally[f"kills {'in' if is_under_way() else 'just after'} {step}"] += 1

    @contextmanager
    def doomed_server(self):
        self.pass_time()
        began = time.monotonic()
        with self.launcher.server_at(self.now) as server:
            yield server
            if self.random.random() < 0.25:
                self.kill_keepers(server)
        self.now += timedelta(seconds=time.monotonic() - began)

    def pass_time(self):
        """Come back at once, just before the next slot, or after some have been missed."""
        if minutes := self.random.choice([0, 1, 1, 1, 2, 5]):
            slot = self.now.replace(second=0, microsecond=0) + minutes * MINUTE
            self.now = max(self.now, slot - timedelta(seconds=self.random.uniform(0, 1.5)))

    def kill_keepers(self, server):
        """Without its keeper, a run's processes live until the next server finds them."""
        server.suspend()
        for child in server.children():
            with suppress(psutil.Error):
                if keeper.__file__ in child.cmdline():
                    child.kill()
                    self.tally["keepers killed too"] += 1


def wait_until_idle(api):
    """Return the automations once they have caught up, and the runs once they have had time to end."""

    def everything(path):
        return api.read(path, limit=10_000)["items"]

    def caught_up():
        now = datetime.now(UTC)
        return all(
            moment(each["next_run_at"]) > now for each in everything("/automations") if each["enabled"]
        )

    eventually(caught_up)
    automations = everything("/automations")
    for each in automations:
        if each["enabled"]:
            api.patch(f"/automations/{each['id']}", json={"enabled": False})
    # The audit names those that are stuck. A second look might find that upkeep has begun another turn.
    with suppress(AssertionError):
        return automations, eventually(
            lambda: all(map(is_idle, runs := everything("/runs"))) and runs, seconds=60
        )
    return automations, everything("/runs")


@pytest.fixture
def load(repo, tmp_path, signals):
    # Enough files that a kill can land while a worktree is half made or half removed.
    for number in range(300):
        (repo / f"{number}.txt").write_text(f"{number}\n")
    git(repo, "add", ".")
    git(repo, "commit", "--message", "Add files")
    yield Load(repo, signals)
    for process in processes_in(tmp_path):
        with suppress(psutil.Error):
            process.kill()


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("number", "kills"), list(enumerate(ROUNDS)))
def test_random_kills_lose_no_work_repeat_no_run_and_leave_no_process(
    clean_machine, tmp_path, load, number, kills
):
    home, log, random = tmp_path / "data", tmp_path / "log", Random(f"{SEED}/{number}")
    with launching(home, log) as launcher:
        chaos = Chaos(launcher, home, load, random)
        chaos.kill_in_the_first_migration()
        # Half of the kills are aimed.
        aims = [STEPS[each // 2 % len(STEPS)] if each % 2 == 0 else None for each in range(kills - 1)]
        for step in random.sample(aims, len(aims)):
            if step:
                chaos.kill_in(step)
            else:
                chaos.kill_at_start_up() if random.random() < 0.25 else chaos.kill_under_load()

    with server_process(home) as api:
        load.try_again(api)
        automations, runs = wait_until_idle(api)
        eventually(lambda: not any(home.glob("worktrees/.trash-*")))
    left = psutil.wait_procs(processes_in(tmp_path), timeout=5)[1]

    audit = Audit(home, load, automations, runs)
    faults = audit.faults()
    chaos.tally.update(resumed=len(audit.resumed), checked=len(audit.checked))
    faults += [f"{process.cmdline()} was left running." for process in left]
    chaos.tally.update(run["reason"] or run["status"] for run in runs)
    chaos.tally.update(acknowledged=load.acknowledged, slots=sum(bool(run["due_at"]) for run in runs))
    print(f"\nSeed {SEED}, round {number}: {dict(chaos.tally)}")
    assert not faults, "\n".join(faults)
    assert "Traceback" not in log.read_text()
    assert all(chaos.tally[each] for each in ("interrupted", "slots", "checked")), "The kills met no work."
