"""Many short runs over four workers, which are killed and frozen along the way."""

import random
import signal
import time
from collections import Counter
from dataclasses import dataclass

from sqlmodel import col, func, select

from app.automations import editing
from app.core.definition import Definition
from app.core.runs.statuses import Cause
from app.store import automations, runs
from app.store.database import retry_while_away
from app.store.tables import Run, Worker
from app.system.data_folder import DataFolder
from tests.hosts.workers import joined
from tests.support.waiting import eventually

NAMES = ["one", "two", "three", "four"]


def add_runs(ctx, prompt, count, **fields):
    """All at once, and each of its own automation, as when many are due together."""
    draft = Definition.read({"prompt": prompt, "agent": "script", "host": "box"} | fields)
    ids = [editing.create(ctx, draft).id for _ in range(count)]

    def add(some):
        with ctx.db.write() as tx:
            for automation_id in some:
                runs.add(tx, automations.get(tx, automation_id), Cause.MANUAL, now=ctx.clock.now())

    for start in range(0, count, 200):
        retry_while_away(lambda start=start: add(ids[start : start + 200]))


def count_runs(ctx, *conditions):
    with ctx.db.read() as tx:
        return tx.exec(select(func.count()).select_from(Run).where(*conditions)).one()


def wait_for_runs(ctx, finished):
    """Waits for the runs to end, and fails only if they stop making progress."""
    while (seen := count_runs(ctx, ~runs.IS_ACTIVE)) < finished:
        eventually(lambda seen=seen: count_runs(ctx, ~runs.IS_ACTIVE) > seen, seconds=90)
        time.sleep(0.1)


@dataclass
class Tally:
    kills: int
    freezes: int
    completed: int
    lost: int


def soak(ctx, workers, ledger, *, count, mishaps, lease):
    """Each run logs its id to a file, which counts executions independently of Dawnrun."""
    chance = random.Random(count)
    crew = {name: workers.launch(name, lease=lease) for name in NAMES}
    for worker in crew.values():
        joined(worker)
    prompt = f"echo $DAWNRUN_RUN_ID >> {ledger}; sleep 0.3; echo $DAWNRUN_RUN_ID"
    ledger.parent.mkdir(exist_ok=True)
    add_runs(ctx, prompt, count, permission="edit", allowed_paths=[str(ledger.parent)])
    frozen = None
    for mishap in range(mishaps):
        wait_for_runs(ctx, (mishap + 1) * count // (mishaps + 2))
        if mishap % 2 == 0:
            _thaw(ctx, crew, frozen, workers)
            crew[frozen := chance.choice(NAMES)].send_signal(signal.SIGSTOP)
        else:
            name = chance.choice([name for name in NAMES if name != frozen])
            crew[name].kill()
            crew[name].wait()
            crew[name] = workers.start(name, lease=lease)
    _thaw(ctx, crew, frozen, workers)
    wait_for_runs(ctx, count)
    return _audit(ctx, ledger, count=count, kills=mishaps // 2, freezes=(mishaps + 1) // 2)


def _thaw(ctx, crew, name, workers):
    """Resumes a frozen worker once its lease has run out."""
    if name:
        is_it = col(Worker.id).startswith(DataFolder(workers.home(name)).identity(), autoescape=True)

        def is_offline():
            with ctx.db.read() as tx:
                return not tx.exec(select(Worker).where(is_it)).one().online

        eventually(is_offline)
        crew[name].send_signal(signal.SIGCONT)
        joined(crew[name])


def _audit(ctx, ledger, *, count, kills, freezes):
    executions = Counter(map(int, ledger.read_text().split()))
    with ctx.db.read() as tx:
        recorded = tx.exec(select(Run)).all()
    completed = [run for run in recorded if run.status == "completed"]
    lost = [run for run in recorded if run.reason == "host_lost"]
    assert len(completed) + len(lost) == len(recorded) == count
    assert set(executions.values()) == {1}
    assert all(run.id in executions and run.output == f"{run.id}\n" for run in completed)
    assert 0 < len(lost) <= 4 * (kills + freezes)
    return Tally(kills, freezes, len(completed), len(lost))
