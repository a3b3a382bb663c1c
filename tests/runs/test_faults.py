"""A run's record stays true when the database, a restart or Dawnrun's own code gets in the way."""

import psutil
import pytest

from app.maintenance import recovery
from app.runs import notifying
from app.runs.execution import control
from app.store.database import DatabaseAway
from app.store.tables import Spending
from tests.support.waiting import eventually


def test_the_time_limit_ends_the_processes_while_the_database_is_away(dawnrun, clock, tmp_path, monkeypatch):
    file = tmp_path / "pid"
    run = dawnrun.start(
        dawnrun.create(f"echo $$ > {file}; exec sleep 600", permission="full", timeout_seconds=60)
    )
    pid = int(eventually(lambda: file.exists() and file.read_text()))

    def away():
        raise DatabaseAway("The database is away.")

    with monkeypatch.context() as patch:
        patch.setattr(control, "GRACE_SECONDS", 0.1)
        for way in ("read", "write"):
            patch.setattr(dawnrun.ctx.db, way, away)
        clock.stay_awake(seconds=61)
        eventually(lambda: not psutil.pid_exists(pid))

    assert dawnrun.finish(run).reason == "timed_out"


@pytest.mark.both_databases
def test_one_bad_row_costs_the_journal_only_that_row(dawnrun, ctx, clock):
    run = dawnrun.run_now(dawnrun.create("true"))
    for number, (kind, text) in enumerate([("notice", "before"), (None, "bad"), ("notice", "after")], 1000):
        event = {"run_id": run.id, "position": number, "block": number, "at": clock.now(), "data": None}
        ctx.journal.add_event(event | {"kind": kind, "text": text})

    ctx.journal.flush()

    assert dawnrun.text(run, "notice").split() == ["before", "after"]


def test_a_run_that_a_restart_puts_back_counts_once_against_the_budget(dawnrun, repo):
    shared = {"workspace": str(repo), "permission": "edit"}
    dawnrun.start(dawnrun.create("touch started; sleep 600", **shared))
    eventually((repo / "started").exists)
    automation = dawnrun.create("echo done", budget={"runs": 1}, **shared)
    waiting = dawnrun.start(automation)
    eventually(lambda: dawnrun.run(waiting).waiting_for == "folder")

    dawnrun.host.close(recovery.interrupted_failure())
    dawnrun.restart()

    assert dawnrun.finish(waiting).status == "completed"
    assert [each.runs for each in dawnrun.all(Spending, Spending.automation_id == automation.id)] == [1]


def test_a_fault_while_recording_still_ends_the_run(dawnrun, monkeypatch):
    monkeypatch.setattr(notifying, "of_outcome", lambda *_, **__: 1 / 0)

    run = dawnrun.run_now(dawnrun.create())

    assert (run.status, "could not be recorded" in run.message) == ("failed", True)
