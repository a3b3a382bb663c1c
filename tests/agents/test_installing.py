"""Installing with the real npm, from a registry of the test's own."""

import json
import os
from pathlib import Path

import pytest

from app.agents.catalog import list_agents, resume_command
from app.agents.installing import TESTED
from tests.support import fake_agent
from tests.support.npm_registry import PACKAGE, VERSION, serving_npm
from tests.support.terminal import Terminal


@pytest.fixture
def registry(settings, monkeypatch):
    with serving_npm(monkeypatch) as registry:
        yield registry


def gemini(settings):
    return next(each for each in list_agents(settings) if each.id == "gemini")


def test_an_installed_agent_is_found_by_runs_and_doctor_and_survives_a_failed_install(
    registry, settings, dawnrun
):
    terminal = Terminal(settings.home)
    assert (gemini(settings).ready, gemini(settings).version_to_install) == (False, VERSION)

    done = terminal("agents", "install", "gemini")
    registry.status = 403
    failed = terminal("agents", "install", "gemini", exits=1)

    program = settings.folder.agents / "gemini/node_modules/.bin/gemini"
    assert ("1 package" in done.stderr, f"`{program}`" in done.stdout, "E403" in failed.stderr) == (True,) * 3
    assert (gemini(settings).ready, gemini(settings).version_to_install) == (True, None)
    assert resume_command("gemini", settings, "a1")[0] == str(program)
    look = f"ls {settings.home}; touch {program.parent}/planted; true"
    run = dawnrun.run_now(
        dawnrun.create(fake_agent.script({"run": look, "ask": False}, {"say": "Hi."}), agent="gemini")
    )
    printed = dawnrun.blocks(run, "tool")[0].data["output"]
    assert (run.output, "dawnrun.db" in printed, "Read-only" in printed) == ("Hi.", False, True)
    checks = json.loads(terminal("doctor", "--json").stdout)
    assert [each["health"] for each in checks if each["subject"] == "gemini"] == ["ok"]


def test_another_version_has_a_warning_and_can_be_replaced(settings, tmp_path):
    (package := tmp_path / "node_modules" / PACKAGE).mkdir(parents=True)
    (package / "package.json").write_text(json.dumps({"name": PACKAGE, "version": "99.0.0"}))
    (package / "program").touch(0o755)
    Path(os.environ["PATH"], "gemini").symlink_to(package / "program")

    assert (gemini(settings).ready, gemini(settings).version_to_install) == (True, VERSION)
    assert "not tested with version 99.0.0" in Terminal(settings.home)("agents").stdout


@pytest.mark.parametrize(("version", "warns"), [("99.0.0", True), (VERSION, False)])
def test_a_run_says_if_the_agent_reports_another_version(settings, dawnrun, version, warns):
    settings.agents["fake"].command.append(f"--version={version}")
    settings.agents["gemini"] = settings.agents["fake"]

    run = dawnrun.run_now(dawnrun.create("Hello", agent="gemini"))

    assert (run.status, "not tested with version" in dawnrun.text(run)) == ("completed", warns)


@pytest.mark.parametrize(
    ("name", "code", "cause"), [("gemini", 1, "Node.js"), ("../x", 4, ", ".join(TESTED))]
)
def test_what_cannot_be_installed_is_refused_with_the_cause(settings, name, code, cause):
    assert cause in Terminal(settings.home)("agents", "install", name, exits=code).stderr
