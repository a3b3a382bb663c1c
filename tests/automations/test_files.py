import shutil
from datetime import timedelta
from functools import partial

import pytest

from app.automations import editing, groups, plugins, sharing, templates
from app.automations.files import applying, exporting
from app.automations.saving import Actor
from app.automations.triggers.chain import followed_id
from app.context import open_context
from app.core.automation_files.reading import FilesRefused
from app.core.problems import Conflict, Invalid
from app.store.tables import Automation
from app.system import secret_store
from tests.support.automation_files import write_automation
from tests.support.plugins import make_plugin
from tests.support.repositories import commit, git, make_repository

DAILY = {"kind": "daily", "time": "03:00"}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "automations"


@pytest.fixture
def write(folder):
    return partial(write_automation, folder)


@pytest.fixture
def apply(ctx, folder):
    def actions(path=folder, **options):
        return [each.action for each in applying.apply(ctx, str(path), **options)]

    return actions


def refusal(apply, **options):
    with pytest.raises(FilesRefused) as refused:
        apply(**options)
    return refused.value


def rows(dawnrun):
    return [each.model_dump() for each in dawnrun.all(Automation)]


def exported_copies(ctx, tmp_path, *, installing=()):
    """What the exported files make in an empty data folder."""
    export = exporting.export_all(ctx)
    (out := tmp_path / "out").mkdir()
    for file in export.files:
        (out / file.file_name).write_text(file.text)
    with open_context(
        ctx.settings.model_copy(update={"home": tmp_path / "empty", "database_url": None}), ctx.clock
    ) as empty:
        for url in installing:
            plugins.install(empty, url, subfolder="tools")
        return [editing.find(empty, each.automation_id) for each in applying.apply(empty, str(out))]


@pytest.mark.both_databases
def test_a_second_apply_changes_nothing(dawnrun, write, apply, repo):
    cron = {"kind": "cron", "expression": "0 3 * * *"}
    write("fix", workspace="../repo", isolation="worktree", trigger=cron, enabled=True)
    assert apply(dry_run=True) == ["create"]
    assert rows(dawnrun) == []

    assert apply() == ["create"]
    (saved,), before = dawnrun.all(Automation), rows(dawnrun)
    git(repo, "switch", "--create", "another")
    dawnrun.clock.stay_awake(seconds=60)

    assert (saved.name, saved.workspace, saved.definition.base_branch) == ("fix", str(repo), "main")
    assert apply() == apply(force=True) == ["unchanged"]
    assert rows(dawnrun) == before


def test_history_notes_and_the_mark_survive_an_edit(ctx, dawnrun, write, apply, repo):
    write("digest", workspace=str(repo), retries=5)
    apply()
    (saved,) = dawnrun.all(Automation)
    dawnrun.run_now(saved)
    editing.save_notes(ctx, saved.id, "Remember.")
    write("digest", "echo other", workspace=str(repo), name="Digest")

    (outcome,) = applying.apply(ctx, str(saved.file))

    assert outcome.before == {"name": "digest", "prompt": "echo done", "retries": 5}
    assert outcome.after == {"name": "Digest", "prompt": "echo other", "retries": 2}
    edited = dawnrun.automation(saved)
    assert (edited.revision, edited.notes, edited.last_commit) == (
        2,
        "Remember.",
        git(repo, "rev-parse", "@"),
    )
    assert len(dawnrun.runs(saved)) == 1


def test_a_mistake_in_any_file_applies_none_and_all_are_named(dawnrun, write, apply, folder):
    write("a")
    write("b", agent="nobody")
    write("c", workspaces=[".", "missing"])

    found = refusal(apply).mistakes

    assert [each[:3] for each in found] == [
        (f"{folder}/b.dawnrun.md", 2, "agent"),
        (f"{folder}/c.dawnrun.md", 5, "workspace"),
    ]
    assert rows(dawnrun) == []


def test_only_visible_files_directly_in_the_folder_are_read(write, apply, folder):
    write("mine")
    write(".#mine")
    write_automation(folder / "vendor", "theirs", permission="full")
    (folder / "shared.automation.md").write_text("Not read.")

    assert apply() == ["create"]


