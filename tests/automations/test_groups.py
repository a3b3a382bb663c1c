import shutil

import pytest

from app.automations import groups
from app.core.definition import Definition
from app.core.problems import Invalid
from app.store.tables import Automation
from tests.support.repositories import commit, git, make_repository


@pytest.fixture
def folders(tmp_path, clean_machine):
    """Three repositories, of which the first two have tests."""
    api, web, docs = (make_repository(tmp_path / name) for name in ("api", "web", "docs"))
    commit(api, "Makefile", "test:\n\ttrue\n")
    commit(web, "Makefile", "check:\n\ttrue\n")
    git(web, "branch", "--move", "trunk")
    return [str(api), str(web), str(docs)]


def create(ctx, folders, **fields):
    first = Definition.read({"name": "Fix", "prompt": "echo done", "agent": "script"} | fields)
    return groups.create_like(ctx, first.changed(workspace=folders[0]), folders[1:])


def each_ones(dawnrun, field):
    return [getattr(each.definition, field) for each in dawnrun.all(Automation)]


def test_detected_commands_and_branches_are_each_members_own(ctx, dawnrun, folders):
    create(ctx, folders, isolation="worktree", check_command="make test", setup_command="./prepare")

    assert each_ones(dawnrun, "check_command") == ["make test", "make check", None]
    assert each_ones(dawnrun, "setup_command") == ["./prepare"] * 3
    assert each_ones(dawnrun, "base_branch") == ["main", "trunk", "main"]


def test_each_member_watches_its_own_repository(ctx, dawnrun, folders):
    for folder, name in zip(folders, ("api", "web"), strict=False):
        git(folder, "remote", "add", "origin", f"https://github.com/acme/{name}.git")
    trigger = {"kind": "github", "repository": "acme/api", "events": ["issue_opened"]}

    with pytest.raises(Invalid, match="docs has no remote"):
        create(ctx, folders, trigger=trigger)
    create(ctx, folders[:2], trigger=trigger)

    assert [each.repository for each in each_ones(dawnrun, "trigger")] == ["acme/api", "acme/web"]


def test_one_edit_changes_every_member_and_keeps_what_is_their_own(ctx, dawnrun, folders):
    first = create(ctx, folders[:2], enabled=True)
    groups.edit_through(ctx, 2, {"retries": 5}, None)

    groups.edit_through(ctx, first.id, dict(first.definition) | {"prompt": "echo new"}, folders[1:])
    assert each_ones(dawnrun, "prompt") == ["echo new"] * 3
    assert each_ones(dawnrun, "retries") == [2, 5, 2]

    groups.edit_through(ctx, first.id, {}, [])
    found = [(each.name, each.enabled, each.group_id) for each in dawnrun.all(Automation)]
    assert found == [("Fix", True, None), ("Fix", False, None), ("Fix", False, None)]


@pytest.mark.parametrize(("more", "words"), [("{}/missing", "no folder at"), ("{}/../api", "listed twice")])
def test_a_wrong_folder_saves_no_member(ctx, dawnrun, folders, more, words):
    with pytest.raises(Invalid, match=words) as refusal:
        create(ctx, [*folders, more.format(folders[0])])

    assert refusal.value.field == "more_workspaces"
    assert dawnrun.all(Automation) == []


def test_one_members_failure_stops_no_other_and_blocks_no_edit(ctx, dawnrun, folders):
    first = create(ctx, folders)
    shutil.rmtree(folders[1])

    groups.edit_through(ctx, first.id, {"prompt": "echo new"}, folders[1:])
    runs = [dawnrun.finish(each.run) for each in groups.run_all(ctx, first.group_id)]

    assert [run.status for run in runs] == ["completed", "failed", "completed"]
    assert [each.last_commit is not None for each in dawnrun.all(Automation)] == [True, False, True]


@pytest.mark.both_databases
def test_the_api_creates_edits_runs_and_deletes_a_group(api, folders):
    fields = {"name": "Fix", "prompt": "true", "agent": "script", "workspaces": folders[:2]}
    path = "/groups/" + api.post("/groups", json=fields).raise_for_status().json()["id"]
    api.patch("/automations/1", params={"by": "agent"}, json={"prompt": "false"})

    assert api.patch(path, json={"enabled": True}).status_code == 409
    members = api.patch(path, json={"retries": 0, "workspaces": folders}).json()["members"]
    assert [(each["workspace"], each["retries"], each["enabled"]) for each in members] == [
        (folder, 0, False) for folder in folders
    ]
    assert api.get(f"{api.url}/chrome").text.count("<article") == 1

    refused, *started = api.post(f"{path}/runs").json()["members"]
    assert "nobody has reviewed it" in refused["refusal"]
    assert api.finish(started[0]["run"])["status"] == "completed"
    assert "nobody has reviewed it" in started[1]["refusal"], "it is a copy of what the agent wrote"
    assert api.delete(path).status_code == 204
    assert api.read("/automations")["items"] == []


def test_a_group_that_follows_another_is_paired_by_workspace(ctx, dawnrun, folders):
    audit = create(ctx, folders)
    fix = create(ctx, folders[1::-1], trigger={"kind": "after", "automation_id": audit.id})
    groups.edit_all(ctx, fix.group_id, {}, folders)

    assert [each.automation_id for each in each_ones(dawnrun, "trigger")[3:]] == [2, 1, 3]
