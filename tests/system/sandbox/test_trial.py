"""The trials that `dawnrun doctor` makes: each passes in the real sandbox, and each can fail."""

from dataclasses import replace

import pytest

from app.machine import sandbox_trial
from app.machine.sandbox_trial import TRIALS, failed_trials
from app.system.sandbox.availability import sandbox_status
from app.system.sandbox.network.rules import NetworkRules
from app.system.sandbox.sandbox import Sandbox
from tests.support.environment import install_program
from tests.support.needs import need


@pytest.fixture(autouse=True)
def working_sandbox(clean_machine):
    need(sandbox_status().enforced, "a sandbox")


def test_all_pass_on_a_sound_machine():
    assert list(failed_trials()) == []


def test_each_failure_has_its_cause_and_its_fix(monkeypatch):
    wrap = Sandbox.wrap
    faults = {"private": (), "network": NetworkRules()}
    monkeypatch.setattr(Sandbox, "wrap", lambda self, argv, cwd: wrap(replace(self, **faults), argv, cwd=cwd))
    install_program("mktemp", "echo Operation not permitted >&2; exit 1")
    install_program("git", "exit 1")

    temporary, git, proxy, hiding = failed_trials()

    assert temporary.endswith(
        f"temporary files failed: Operation not permitted. {TRIALS['temporary files'][1]}"
    )
    assert "git failed: it printed nothing. Put a git" in git
    assert "403" in proxy and "firewall" in proxy
    assert "A hidden file could be read. Reinstall" in hiding


def test_a_trial_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(sandbox_trial, "SECONDS", 0.2)
    monkeypatch.setattr(sandbox_trial, "TRIALS", {"waiting": ("sleep 300", "Wait less.")})

    assert list(failed_trials()) == [
        "The trial of waiting failed: it did not finish in 0.2 seconds. Wait less."
    ]
