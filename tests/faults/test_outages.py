"""A full disk and a locked database: a clear message, nothing lost, and no restart."""

import errno
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest

from app.core.runs.statuses import Cause, Reason, Status
from tests.support.needs import need
from tests.support.repositories import commit
from tests.support.servers import COMMAND, server_process
from tests.support.waiting import eventually

# Found at import, before a test empties the environment.
UNSHARE, MOUNT = shutil.which("unshare"), shutil.which("mount")


def on_a_small_disk(folder, *, first="true", mib=16):
    """The command, with a disk at `folder` that only it and its children see."""
    folder.mkdir(exist_ok=True)
    private = [UNSHARE, "--map-root-user", "--mount", "/bin/sh", "-c"]
    mount = f"{MOUNT} -t tmpfs -o size={mib}m small {folder}"
    need(UNSHARE and subprocess.run([*private, mount]).returncode == 0, "a mount namespace")
    return [*private, f'{mount} && {first}; exec "$@"', "sh", *COMMAND]


@contextmanager
def disk_full(api, folder, *, but_for=0):
    filler = Path(f"/proc/{api.process.pid}/root{folder}/filler")
    with filler.open("wb", buffering=0) as file:
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            for _ in range(256):
                file.write(bytes(2**20))
        file.truncate(file.tell() - but_for)
    try:
        yield
    finally:
        filler.unlink()


@contextmanager
def database_locked(home):
    with closing(sqlite3.connect(home / "dawnrun.db", isolation_level=None)) as other_program:
        other_program.execute("BEGIN EXCLUSIVE")
        yield


@pytest.fixture
def home(tmp_path, clean_machine):
    return tmp_path / "data"


@pytest.fixture(params=["disk is full", "database is locked"])
def server(request, home):
    """With `outage()` to bring the trouble about, and the `cause` that messages must name."""
    full = request.param == "disk is full"
    with server_process(home, command=on_a_small_disk(home) if full else None) as api:
        api.outage = partial(disk_full, api, home) if full else partial(database_locked, home)
        api.cause = request.param
        yield api


def is_healthy(api):
    return api.get(f"{api.url}/healthz").status_code == 200


def start_held_script(api, folder):
    """It prints 5,000 lines once `go` exists, and then creates `printed`."""
    script = f"echo ready; until test -e {folder}/go; do sleep 0.05; done; seq 5000; touch {folder}/printed"
    run = api.start(api.create(script, permission="edit", allowed_paths=[str(folder)]))
    eventually(lambda: "\nready\n" in api.session(run).replace(script, "\n"))
    return run


def test_an_outage_is_explained_everywhere_and_ends_with_nothing_lost(server, signals):
    run = start_held_script(server, signals)
    # An end date is the soonest that the scheduler can be given something to write.
    ending = server.create(enabled=True, ends_at=(datetime.now(UTC) + timedelta(seconds=3)).isoformat())

    with server.outage():
        (signals / "go").touch()
        refused = server.post("/automations", json={"prompt": "true", "agent": "script"})
        eventually(lambda: (signals / "printed").exists() and not is_healthy(server))
        page = server.get(f"{server.url}/runs/{run['id']}")

    assert (refused.status_code, server.cause in refused.json()["message"]) == (503, True)
    assert (page.status_code, server.cause in page.text) == (200, True)
    finished, lines = server.finish(run), "".join(f"{number}\n" for number in range(1, 5001))
    assert (finished["status"], finished["output"]) == ("completed", f"ready\n{lines}")
    assert server.session(run).endswith(f"ready\n{lines}")
    eventually(lambda: is_healthy(server) and not server.read(f"/automations/{ending['id']}")["enabled"])
    assert len(server.read("/automations")["items"]) == 2
    assert server.run_now(server.create())["status"] == "completed"


def test_output_that_waits_for_the_disk_shows_in_the_status_bar_with_nothing_due(home, signals):
    with server_process(home, command=on_a_small_disk(home)) as api:
        start_held_script(api, signals)

        with disk_full(api, home):
            (signals / "go").touch()
            eventually(lambda: not is_healthy(api), seconds=25)
            assert "disk is full" in api.get(f"{api.url}/chrome").text

        eventually(lambda: is_healthy(api))


def test_a_full_disk_leaves_no_half_made_worktree_and_no_half_written_setting(home, repo):
    # The worktree is begun with 100 MiB free, and this does not fit.
    commit(repo, "large.txt", "x" * 104 * 2**20)
    with server_process(home, command=on_a_small_disk(home, mib=128)) as api:
        automation = api.create(workspace=str(repo), isolation="worktree")
        api.put("/settings/model", json={"model": "first"}).raise_for_status()

        with disk_full(api, home, but_for=102 * 2**20):
            failed = api.run_now(automation)
        with disk_full(api, home):
            refused = api.put("/settings/model", json={"model": "second"})

        seen = Path(f"/proc/{api.process.pid}/root{home}")
        assert (failed["reason"], "could not be made" in failed["message"]) == ("workspace_error", True), (
            failed["message"]
        )
        assert not [*seen.glob("worktrees/*"), *repo.glob(".git/worktrees/*")]
        assert (refused.status_code, "No space left" in refused.text) == (503, True)
        assert "first" in (seen / "config.toml").read_text()
        assert api.run_now(automation)["status"] == "completed"


def serve_briefly(command, home):
    argv, environment = (
        [*command, "serve", "--port", "0", "--no-browser"],
        os.environ | {"DAWNRUN_HOME": home},
    )
    return subprocess.run(argv, env=environment, cwd=home.parent, capture_output=True, text=True, timeout=60)


def test_starting_on_a_full_disk_says_so(home):
    command = on_a_small_disk(home, first=f"cat /dev/zero >{home}/filler 2>/dev/null")

    said = serve_briefly(command, home).stderr

    assert "disk" in said and "Traceback" not in said


def test_starting_on_a_locked_database_does_not_call_it_damaged(ctx):
    ctx.db.close()
    with closing(sqlite3.connect(ctx.folder.database, isolation_level=None)) as other_program:
        other_program.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")

        said = serve_briefly(COMMAND, ctx.folder.root).stderr

    assert "database is locked" in said and "Restore" not in said


def test_slots_that_pass_while_the_database_is_locked_are_accounted_for(dawnrun):
    automation = dawnrun.create(trigger={"kind": "cron", "expression": "* * * * *"}, enabled=True)
    dawnrun.ticker.tick()

    with database_locked(dawnrun.ctx.folder.root):
        dawnrun.clock.stay_awake(minutes=2)
        dawnrun.restart()
        dawnrun.ticker.tick()
        assert "database is locked" in dawnrun.ctx.heartbeat.failure
    dawnrun.run_until_idle()

    missed, latest = dawnrun.runs(automation)
    assert (missed.reason, missed.missed_count) == (Reason.MISSED, 1)
    assert (latest.cause, latest.status) == (Cause.SCHEDULE, Status.COMPLETED)
    assert dawnrun.ctx.heartbeat.failure is None
