import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from threading import Event

import pytest

from app.core.runs.statuses import RunFailed
from app.system.process.tree import ProcessTree
from app.system.sandbox import availability
from app.system.sandbox.availability import sandbox_status
from app.system.shell import in_shell, run_program
from tests.support.needs import need

ENV = {"PATH": f"{os.defpath}:/usr/sbin"}


@pytest.fixture
def wrapped(sandbox, tmp_path):
    need(sandbox_status().name == "bubblewrap", "bubblewrap")

    def wrapped(script, shown=(), **rules):
        return sandbox(shown=(tmp_path, *shown), **rules).wrap(["sh", "-c", script], cwd=tmp_path)

    return wrapped


@pytest.fixture
def inside(wrapped):
    return lambda script, under=(), **rules: execute([*under, *wrapped(script, **rules)])


def execute(argv):
    done = subprocess.run(argv, env=ENV, capture_output=True, text=True)
    assert "bwrap:" not in done.stderr
    return done


def folders(root, *names):
    for name in names:
        (root / name).mkdir(parents=True)
    return [root / name for name in names]


def python(code):
    return shlex.join([sys.executable, "-c", f"import socket; {code}"])


def test_only_the_named_folders_can_be_written(inside, tmp_path):
    work, git, _ = folders(tmp_path, "work", "work/.git", "other")
    rules = {"writable": (work, tmp_path / "gone"), "read_only": (git,), "hidden": (tmp_path / "lost",)}

    inside("touch x work/x work/.git/x other/x; mv work/.git work/moved", **rules)

    assert set(tmp_path.rglob("x")) == {work / "x"}
    assert git.is_dir()


@pytest.mark.parametrize("under", [(), ("unshare", "-rn")])
def test_a_read_only_folder_in_a_writable_one_can_be_neither_written_nor_moved(inside, tmp_path, under):
    (work,) = folders(tmp_path, "parent/work")
    script = f"touch x; mount -o remount,rw,bind {work}; umount {work}; touch {work}/x; mv parent moved"

    inside(script, under, writable=(tmp_path,), read_only=(work,))

    assert set(tmp_path.rglob("x")) == {tmp_path / "x"}
    assert work.is_dir()


def test_a_hidden_folder_shows_only_its_deeper_entries(inside, tmp_path):
    data, mine, plugins, _ = folders(tmp_path, "data", "data/trees/1", "data/plugins", "data/trees/2")
    (data / "token").write_text("secret")
    (tmp_path / "link").symlink_to(data)
    rules = {"writable": (tmp_path, mine), "read_only": (plugins,), "hidden": (tmp_path / "link",)}

    seen = inside("touch data/x data/plugins/x data/trees/1/x; find data | sort", **rules).stdout

    assert seen.split() == ["data", "data/plugins", "data/trees", "data/trees/1", "data/trees/1/x"]
    assert (mine / "x").exists()


def test_the_command_has_no_capabilities_and_cannot_see_the_server(inside):
    seen = inside(f"grep CapEff /proc/self/status; test -e /proc/{os.getpid()} || echo unseen")

    assert seen.stdout.split() == ["CapEff:", "0" * 16, "unseen"]


@pytest.mark.parametrize(("listens", "is_runtime_folder"), [("before", False), ("after", True)])
def test_the_session_bus_is_out_of_reach(wrapped, monkeypatch, listens, is_runtime_folder):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as bus:
        connect = python(f"socket.socket(socket.AF_UNIX).connect('{folder}/bus')")
        shown = (Path(folder),)
        unaware = wrapped(connect, shown=shown)
        if is_runtime_folder:
            monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        early = wrapped(connect, shown=shown)
        bus.bind(f"{folder}/bus")
        bus.listen()

        assert execute(unaware).returncode == 0
        assert execute(early if listens == "after" else wrapped(connect, shown=shown)).returncode == 1


def test_the_loopback_is_its_own(inside):
    with socket.create_server(("127.0.0.1", 0)) as server:
        own = "own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(own.getsockname())"

        assert inside(python(own)).returncode == 0
        assert "refused" in inside(python(f"socket.create_connection({server.getsockname()})")).stderr


@pytest.mark.usefixtures("wrapped")
def test_a_stopped_command_may_tidy_up_inside_the_wall(sandbox, tmp_path):
    halt = Event()

    result = run_program(
        in_shell("trap 'sleep 0.1; echo tidied; exit' TERM; echo ready; while :; do sleep 0.05; done"),
        cwd=tmp_path,
        environment=ENV,
        sandbox=sandbox(shown=(tmp_path,)),
        processes=ProcessTree(),
        halt=halt,
        on_output=lambda _: halt.set(),
    )

    assert result.output.endswith("tidied\n")


@pytest.mark.parametrize(
    ("script", "cause"),
    [(None, "bubblewrap is missing"), ("#!/bin/sh\necho no namespaces >&2; exit 1", "no namespaces")],
)
def test_without_a_working_wall_nothing_runs_and_the_status_has_the_fix(
    sandbox, tmp_path, monkeypatch, request, script, cause
):
    need(sys.platform == "linux", "Linux")
    program = tmp_path / "bwrap"
    if script:
        program.write_text(script)
        program.chmod(0o755)
    monkeypatch.setattr(availability, "bubblewrap_program", lambda: str(program))
    sandbox_status.cache_clear()
    request.addfinalizer(sandbox_status.cache_clear)

    assert not sandbox_status().enforced
    assert cause in sandbox_status().fix
    with pytest.raises(RunFailed, match=cause):
        sandbox().wrap(["ls"], cwd=tmp_path)
