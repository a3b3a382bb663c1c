import shutil

import pytest

from app.automations import editing, groups, plugin_copies, plugins
from app.automations.saving import Actor
from app.core.definition import Definition
from app.core.groups import folder_labels
from app.core.problems import Conflict, Invalid
from app.store.tables import Automation, GroupSettings, PluginCopy
from tests.support.plugins import make_plugin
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


def own_fields(ctx, member):
    return list(groups.find(ctx, member.group_id).own_fields().values())


def test_detected_commands_and_branches_are_each_members_own(ctx, dawnrun, folders):
    first = create(
        ctx, folders[::2], isolation="worktree", check_command="make test", setup_command="./prepare"
    )
    groups.edit(ctx, first.group_id, {}, folders)

    assert each_ones(dawnrun, "check_command") == ["make test", None, "make check"]
    assert each_ones(dawnrun, "setup_command") == ["./prepare"] * 3
    assert each_ones(dawnrun, "base_branch") == ["main", "main", "trunk"]
    assert own_fields(ctx, first) == [[], [], []]

    groups.edit(ctx, first.group_id, {"check_command": None, "setup_command": "(detected)"})
    assert each_ones(dawnrun, "check_command") == each_ones(dawnrun, "setup_command") == [None] * 3


def test_each_member_watches_its_own_repository(ctx, dawnrun, folders):
    for folder, name in zip(folders, ("api", "web"), strict=False):
        git(folder, "remote", "add", "origin", f"https://github.com/acme/{name}.git")
    trigger = {"kind": "github", "repository": "acme/api", "events": ["issue_opened"]}

    with pytest.raises(Invalid, match="docs: Name the repository"):
        create(ctx, folders, trigger=trigger, enabled=True)
    first = create(ctx, folders[:2], trigger=trigger)

    assert own_fields(ctx, first) == [[], []]
    assert [each.repository for each in each_ones(dawnrun, "trigger")] == ["acme/api", "acme/web"]


def test_one_edit_changes_every_member_and_keeps_what_is_their_own(ctx, dawnrun, folders):
    first = create(ctx, folders[:2])
    dawnrun.edit(first, retries=5, name="Mine", enabled=True)

    shown = dict(groups.find(ctx, first.group_id).settings)
    groups.edit(ctx, first.group_id, shown | {"prompt": "echo new"}, folders, by=Actor.DASHBOARD)

    assert each_ones(dawnrun, "prompt") == ["echo new"] * 3
    assert (each_ones(dawnrun, "retries"), each_ones(dawnrun, "enabled")) == ([5, 2, 2], [True, False, False])
    assert [each.name for each in dawnrun.all(Automation)] == ["Mine (api)", "Fix (web)", "Fix (docs)"]
    assert own_fields(ctx, first) == [["name", "retries"], [], []]
    groups.reset(ctx, first.id)
    assert (own_fields(ctx, first), each_ones(dawnrun, "enabled")[0]) == ([[], [], []], True)


@pytest.mark.parametrize("through_the_member", [False, True])
def test_a_removed_folder_takes_its_history_along_and_brings_it_back(
    ctx, dawnrun, folders, through_the_member
):
    first = create(ctx, folders, enabled=True)
    run = dawnrun.run_now(first)

    if through_the_member:
        groups.edit_with_folders(ctx, first.id, {"workspace": folders[1]}, folders[2:])
    else:
        groups.edit(ctx, first.group_id, {}, folders[1:])
    found = [(each.workspace, each.enabled, bool(each.group_id)) for each in dawnrun.all(Automation)]
    assert found == [(folders[0], False, False), (folders[1], True, True), (folders[2], True, True)]

    groups.edit(ctx, first.group_id, {"name": "Mend", "prompt": "echo new"})
    groups.edit(ctx, first.group_id, {}, [*folders[1:], folders[0] + "/"])
    back = dawnrun.automation(first)
    assert (back.name, back.enabled, back.definition.prompt) == ("Mend (api)", True, "echo new")
    assert (len(dawnrun.all(Automation)), back.last_commit) == (3, git(folders[0], "rev-parse", "HEAD"))
    assert [each.id for each in dawnrun.runs(back)] == [run.id]


def test_a_removed_member_that_was_given_another_job_is_never_overwritten(ctx, dawnrun, folders):
    first = create(ctx, folders[:2])
    groups.edit(ctx, first.group_id, {}, folders[1:2])
    dawnrun.edit(first, prompt="echo another job")

    groups.edit(ctx, first.group_id, {}, folders[:2])

    found = [(each.name, each.definition.prompt) for each in dawnrun.all(Automation)]
    assert found == [("Fix", "echo another job"), ("Fix (web)", "echo done"), ("Fix (api)", "echo done")]


def test_an_automation_that_founds_a_group_stays_in_its_folder(ctx, dawnrun, folders):
    lone = dawnrun.create(workspace=folders[0])

    groups.edit_with_folders(ctx, lone.id, {"workspace": folders[1], "retries": 0}, folders[:1])

    assert (each_ones(dawnrun, "workspace"), each_ones(dawnrun, "retries")) == (folders[:2], [0, 0])
    with pytest.raises(Invalid, match="has a member in"):
        dawnrun.edit(lone, workspace=folders[1])