def test_prune_disables_what_has_lost_its_file_and_the_files_return_undoes_that(
    dawnrun, write, apply, folder
):
    write_automation(folder.with_name("elsewhere"), "other", "echo other", enabled=True)
    apply(folder.with_name("elsewhere"))
    file = write("gone", enabled=True, trigger=DAILY)
    apply()
    other, gone = dawnrun.all(Automation)
    by_hand = dawnrun.create(enabled=True)
    dawnrun.run_now(gone)
    file.unlink()

    assert apply() == ["file_gone"]
    assert apply(write("one", "echo one"), prune=True) == ["create"]
    assert apply(prune=True) == ["unchanged", "disable"]
    assert apply(prune=True) == ["unchanged"]
    assert [dawnrun.automation(each).enabled for each in (other, gone, by_hand)] == [True, False, True]

    write("gone", enabled=True, trigger=DAILY)
    assert apply() == ["update", "unchanged"]
    assert dawnrun.automation(gone).next_run_at
    assert len(dawnrun.runs(gone)) == 1


def test_an_edit_from_the_dashboard_is_kept_until_it_is_overwritten_by_force(
    ctx, dawnrun, write, apply, folder
):
    write("digest", enabled=True)
    apply()
    saved = dawnrun.edit(dawnrun.all(Automation)[0], prompt="echo edited", enabled=False)
    write("digest", enabled=True, retries=0)

    (outcome,) = applying.apply(ctx, str(folder))
    assert (outcome.after, outcome.kept_edits) == ({"retries": 0}, ["prompt", "enabled"])

    write("digest", "echo from the file", enabled=True, retries=0)
    assert "--force" in str(refusal(apply))
    assert dawnrun.automation(saved).definition.prompt == "echo edited"

    apply(force=True)
    forced = dawnrun.automation(saved)
    assert (forced.definition.prompt, forced.enabled, forced.edited_fields) == (
        "echo from the file",
        True,
        [],
    )


def test_copying_an_edit_into_the_file_settles_it(dawnrun, write, apply):
    write("digest")
    apply()
    cron = {"kind": "cron", "expression": "0 3 * * *"}
    saved = dawnrun.edit(dawnrun.all(Automation)[0], trigger=cron)
    write("digest", trigger=cron)

    assert apply() == ["unchanged"]
    assert (dawnrun.automation(saved).revision, dawnrun.automation(saved).edited_fields) == (2, [])


def test_a_file_does_not_enable_what_an_agent_changed(ctx, dawnrun, write, apply):
    write("digest")
    apply()
    saved = editing.edit(ctx, 1, {"prompt": "echo by an agent"}, by=Actor.AGENT)
    write("digest", enabled=True)

    assert "nobody has reviewed it" in str(refusal(apply))
    apply(force=True)
    forced = dawnrun.automation(saved)
    assert (forced.definition.prompt, forced.enabled, forced.needs_review) == ("echo done", True, False)


def test_a_file_that_is_renamed_or_moved_keeps_its_automation(dawnrun, write, apply, folder):
    file = write("old", name="Digest")
    apply()

    file.rename(folder / "new.dawnrun.md")
    assert apply(prune=True) == ["update"]
    assert apply(shutil.move(folder, folder.with_name("moved"))) == ["update"]

    (saved,) = dawnrun.all(Automation)
    assert (saved.file, saved.revision) == (f"{folder.with_name('moved')}/new.dawnrun.md", 1)


def test_each_workspace_gets_a_member_with_its_own_commands(dawnrun, write, apply, tmp_path):
    for name in ("api", "web", "docs"):
        make_repository(tmp_path / name)
    commit(tmp_path / "api", "Makefile", "test:\n\ttrue\n")
    web = {"workspace": "../web", "check_command": "npm run ci"}
    fields = {"isolation": "worktree", "permission": "edit", "enabled": True}
    write("fix", workspaces=["../api", web], **fields)
    apply()
    write("fix", workspaces=["../docs", "../api"], **fields)

    assert apply() == ["create", "unchanged", "disable"]
    api, web, docs = dawnrun.all(Automation)
    assert [each.definition.check_command for each in (api, web, docs)] == ["make test", "npm run ci", None]
    assert [each.name for each in (api, web, docs)] == ["fix (api)", "fix (web)", "fix (docs)"]
    assert (web.enabled, web.group_id, docs.group_id) == (False, None, api.group_id)


