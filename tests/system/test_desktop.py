"""Idle sleep and the keyring. The system's programs are stand-ins: the real ones are never called."""

import os
import sys
from pathlib import Path

import pytest

from app.agents.profiles.copilot import COPILOT
from app.system.stay_awake import SleepInhibitor
from tests.support.waiting import eventually
from tests.support.watcher import launch_in

pytestmark = [
    pytest.mark.usefixtures("clean_machine"),
    pytest.mark.skipif(sys.platform != "linux", reason="The stand-ins are for Linux's programs"),
]


def install(name, script):
    (program := Path(os.environ["PATH"], name)).write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


def test_sleep_is_held_off_once_until_the_last_run_ends(tmp_path):
    (log := tmp_path / "log").touch()
    install("systemd-inhibit", f"echo held >> {log}; cat; echo released >> {log}")
    inhibitor = SleepInhibitor()

    with inhibitor.held():
        with inhibitor.held():
            eventually(log.read_text)
        assert log.read_text() == "held\n"

    eventually(lambda: log.read_text() == "held\nreleased\n")


def test_copilots_token_is_fetched_from_the_keyring_unless_a_variable_has_one(tmp_path, monkeypatch):
    install("secret-tool", 'test "$*" = "lookup service copilot-cli" && echo from-keyring')
    launch = launch_in(tmp_path)
    assert COPILOT.account(launch).secrets == {"COPILOT_GITHUB_TOKEN": "from-keyring"}

    monkeypatch.setenv("GH_TOKEN", "from-variable")
    assert COPILOT.account(launch).secrets == {"COPILOT_GITHUB_TOKEN": "from-variable"}