def test_an_edit_of_a_group_that_has_changed_since_is_refused_and_the_last_member_ends_it(
    ctx, dawnrun, folders
):
    first = create(ctx, folders[:2])
    revision = groups.find(ctx, first.group_id).row.revision
    editing.delete(ctx, 2)

    with pytest.raises(Conflict, match="changed elsewhere"):
        groups.edit(ctx, first.group_id, {}, folders[:2], revision=revision)
    assert dawnrun.edit(first, workspace=None).name == "Fix"
    assert dawnrun.all(GroupSettings) == []


def test_folders_of_one_name_get_as_much_of_their_paths_as_tells_them_apart():
    labels = {
        "/a/x/api": "a/x/api",
        "/b/x/api": "b/x/api",
        "/y/api": "y/api",
        "/api": "/api",
        "/y/web": "web",
    }

    assert folder_labels(labels.keys()) == labels


@pytest.mark.both_databases
def test_the_members_share_one_copy_of_a_plugin_and_are_refreshed_together(ctx, dawnrun, folders, tmp_path):
    plugins.add_folder(ctx, str(plugin := make_plugin(tmp_path / "plugin")))
    first = create(ctx, folders[:2], agent="fake", plugins=[str(plugin)])
    (plugin / "server.py").write_text("changed")
    groups.edit(ctx, first.group_id, {}, folders)
    (old,) = {each.fingerprint for each in dawnrun.all(PluginCopy)}
    groups.duplicate(ctx, first.id)

    plugin_copies.refresh(ctx, 2)

    assert [each.fingerprint == old for each in dawnrun.all(PluginCopy)] == [False] * 3 + [True] * 3


def test_a_groups_dialog_reviews_only_what_it_shows(ctx, dawnrun, folders):
    first = create(ctx, folders[:2], isolation="worktree", permission="edit", check_command="make test")
    groups.edit(ctx, first.group_id, {"prompt": "echo agent"}, by=Actor.AGENT)
    editing.edit(ctx, first.id, {"check_command": "./unseen"}, by=Actor.AGENT)
    groups.edit(ctx, first.group_id, {}, folders)
    assert [each.needs_review for each in dawnrun.all(Automation)] == [True] * 3

    groups.edit(ctx, first.group_id, {}, by=Actor.DASHBOARD)

    assert [each.needs_review for each in dawnrun.all(Automation)] == [True, False, False]


def test_a_duplicate_has_what_each_member_has_of_its_own_and_is_as_unreviewed(ctx, dawnrun, folders):
    create(ctx, folders[:2], enabled=True)
    editing.edit(ctx, 1, {"prompt": "echo agent"}, by=Actor.AGENT)

    copy = groups.find(ctx, groups.duplicate(ctx, 1).group_id)

    found = [(each.name, each.definition.prompt, each.enabled, each.needs_review) for each in copy.members]
    assert found == [
        ("Fix Copy (api)", "echo agent", False, True),
        ("Fix Copy (web)", "echo done", False, False),
    ]
    assert (copy.settings.prompt, dawnrun.all(Automation)[1].enabled) == ("echo done", True)


@pytest.mark.parametrize(("more", "words"), [("{}/missing", "no folder at"), ("{}/../api", "listed twice")])
def test_a_wrong_folder_saves_no_member(ctx, dawnrun, folders, more, words):
    with pytest.raises(Invalid, match=words) as refusal:
        create(ctx, [*folders, more.format(folders[0])])

    assert refusal.value.field == "more_workspaces"
    assert dawnrun.all(Automation) == []


def test_one_members_failure_stops_no_other_and_blocks_no_edit(ctx, dawnrun, folders):
    first = create(ctx, folders)
    shutil.rmtree(folders[1])

    groups.edit(ctx, first.group_id, {"prompt": "echo new"}, folders[::-1])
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
    assert api.finish(started[1]["run"])["status"] == "completed", (
        "it has the group's prompt, not the agent's"
    )
    assert [each["own_fields"] for each in members] == [["prompt"], [], []]
    assert api.get(f"{path}/export").text.endswith("\ntrue\n")
    assert api.get("/automations/1/export").status_code == 409
    assert api.delete(path).status_code == 204
    assert api.read("/automations")["items"] == []


def test_a_group_that_follows_another_is_paired_by_workspace(ctx, dawnrun, folders):
    audit = create(ctx, folders)
    fix = create(ctx, folders[1::-1], trigger={"kind": "after", "automation_id": audit.id})
    groups.edit(ctx, audit.group_id, {}, folders[1:])
    assert own_fields(ctx, fix) == [[], ["trigger"]], "nothing starts it while its partner is away"
    groups.edit(ctx, fix.group_id, {}, folders)
    groups.edit(ctx, audit.group_id, {}, folders)

    assert [each.automation_id for each in each_ones(dawnrun, "trigger")[3:]] == [2, 1, 3]
    assert own_fields(ctx, fix) == [[], [], []]

    editing.delete(ctx, audit.id)
    trigger = groups.find(ctx, fix.group_id).settings.trigger.model_copy(update={"when": "failed"})
    groups.edit(ctx, fix.group_id, {"trigger": trigger}, folders[1:])
    assert [each.automation_id for each in each_ones(dawnrun, "trigger")[2:]] == [2, 1, 3]