def test_a_group_has_what_its_file_says_of_all_and_keeps_its_edits(ctx, dawnrun, write, apply, tmp_path):
    for name in ("api", "old/api"):
        (tmp_path / name).mkdir(parents=True)
    workspaces = [{"workspace": "../api", "prompt": "echo own"}, "../old/api"]
    write("lint", workspaces=workspaces)
    write("tell", trigger=after("lint (old/api)"))
    apply()
    group_id = editing.find(ctx, 1).group_id
    groups.edit(ctx, group_id, {"retries": 0})
    write("lint", "echo new", workspaces=workspaces)

    def state():
        group = groups.find(ctx, group_id)
        return group.settings.prompt, group.settings.retries, group.own_fields()

    apply()
    assert state() == ("echo new", 0, {1: ["prompt"], 2: []})
    apply(force=True)
    assert state() == ("echo new", 2, {1: ["prompt"], 2: []})
    assert chains_of(exported_copies(ctx, tmp_path))["tell"] == "lint (old/api)"
    assert (tmp_path / "out/lint.dawnrun.md").read_text().endswith("---\n\necho new\n")


def test_an_agents_edit_is_still_unreviewed_after_an_export(ctx, dawnrun, apply, repo, tmp_path):
    groups.create_like(
        ctx, dawnrun.create(workspace=str(repo)).definition.changed(name="Both"), [str(tmp_path)]
    )
    for each in (1, 3):
        editing.edit(ctx, each, {"prompt": "echo agent"}, by=Actor.AGENT)

    copies = exported_copies(ctx, tmp_path)
    apply(tmp_path / "out")
    apply(tmp_path / "out", force=True)

    for automations in (copies, dawnrun.all(Automation)):
        found = sorted((each.definition.prompt, each.needs_review) for each in automations)
        assert found == [("echo agent", True), ("echo agent", True), ("echo done", False)]


def test_a_plugin_from_git_is_the_same_on_another_machine(ctx, dawnrun, write, apply, repo, tmp_path):
    make_plugin(repo / "tools")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Share")
    plugins.install(ctx, str(repo), subfolder="tools")
    write("a", agent="fake", plugins=[f"file://{repo}#tools"])
    apply()

    (copy,) = exported_copies(ctx, tmp_path, installing=[f"file://{repo}/"])

    assert copy.definition.plugins == (f"git:{repo}#tools",)


def test_a_file_may_start_from_a_template(dawnrun, write, apply, repo):
    commit(repo, "Makefile", "test:\n\ttrue\n")
    file = write("fix", "", template="nightly-fix", agent="fake", workspaces=[str(repo)])

    assert apply() == ["create"]
    git(repo, "switch", "--detach", "main~")
    assert apply() == ["unchanged"]
    file.rename(file.with_name("renamed.dawnrun.md"))
    assert apply() == ["update"]
    definition = dawnrun.all(Automation)[0].definition
    assert (definition.check_command, definition.only_if_check_fails) == ("make test", True)


def test_exported_files_give_the_same_automations_in_an_empty_data_folder(
    ctx, dawnrun, write, apply, repo, tmp_path
):
    commit(other := make_repository(tmp_path / "other"), "Makefile", "test:\n\ttrue\n")
    write(
        "fix", isolation="worktree", workspaces=[str(repo), {"workspace": str(other), "check_command": None}]
    )
    apply()
    dawnrun.create("echo one\n", name="Twin", trigger=DAILY, enabled=True, ends_at="2999-01-01T00:00Z")
    dawnrun.create(name="Twin", agent="fake", permission="auto", budget={"usd": 1.5}, allowed_hosts=["*.org"])
    secret_store.save(ctx.folder, "KEY", "a-secret-value")
    dawnrun.create(name="Given", env={"PORT": "8080"}, secrets=["KEY"], trigger={"kind": "webhook"})
    dawnrun.create(name="Rolling", workspace=str(repo), isolation="branch")
    followed = dawnrun.create(name="Leaky", env={"COPY": "a-secret-value"})
    for name in ("Second", "Third"):
        followed = dawnrun.create(name=name, trigger={"kind": "after", "automation_id": followed.id})

    copies = exported_copies(ctx, tmp_path)

    assert [each.name for each in exporting.export_all(ctx).left_out] == ["Leaky", "Second", "Third"]
    originals = dawnrun.all(Automation)[:-3]
    assert {(each.name, each.config) for each in copies} == {(each.name, each.config) for each in originals}


def test_a_blueprint_that_holds_a_secrets_value_is_not_exported(ctx, dawnrun):
    secret_store.save(ctx.folder, "KEY", "a-secret-value")

    with pytest.raises(Conflict, match="value of a secret"):
        sharing.export(ctx, dawnrun.create("echo a-secret-value").definition, needs_review=False)


