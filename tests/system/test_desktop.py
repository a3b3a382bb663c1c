"""Idle sleep and the keyring. The system's programs are stand-ins: the real ones are never called."""

import os
import sys
from pathlib import Path

import pytest
import wakepy

from app.automations import preferences
from app.system import stay_awake
from tests.support.waiting import eventually

pytestmark = [
    pytest.mark.usefixtures("clean_machine"),
    pytest.mark.skipif(sys.platform != "linux", reason="The stand-ins are for Linux's programs"),
]


def install(name, script):
    (program := Path(os.environ["PATH"], name)).write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


def test_sleep_is_held_off_while_a_run_works_unless_that_is_turned_off(dawnrun, ctx, signals, monkeypatch):
    monkeypatch.setenv("WAKEPY_FAKE_SUCCESS", "1")
    monkeypatch.setattr(stay_awake, "DELAY_SECONDS", 0)
    started, done = signals / "started", signals / "done"
    automation = dawnrun.create(
        f"touch {started}; until rm {done}; do sleep 0.05; done",
        permission="edit",
        allowed_paths=[str(signals)],
    )

    run = dawnrun.start(automation)
    eventually(lambda: started.exists() and wakepy.modecount() == 1)
    done.touch()
    dawnrun.finish(run)
    eventually(lambda: wakepy.modecount() == 0)

    preferences.change(ctx, stay_awake=False)
    started.unlink()
    dawnrun.start(automation)
    eventually(started.exists)
    assert wakepy.modecount() == 0


def test_systemd_holds_off_sleep_where_no_known_desktop_does(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEPY_FORCE_FAILURE", "1")
    lock = tmp_path / "lock"
    for stand_in in (None, "exit 1"):
        if stand_in:
            install("systemd-inhibit", stand_in)
        with stay_awake.staying_awake() as works:
            assert not works

    install("systemd-inhibit", f'echo "$1" > {lock}; shift 3; "$@"; rm {lock}')
    with stay_awake.staying_awake() as works:
        assert (works, lock.read_text()) == (True, "--what=idle\n")
    assert not lock.exists()
