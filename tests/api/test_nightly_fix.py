"""The Nightly fix template through the API."""

from datetime import timedelta

import pytest

from app.maintenance import housekeeping
from tests.support.repositories import commit, git

MAKEFILE = "test:\n\tcat fix.txt\n"


def from_template(api, **fields):
    return api.post("/automations", json={"template": "nightly-fix"} | fields)


def test_the_template_gives_its_settings_and_the_detected_commands(api, repo):
    commit(repo, "Makefile", MAKEFILE)

    made = from_template(api, workspace=str(repo), repair_turns=3).json()

    expected = {
        "name": "Nightly fix",
        "enabled": False,
        "agent": "fake",
        "isolation": "worktree",
        "permission": "auto",
    }
    expected |= {
        "check_command": "make test",
        "only_if_check_fails": True,
        "upkeep_turns": 2,
    }
    assert made | expected | {"agent_may_run_check": True, "repair_turns": 3} == made
    assert api.read("/detected-commands", workspace=str(repo))["check"] == "make test"


def test_other_templates_follow_the_upstream_and_so_do_plain_requests(api, repo):
    commit(repo, "Makefile", MAKEFILE)

    digest = from_template(api, template="commit-digest", workspace=str(repo)).json()

    assert (digest["follow_upstream"], digest["check_command"]) == (True, None)
    assert api.create(workspace=str(repo))["follow_upstream"] is True


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({}, "check_command"),
        ({"workspace": None}, "workspace"),
        ({"template": "x"}, "template"),
        ({"template": None}, "prompt"),
    ],
)
def test_what_is_missing_is_named(api, repo, fields, field):
    response = from_template(api, **{"workspace": str(repo)} | fields)

    assert (response.status_code, response.json()["field"]) == (422, field)


def test_a_fix_is_checked_has_its_turn_and_can_be_applied_in_parts(api, repo):
    fields = {"agent": "script", "prompt": "echo a > fix.txt; echo b > more", "check_command": "cat fix.txt"}
    run = api.run_now(from_template(api, workspace=str(repo), **fields).json())
    url = f"/runs/{run['id']}"
    assert (run["checked"], run["check_before"], run["warnings"], run["waiting_for"]) == (
        True,
        "failed",
        [],
        None,
    )
    assert [(turn["cause"], turn["status"]) for turn in api.read(f"{url}/turns")["items"]] == [
        ("first", "completed")
    ]

    assert api.post(f"{url}/apply", json={"paths": ["more"]}).json()["branch"] == "main"
    assert (git(repo, "status", "--short"), api.read("/worktrees")["usage"]["count"]) == ("?? more", 1)
    api.post(f"{url}/apply").raise_for_status()

    assert ((repo / "fix.txt").read_text(), api.read("/worktrees")["usage"]["count"]) == ("a\n", 0)
    assert {api.post(f"{url}/{action}").status_code for action in ("apply", "keep", "discard")} == {409}


def test_a_trial_names_each_known_failure_once(api, repo):
    body = {"workspace": str(repo), "check_command": "true", "lint_command": "ls a && true && ls b"}

    trial = api.finish(api.post("/trials", json=body).json())

    assert trial["message"].startswith("Failing today: `ls a`, `ls b`. A known failure")


@pytest.mark.parametrize(("check", "status"), [("cat made", "completed"), ("cat missing", "failed")])
def test_a_trial_runs_both_commands_and_leaves_nothing(api, repo, monkeypatch, check, status):
    body = {
        "workspace": str(repo),
        "setup_command": "echo installed > made; cat made",
        "check_command": check,
    }

    trial = api.finish(api.post("/trials", json=body).json())

    assert (trial["status"], "installed" in api.session(trial), trial["unread_since"]) == (status, True, None)
    assert (api.read("/runs")["items"], api.read("/worktrees")["usage"]["count"]) == ([], 0)
    monkeypatch.setattr(housekeeping, "TRIALS_KEPT", timedelta())
    housekeeping.clean_up(api.ctx)
    assert list(api.ctx.folder.runs.glob("*")) == []
