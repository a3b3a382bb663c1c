import os
import subprocess

import pytest
from sqlmodel import SQLModel, select

from app.automations import editing, preferences
from app.cli.terminal import Exit
from app.context import open_context
from app.maintenance.database import back_up
from app.server import server_lock
from app.system.settings import Settings, load_settings
from tests.support import forks
from tests.support.fake_agent import script
from tests.support.harness import Harness


@pytest.fixture
def database_url():
    return None


def move(settings, url):
    environment = os.environ | {"DAWNRUN_HOME": str(settings.home)}
    return subprocess.run(
        [*forks.command("app"), "move-to-postgres", url], env=environment, capture_output=True, text=True
    )


def contents(ctx):
    tables = (table for table in SQLModel.metadata.sorted_tables if table.name != "receipt")
    with ctx.db.read() as tx:
        return {
            table.name: tx.connection().execute(select(table).order_by(*table.primary_key)).all()
            for table in tables
        }


def test_all_data_moves_to_postgres_and_a_backup_restores_it_to_sqlite(
    dawnrun, settings, postgres_url, repo, tmp_path
):
    prompt = script({"run": "printf 'caf\\351\\n' > new.txt"}, {"tokens": 7}, {"say": "Gjort ✓"})
    daily = {"trigger": {"kind": "daily", "time": "09:00"}, "enabled": True, "permission": "auto"}
    dawnrun.run_now(dawnrun.create(prompt, agent="fake", workspace=str(repo), isolation="worktree", **daily))
    preferences.change(dawnrun.ctx, retention_days=30, paused=False)
    deleted = dawnrun.create()
    editing.delete(dawnrun.ctx, deleted.id)
    before = contents(dawnrun.ctx)
    assert all(before[name] for name in ("run", "session_event", "change", "activity", "preference"))

    assert move(settings, postgres_url).returncode == 0

    (tmp_path / "restored").mkdir()
    with open_context(load_settings(settings.home), dawnrun.clock) as moved:
        assert moved.db.engine.name == "postgresql" and contents(moved) == before
        back_up(moved, tmp_path / "restored" / "dawnrun.db")
        assert Harness(moved).create().id == deleted.id + 1
        assert Harness(moved).run_now(Harness(moved).create()).status == "completed"
    with open_context(Settings(home=tmp_path / "restored"), dawnrun.clock) as restored:
        assert contents(restored) == before
        assert Harness(restored).create().id == deleted.id + 1


def test_a_running_server_and_a_database_in_use_are_refused(dawnrun, settings, postgres_url):
    dawnrun.create()
    with server_lock(settings.folder):
        assert "already running" in move(settings, postgres_url).stderr
    assert load_settings(settings.home).database_url is None
    assert move(settings, postgres_url).returncode == 0

    again = move(settings, postgres_url)

    assert again.returncode == Exit.NOT_ALLOWED and "already holds" in again.stderr
