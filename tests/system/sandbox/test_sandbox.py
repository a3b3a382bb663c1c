import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from threading import Event

import pytest
from app.system.sandbox.tool_caches import create_tool_caches

from app.system.process.tree import ProcessTree
from app.system.sandbox import sandbox as sandbox_module
from app.system.sandbox.sandbox import Sandbox, sandbox_status
from app.system.sandbox.seatbelt import seatbelt_profile
from app.system.shell import run_shell
from tests.support.needs import need

ENV = {"PATH": f"{os.defpath}:/usr/sbin"}


@pytest.fixture
def inside(tmp_path):
    need(sandbox_status().name == "bubblewrap", "bubblewrap")

    def inside(sandbox, script, under=()):
        argv = [*under, *sandbox.wrap(["sh", "-c", script], cwd=tmp_path)]
        done = subprocess.run(argv, env=ENV, capture_output=True, text=True)
        assert "bwrap:" not in done.stderr
        return done

    return inside


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder that does not count as temporary space."""
    monkeypatch.setattr(sandbox_module, "_temporary_space", list)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def folders(root, *names):
    for name in names:
        (root / name).mkdir(parents=True)
    return [root / name for name in names]


def test_only_caches_and_the_named_folders_can_be_written(inside, home):
    work, git, cached, *_ = folders(home, "work", "work/.git", ".cache/project", "other")
    sandbox = Sandbox(writable=(work, home / "gone"), read_only=(git, cached), hidden=(home / "lost",))

    inside(sandbox, "touch x work/x work/.git/x other/x .cache/x .cache/project/x; mv work/.git work/moved")

    assert set(home.rglob("x")) == {work / "x", home / ".cache/x"}
    assert git.is_dir()


def test_a_tool_that_has_never_run_can_still_fill_its_cache(inside, home, monkeypatch):
    [tools] = folders(home, "tools")
    (tools / "cargo").touch(0o755)
    monkeypatch.setenv("PATH", str(tools))
    create_tool_caches()

    inside(Sandbox(), "touch .cache/x .cargo/registry/x .cargo/x")

    assert set(home.rglob("x")) == {home / ".cache/x", home / ".cargo/registry/x"}
    assert not (home / ".m2").exists()


@pytest.mark.parametrize("under", [(), ("unshare", "-rn")])
def test_a_read_only_folder_in_temporary_space_can_be_neither_written_nor_moved(inside, tmp_path, under):
    (work,) = folders(tmp_path, "parent/work")
    script = f"touch x; mount -o remount,rw,bind {work}; umount {work}; touch {work}/x; mv parent moved"

    inside(Sandbox(read_only=(work,)), script, under)

    assert set(tmp_path.rglob("x")) == {tmp_path / "x"}
    assert work.is_dir()


def test_a_hidden_folder_shows_only_its_deeper_entries(inside, tmp_path):
    data, mine, plugins, _ = folders(tmp_path, "data", "data/trees/1", "data/plugins", "data/trees/2")
    (data / "token").write_text("secret")
    (tmp_path / "link").symlink_to(data)
    sandbox = Sandbox(writable=(mine,), read_only=(plugins,), hidden=(tmp_path / "link",))

    seen = inside(sandbox, "touch data/x data/plugins/x data/trees/1/x; find data | sort").stdout

    assert seen.split() == ["data", "data/plugins", "data/trees", "data/trees/1", "data/trees/1/x"]
    assert (mine / "x").exists()


def test_the_command_has_no_capabilities_and_cannot_see_the_server(inside):
    seen = inside(Sandbox(), f"grep CapEff /proc/self/status; test -e /proc/{os.getpid()} || echo unseen")

    assert seen.stdout.split() == ["CapEff:", "0" * 16, "unseen"]


@pytest.mark.parametrize(
    ("variable", "value"),
    [("XDG_RUNTIME_DIR", "{}"), ("DBUS_SESSION_BUS_ADDRESS", "unix:path={}/bus,guid=1")],
)
def test_the_session_bus_is_out_of_reach(inside, monkeypatch, variable, value):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as bus:
        bus.bind(f"{folder}/bus")
        bus.listen()
        code = f"import socket; socket.socket(socket.AF_UNIX).connect('{folder}/bus')"
        connect = shlex.join([sys.executable, "-c", code])
        assert inside(Sandbox(), connect).returncode == 0

        monkeypatch.setenv(variable, value.format(folder))

        assert inside(Sandbox(), connect).returncode == 1


def test_the_network_stays(inside):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()})"

        assert inside(Sandbox(), shlex.join([sys.executable, "-c", code])).returncode == 0


@pytest.mark.usefixtures("inside")
def test_a_stopped_command_may_tidy_up_inside_the_wall(tmp_path):
    halt = Event()

    result = run_shell(
        "trap 'sleep 0.1; echo tidied; exit' TERM; echo ready; while :; do sleep 0.05; done",
        cwd=tmp_path,
        environment=ENV,
        sandbox=Sandbox(),
        processes=ProcessTree(),
        halt=halt,
        on_output=lambda _: halt.set(),
    )

    assert result.output.endswith("tidied\n")


@pytest.mark.parametrize(
    ("script", "cause"),
    [(None, "Install it"), ("#!/bin/sh\necho no namespaces >&2; exit 1", "no namespaces")],
)
def test_without_a_working_wall_the_status_has_the_fix(tmp_path, monkeypatch, request, script, cause):
    need(sys.platform == "linux", "Linux")
    program = tmp_path / "bwrap"
    if script:
        program.write_text(script)
        program.chmod(0o755)
    monkeypatch.setattr(sandbox_module, "bubblewrap_program", lambda: str(program))
    sandbox_status.cache_clear()
    request.addfinalizer(sandbox_status.cache_clear)

    assert not sandbox_status().enforced
    assert cause in sandbox_status().fix
    assert Sandbox().wrap(["ls"], cwd=tmp_path) == ["ls"]


def test_the_macos_profile_puts_deeper_rules_later_and_quotes_paths():
    tree = Path('/data/a "b"')
    sandbox = Sandbox(writable=(tree,), read_only=(tree / ".git",), hidden=(Path("/data"),))

    lines = seatbelt_profile(sandbox.rules()).splitlines()

    expected = [
        "(deny file-write*)",
        '(deny file-read-data (subpath "/data"))',
        r'(allow file-read-data (subpath "/data/a \"b\""))',
        r'(allow file-write* (subpath "/data/a \"b\""))',
        r'(deny file-write* (subpath "/data/a \"b\"/.git"))',
    ]
    assert [line for line in lines if line in expected] == expected
