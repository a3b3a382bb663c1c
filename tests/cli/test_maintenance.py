import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from app.cli.terminal import Exit
from tests.support import fake_agent
from tests.support.environment import SYSTEMCTL, install_program
from tests.support.github import ME, FakeGitHub
from tests.support.postgres import running_cluster
from tests.support.servers import server_process
from tests.support.waiting import eventually


@pytest.fixture
def doctor(cli):
    with FakeGitHub() as hub:

        def doctor(*, exits, token=hub.token):
            said = cli(
                "doctor", "--json", exits=exits, DAWNRUN_GITHUB_URL=hub.url, DAWNRUN_GITHUB_TOKEN=token
            )
            findings = reversed(json.loads(said.stdout))
            return {each["subject"]: f"{each['health']}: {each['message']}" for each in findings}

        yield doctor


def test_doctor_passes_a_new_machine_names_what_is_missing_and_creates_nothing(doctor, settings):
    found = doctor(exits=Exit.DONE)

    assert found["github"].startswith("ok") and ME in found["github"]
    assert found["sandbox"].startswith("ok: bubblewrap passed the trials of temporary files")
    assert found["gh"].startswith("note: It is not on PATH")
    assert "npm install -g @github/copilot" in found["copilot"]
    assert not settings.home.exists()


def test_doctor_gives_the_fix_for_each_problem(doctor, settings):
    settings.folder.create()
    agents = {"good": fake_agent.COMMAND, "out": [*fake_agent.COMMAND, "--signed-out"]}
    settings.folder.config.write_text(
        "".join(f"[agents.{name}]\ncommand = {json.dumps(command)}\n" for name, command in agents.items())
    )
    settings.folder.database.write_text("Not a database. " * 100)
    (settings.home / "policy.toml").write_text("[commands")
    install_program("git", "echo git version 2.20.1")
    before = {file: file.read_bytes() for file in settings.home.iterdir()}

    found = doctor(exits=Exit.FAILED, token="expired")

    problems = {subject for subject, verdict in found.items() if verdict.startswith("problem")}
    assert problems == {"git", "database", "policy", "out", "github"}
    assert "2.31 or later" in found["git"] and "Restore a copy" in found["database"]
    assert "sign" in found["out"].lower() and found["good"].startswith("ok")
    assert {file: file.read_bytes() for file in settings.home.iterdir()} == before


def test_doctor_finds_an_agent_that_only_the_sandbox_signs_out(doctor, settings, monkeypatch):
    settings.folder.create()
    monkeypatch.setenv("MINE_KEY", "dummy")
    needs_key = 'exec "$@" $(test "$MINE_KEY" || echo --signed-out)'
    command = json.dumps(["/bin/sh", "-c", needs_key, "sh", *fake_agent.COMMAND])
    settings.folder.config.write_text(
        f'[agents.bare]\ncommand = {command}\n[agents.told]\ncommand = {command}\nvariables = ["MINE_KEY"]\n'
    )

    found = doctor(exits=Exit.FAILED)

    assert found["bare"].startswith("problem: It fails in the sandbox only")
    assert found["told"].startswith("ok")


def test_doctor_names_the_fix_for_a_trial_that_fails_in_the_sandbox(doctor):
    install_program("mktemp", "echo No space left >&2; exit 1")

    assert "temporary files failed: No space left. Check that /tmp" in doctor(exits=Exit.FAILED)["sandbox"]


def test_a_backup_made_during_a_run_can_be_restored(api, cli, doctor, tmp_path):
    api.run_now(api.create("echo kept", name="Kept"))
    busy = api.start(api.create("while true; do echo more; sleep 0.01; done"))
    # A run that has started nothing would start again in the copy.
    eventually(lambda: "more\nmore" in api.session(busy))

    cli("backup", "copy.db")

    api.post(f"/runs/{busy['id']}/stop")
    assert "never overwritten" in cli("backup", "copy.db", exits=Exit.FAILED).stderr
    (restored := tmp_path / "restored").mkdir()
    shutil.copy(tmp_path / "copy.db", restored / "dawnrun.db")
    shutil.copy(api.ctx.folder.root / "identity", restored)
    with server_process(restored) as again:
        assert again.read("/runs/1")["output"].strip() == "kept"
        assert again.read("/runs/2")["reason"] == "interrupted"
        assert again.run_now({"id": 1})["status"] == "completed"
    assert doctor(exits=Exit.DONE)["database"].endswith("is sound.")


def test_postgresql_is_examined_and_backed_up_as_a_sqlite_file(cli, doctor, settings, monkeypatch, tmp_path):
    with running_cluster() as cluster:
        monkeypatch.setenv("DAWNRUN_DATABASE_URL", cluster.new_database())
        with server_process(settings.home) as api:
            api.create(name="Kept")
            cli("backup", "copy.db")
            assert doctor(exits=Exit.DONE)["database"] == "ok: The PostgreSQL database is sound."

    assert doctor(exits=Exit.FAILED)["database"].startswith("problem")
    with closing(sqlite3.connect(tmp_path / "copy.db")) as copy:
        assert copy.execute("SELECT name FROM automation").fetchall() == [("Kept",)]


def test_a_backup_neither_creates_nor_migrates_a_database(cli, settings, tmp_path):
    settings.folder.create()
    cli("backup", "copy.db", exits=Exit.NOT_FOUND)
    assert list(settings.home.iterdir()) == []
    with closing(sqlite3.connect(settings.folder.database)) as db:
        db.execute("CREATE TABLE of_another_release (x)")
    before = settings.folder.database.read_bytes()

    cli("backup", "copy.db")

    assert settings.folder.database.read_bytes() == before
    assert b"of_another_release" in (tmp_path / "copy.db").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="The stand-in is for systemd")
def test_the_service_carries_the_users_path(cli):
    install_program("systemctl", SYSTEMCTL)

    cli("service", "status", exits=Exit.NO_SERVER)
    installed = cli("service", "install", "--json")

    unit = Path(json.loads(installed.stdout)["file"])
    assert f"PATH={os.environ['PATH']}" in unit.read_text()
    assert "does not get DAWNRUN_TOKEN" in installed.stderr
    assert "is running" in cli("service", "status").stdout
    cli("service", "uninstall")
    assert not unit.exists()


def test_with_a_bare_path_a_missing_agent_is_named_before_anything_is_spent(api):
    run = api.run_now(api.create("Summarise", agent="copilot"))

    assert (run["reason"], run["tokens"]) == ("agent_unavailable", None)
    assert "`copilot` was not found" in run["message"]
