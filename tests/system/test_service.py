"""The service managers are stand-ins, and the only programs on PATH: the real ones are never called."""

import os
import plistlib
import shutil
import subprocess
import sys
from unittest.mock import patch

import pytest

from app.core.problems import Invalid, Unavailable
from app.system import service

ANALYZE = shutil.which("systemd-analyze")
SYSTEMCTL = """
case $2 in
  restart) echo active > "$0.state" ;;
  disable) echo inactive > "$0.state" ;;
  show) [ $# = 3 ] || { read state < "$0.state"; echo "$state"; } ;;
esac
"""
LAUNCHCTL = """
case $1:$2 in
  print:*dawnrun) [ -s "$0.state" ] && echo "state = running" ;;
  bootstrap:*) [ ! -s "$0.state" ] && echo loaded > "$0.state" ;;
  bootout:*) : > "$0.state" ;;
esac
"""


@pytest.fixture
def machine(tmp_path, clean_machine, monkeypatch):
    programs = tmp_path / "my bin"
    programs.mkdir()
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setenv("HOME", str(tmp_path))

    def machine(manager, **scripts):
        monkeypatch.setattr(service, "_manager", manager)
        for name, script in scripts.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}")
            (programs / name).chmod(0o755)

    return machine


@pytest.mark.parametrize("manager", [service._Systemd, service._Launchd])
def test_a_service_is_installed_replaced_and_removed(machine, manager, tmp_path, monkeypatch):
    machine(manager, systemctl=SYSTEMCTL, launchctl=LAUNCHCTL)
    monkeypatch.setenv("DAWNRUN_TOKEN", "hunter2")

    service.install(home=tmp_path / "data", port=7001)
    file = service.install(home=tmp_path / "data", port=7002)

    assert service.status() == service.ServiceStatus(installed=True, running=True, file=file)
    assert all(text in file.read_text() for text in ("7002", f"{tmp_path}/my bin", f"{tmp_path}/data"))
    assert "hunter2" not in file.read_text()
    assert [service.uninstall(), service.uninstall()] == [True, False]
    assert not service.status().installed
    assert not manager().is_running()


@pytest.mark.parametrize(
    ("scripts", "cause"), [({}, "not found"), ({"systemctl": "echo No bus >&2; exit 1"}, "No bus")]
)
def test_without_a_user_systemd_nothing_is_written(machine, tmp_path, scripts, cause):
    machine(service._Systemd, **scripts)

    with pytest.raises(Unavailable, match=f"no systemd.*{cause}.*dawnrun serve"):
        service.install(home=tmp_path, port=7878)

    assert not service.status().installed


@pytest.mark.parametrize(("folder", "port"), [("data", 0), ("data", 70000), ("two\nlines", 7878)])
def test_bad_input_is_refused(machine, tmp_path, folder, port):
    machine(service._Systemd, systemctl=SYSTEMCTL)

    with pytest.raises(Invalid):
        service.install(home=tmp_path / folder, port=port)


def test_the_plist_holds_awkward_paths_as_they_are(machine, tmp_path):
    machine(service._Launchd, launchctl=LAUNCHCTL)
    home = tmp_path / "<a> & $b 100%"

    plist = plistlib.loads(service.install(home=home, port=7878).read_bytes())

    assert plist["ProgramArguments"] == [
        sys.executable,
        "-P",
        "-m",
        "app",
        "serve",
        "--no-browser",
        "--port",
        "7878",
    ]
    assert plist["EnvironmentVariables"] == {
        "PATH": str(tmp_path / "my bin"),
        "DAWNRUN_HOME": str(home),
        "DAWNRUN_VARIABLES_FILE": str(home / "service-variables.json"),
    }
    assert (plist["ProcessType"], plist["SoftResourceLimits"]) == ("Interactive", {"NumberOfFiles": 10_240})


def test_keys_and_proxies_reach_the_service_through_a_private_file(machine, tmp_path, monkeypatch):
    machine(service._Systemd, systemctl=SYSTEMCTL)
    (shell_link := tmp_path / "fnm_multishells").symlink_to(tmp_path / "node-22")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{shell_link}/bin")
    needed = {"OPENAI_API_KEY": "hunter2", "https_proxy": "http://proxy.test", "MINE_KEY": "hunter3"}
    for name, value in (needed | {"UNRELATED": "x"}).items():
        monkeypatch.setenv(name, value)

    unit = service.install(home=tmp_path / "data", port=7001, variables=["MINE_*"]).read_text()
    stored = tmp_path / "data/service-variables.json"
    with patch.dict(os.environ, {service.FILE_VARIABLE: str(stored)}, clear=True):
        service.load_variables()
        loaded = dict(os.environ)

    assert needed.items() <= loaded.items() and "UNRELATED" not in loaded
    assert (stored.stat().st_mode & 0o777, "hunter" in unit) == (0o600, False)
    assert f"{tmp_path}/node-22/bin" in unit and "OOMPolicy=continue" in unit


@pytest.mark.skipif(not ANALYZE, reason="Needs systemd-analyze.")
@pytest.mark.parametrize("name", ["my ${HOME} 100%h", "it's"])
def test_systemd_reads_awkward_paths_back_as_they_were(tmp_path, name):
    python = tmp_path / name
    python.symlink_to(sys.executable)
    home = '/data/"a" \\n $b %h é'
    unit = tmp_path / "dawnrun.service"
    unit.write_bytes(
        service._Systemd().file_contents([str(python), "-P"], {"PATH": "/a b:/c", "DAWNRUN_HOME": home})
    )

    # At the debug level, it prints the unit as it understood it.
    debug = {"SYSTEMD_LOG_LEVEL": "debug"}
    done = subprocess.run([ANALYZE, "verify", unit], env=debug, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert f"{unit}:" not in done.stderr
    assert f"Environment: DAWNRUN_HOME={home}\n" in done.stdout
    assert "Environment: PATH=/a b:/c\n" in done.stdout
