"""What a new automation gets unasked, and who may turn its sandbox off."""

import pytest

from app.automations import templates
from tests.support import defaults
from tests.support.repositories import commit, make_repository

SCRIPT = {"prompt": "true", "agent": "script"}
NEEDED = {"clean-up": {"lint_command": "true"}, "improve-a-number": {"measure_command": "echo 1"}}
READERS = [each.key for each in templates.built_in() if not each.needs_worktree]


def test_one_workspace_or_many_get_the_same_defaults_and_a_null_command_stays_empty(api, repo, tmp_path):
    fields, other = defaults.may_edit(repo), make_repository(tmp_path / "other")
    defaults.may_edit(other)
    assert api.create(**fields, check_command=None)["check_command"] is None

    one = api.create(**fields)
    folders = [fields.pop("workspace"), str(other)]
    group = api.post("/groups", json=fields | {"name": "Many", "workspaces": folders}).json()

    assert [defaults.of(each) for each in (one, *group["members"])] == [defaults.WITH_COMMANDS] * 3
    assert not one["enabled"]


def test_the_writes_sandbox_is_refused_with_the_upgrade_step(api, repo):
    api.create()
    old = SCRIPT | {"sandbox": "writes"}

    for refusal in (
        api.post("/automations", json=old),
        api.post("/automations", json=old | {"permission": "auto"}),
        api.post("/groups", json=old | {"workspaces": [str(repo)]}),
        api.patch("/automations/1", json=old),
    ):
        assert (refusal.status_code, refusal.json()["field"]) == (422, "sandbox")
        assert "Leave this field out to get `strict`" in refusal.json()["message"]


@pytest.mark.parametrize(("field", "value"), [("sandbox", "off"), ("permission", "full")])
def test_an_agent_cannot_leave_the_sandbox(api, repo, tmp_path, field, value):
    group = SCRIPT | {"workspaces": [str(repo), str(make_repository(tmp_path / "other"))]}
    api.create()
    group_id = api.post("/groups", json=group).json()["id"]

    for refusal in (
        api.post("/automations?by=agent", json=SCRIPT | {field: value}),
        api.post("/automations?by=agent", json={"template": "commit-digest", field: value}),
        api.post("/groups?by=agent", json=group | {"name": "More", field: value}),
        api.patch("/automations/1?by=agent", json={field: value}),
        api.patch(f"/groups/{group_id}?by=agent", json={field: value}),
    ):
        assert (refusal.status_code, refusal.json()["field"]) == (422, field)
        assert "Only the user can" in refusal.json()["message"]
    assert [each["sandbox"] for each in api.read("/automations")["items"]] == ["strict"] * 3


def test_an_agent_may_keep_the_users_choice_but_not_raise_it_to_full(api):
    api.create(sandbox="off")
    api.create(permission="full")

    kept = [api.patch(f"/automations/{id}?by=agent", json={"prompt": "date"}).json() for id in (1, 2)]

    assert [(each["sandbox"], each["needs_review"]) for each in kept] == [("off", True)] * 2
    assert api.patch("/automations/1?by=agent", json={"permission": "full"}).status_code == 422


def test_lowering_full_brings_the_sandbox_back_unless_it_is_turned_off_too(api):
    api.create()

    for change, sandbox in (
        ({"permission": "full"}, "off"),
        ({"permission": "edit"}, "strict"),
        ({"permission": "full"}, "off"),
        ({"permission": "edit", "sandbox": "off"}, "off"),
        ({"permission": "read-only"}, "off"),
        ({"permission": "auto"}, "strict"),
    ):
        assert api.patch("/automations/1", json=change).json()["sandbox"] == sandbox, change


def test_templates_that_only_read_get_a_worktree_in_a_repository_and_no_commands(api, repo, tmp_path):
    defaults.may_edit(repo)
    (plain := tmp_path / "plain").mkdir()
    assert "commit-digest" in READERS

    for key in READERS:
        for folder, isolation in ((repo, "worktree"), (plain, "folder")):
            made = api.post("/automations", json={"template": key, "workspace": str(folder)}).json()
            assert (made["isolation"], made["permission"]) == (isolation, "read-only"), key
            assert (made["sandbox"], made["setup_command"], made["check_command"]) == ("strict", None, None)


@pytest.mark.parametrize(("sandbox", "level"), [("strict", "auto"), ("off", "edit")])
def test_templates_that_run_code_get_the_detected_setup(api, repo, sandbox, level):
    commit(repo, "requirements.txt", "pytest\n")
    commit(repo, "test_it.py", "def test_it(): pass\n")

    for key in {each.key for each in templates.built_in()} - {*READERS}:
        given = {"template": key, "workspace": str(repo), "sandbox": sandbox} | NEEDED.get(key, {})
        made = api.post("/automations", json=given).raise_for_status().json()
        assert (made["sandbox"], made["permission"]) == (sandbox, level), key
        assert made["setup_command"] and made["isolation"] == "worktree", key


def test_with_no_sandbox_a_run_fails_with_the_install_command_and_never_runs_open(no_sandbox, api, signals):
    run = api.run_now(api.create(f"touch {signals}/ran", permission="edit", allowed_paths=[str(signals)]))

    assert (run["status"], run["reason"]) == ("failed", "sandbox_unavailable")
    assert "sudo apt-get install bubblewrap" in run["message"]
    assert not (signals / "ran").exists()