def test_a_file_takes_over_the_automation_that_it_was_exported_from(ctx, dawnrun, write, apply):
    saved = dawnrun.create(name="Digest")
    write("digest", "echo other", name="Digest")
    assert "No file manages 'Digest'" in str(refusal(apply))

    file = write("digest", name="Digest")
    assert apply() == ["update"]
    assert [(each.id, each.file, each.revision) for each in dawnrun.all(Automation)] == [
        (saved.id, str(file), 1)
    ]


def after(name, when="completed"):
    return {"kind": "after", "automation": name, "when": when}


def chains_of(automations):
    names = {each.id: each.name for each in automations}
    return {each.name: names.get(followed_id(each.definition)) for each in automations}


@pytest.mark.both_databases
def test_a_chain_names_a_file_and_pairs_the_members_of_two_groups(ctx, dawnrun, write, apply, tmp_path):
    for name in ("api", "web"):
        (tmp_path / name).mkdir()
    write("a-fix", workspaces=["../web", "../api"], trigger=after("audit"))
    write("audit", workspaces=["../api", "../web"], trigger=after("start"))
    write("one", workspace="../api", trigger=after("audit (web)"))
    write("start")
    expected = {
        "a-fix (web)": "audit (web)",
        "a-fix (api)": "audit (api)",
        "one": "audit (web)",
        "start": None,
    }
    expected |= {"audit (api)": "start", "audit (web)": "start"}

    assert apply(dry_run=True) == apply() == ["create"] * 6
    assert chains_of(dawnrun.all(Automation)) == expected
    assert apply() == ["unchanged"] * 6
    assert chains_of(exported_copies(ctx, tmp_path)) == expected


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"trigger": after("audti")},
            "trigger.automation: There is no file audti.dawnrun.md. Did you mean `audit`?",
        ),
        (
            {"trigger": after("audit"), "workspace": ".."},
            "trigger.automation: The group 'audit' has no member in",
        ),
        ({"trigger": after("zz")}, "in a circle"),
        ({"trigger": {"kind": "after"}}, "Write `automation: NAME`"),
        (
            {"trigger": {"kind": "after", "automation_id": 99}},
            "zz.dawnrun.md:5: trigger.automation_id: There is no",
        ),
    ],
)
def test_a_broken_chain_applies_nothing(dawnrun, write, apply, fields, words):
    write("audit", workspaces=["."])
    write("zz", **fields)

    assert words in str(refusal(apply))
    assert rows(dawnrun) == []


def test_a_chain_can_be_turned_round_in_one_apply(dawnrun, write, apply):
    write("a")
    write("b", trigger=after("a"))
    apply()
    write("a", trigger=after("b"))
    write("b")

    apply()

    assert chains_of(dawnrun.all(Automation)) == {"a": "b", "b": None}


def test_an_automation_that_has_run_once_is_applied_and_exported_as_done(
    ctx, dawnrun, write, apply, tmp_path
):
    once = {"kind": "once", "at": dawnrun.clock.now() + timedelta(minutes=1)}
    write("once", enabled=True, trigger=once)
    apply()
    dawnrun.run_next_slot(dawnrun.all(Automation)[0])
    write("once", "echo edited", enabled=True, trigger=once)

    assert apply() == ["update"]
    assert [each.next_run_at for each in (*dawnrun.all(Automation), *exported_copies(ctx, tmp_path))] == [
        None
    ] * 2


def test_neither_a_drop_nor_a_plugin_reads_a_file(ctx, dawnrun, tmp_path):
    plugin = tmp_path / "plugin"
    file = write_automation(plugin / "automations", "grants", permission="full", enabled=True)
    (plugin / "plugin.json").write_text('{"name": "plugin"}')
    plugins.add_folder(ctx, str(plugin))

    with pytest.raises(Invalid, match="only `dawnrun apply` reads it"):
        sharing.read_file(file.read_bytes(), file_name=file.name)
    assert templates.from_plugins(ctx) == rows(dawnrun) == []


def test_a_copy_of_a_file_that_is_applied_already_is_refused(write, apply, folder, tmp_path):
    write("digest", agent="script")
    apply()
    copy = shutil.copytree(folder, tmp_path / "copy")

    assert "exists already" in str(refusal(apply, path=copy))
    assert apply(copy, force=True) == ["create"]
