import pytest

from app.automations import editing, plugin_copies, plugins, templates
from app.core.problems import Conflict, Invalid
from app.library.installs import address_of
from app.store.tables import Automation, PluginCopy
from tests.support.fake_agent import script
from tests.support.plugins import (
    SERVER_NAME,
    TEMPLATE_NAME,
    TOOL_ANSWER,
    TOOL_NAME,
    add_template,
    make_plugin,
)
from tests.support.repositories import git, make_repository


@pytest.fixture
def plugin(ctx, tmp_path):
    folder = make_plugin(tmp_path / "plugin")
    plugins.add_folder(ctx, str(folder))
    return folder


def offered(ctx):
    return [template.blueprint.name for template in templates.from_plugins(ctx)]


def commit_all(repository):
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Share")


def test_edits_show_at_once_and_a_broken_file_hides_no_other(ctx, plugin):
    add_template(plugin / "automations", "added", "Added later")
    (plugin / "automations/broken.automation.md").write_text("no frontmatter")

    assert offered(ctx) == ["Added later", TEMPLATE_NAME]
    assert [problem.path for problem in plugins.known(ctx)[0].contents.problems] == [
        "automations/broken.automation.md"
    ]


def test_a_plugin_from_git_is_installed_updated_and_removed(dawnrun, ctx, tmp_path):
    shared = make_repository(tmp_path / "shared")
    make_plugin(shared / "tools")
    commit_all(shared)
    plugins.install(ctx, str(shared), subfolder="tools")
    location = plugins.known(ctx)[0].source.location
    assert (offered(ctx), dawnrun.all(Automation)) == ([TEMPLATE_NAME], [])

    add_template(shared / "tools/automations", "added", "Added later")
    commit_all(shared)
    plugins.update(ctx, location)
    assert len(offered(ctx)) == 2

    plugins.remove(ctx, location)
    with pytest.raises(Invalid):
        plugins.install(ctx, str(tmp_path / "no-such-repository"))
    assert (offered(ctx), list(ctx.folder.plugins.iterdir())) == ([], [])


def test_a_plugin_that_is_installed_again_still_refreshes_its_copies(dawnrun, ctx, repo):
    commit_all(make_plugin(repo))
    source = plugins.install(ctx, str(repo)).source
    automation = dawnrun.create(agent="fake", plugins=[source.folder])
    plugins.remove(ctx, source.location)
    (repo / "server.py").write_text("changed")
    commit_all(repo)

    plugins.install(ctx, f"file://{repo}")

    assert [copy.outdated for copy in plugin_copies.states(ctx, automation.id)] == [True]
    plugin_copies.refresh(ctx, automation.id)
    assert [copy.outdated for copy in plugin_copies.states(ctx, automation.id)] == [False]


@pytest.mark.parametrize(
    "url",
    [
        "https://me:token@Example.com/team/tools.git",
        "git@example.com:team/tools",
        "ssh://example.com/team/tools/",
    ],
)
def test_a_repository_has_one_address_with_no_credentials(url):
    assert address_of(url, "") == "git:example.com/team/tools"
    assert address_of(url, "/a/b/") == "git:example.com/team/tools#a/b"


def test_a_plugin_from_the_settings_can_be_disabled_but_not_removed(ctx, tmp_path):
    ctx.settings.plugin_locations = [folder := make_plugin(tmp_path / "listed")]
    assert offered(ctx) == [TEMPLATE_NAME]

    plugins.set_enabled(ctx, str(folder), on=False)

    assert offered(ctx) == []
    with pytest.raises(Conflict, match="plugin_locations"):
        plugins.remove(ctx, str(folder))


@pytest.mark.both_databases
def test_a_run_uses_its_copy_until_the_user_refreshes_it(dawnrun, ctx, plugin):
    steps = script({"mcp": SERVER_NAME, "tool": TOOL_NAME, "arguments": {}}, {"say": "OK"})
    automation = dawnrun.create(
        steps, agent="fake", plugins=[str(plugin)], allowed_tools=[f"{SERVER_NAME}/*"]
    )

    def tool_output():
        return dawnrun.blocks(dawnrun.run_now(automation), "tool")[0].data["output"]

    config = plugin / "mcp.json"
    config.write_text(config.read_text().replace(TOOL_ANSWER, "It is dark."))
    assert TOOL_ANSWER in tool_output()
    assert [copy.outdated for copy in plugin_copies.states(ctx, automation.id)] == [True]

    plugin_copies.refresh(ctx, automation.id)
    plugins.remove(ctx, str(plugin))

    assert "It is dark." in tool_output()
    assert [copy.outdated for copy in plugin_copies.states(ctx, automation.id)] == [False]
    dawnrun.edit(automation, plugins=[])
    assert dawnrun.all(PluginCopy) == []


def test_a_server_that_the_policy_denies_is_noted_and_left_out(dawnrun, ctx, plugin):
    (ctx.settings.home / "policy.toml").write_text(f'[mcp_servers]\ndeny = ["{SERVER_NAME}"]')

    run = dawnrun.run_now(dawnrun.create(script({"tell": "session"}), agent="fake", plugins=[str(plugin)]))

    assert f"{SERVER_NAME} is left out" in dawnrun.text(run, "notice")
    assert SERVER_NAME not in run.output


def test_duplicates_are_numbered_and_disabled(dawnrun, ctx):
    original = dawnrun.create(name="Digest", enabled=True)

    copies = [editing.create(ctx, editing.duplicate_draft(ctx, original.id)) for _ in range(2)]

    assert [(copy.name, copy.enabled) for copy in copies] == [
        ("Digest Copy", False),
        ("Digest Copy 2", False),
    ]


def test_one_copy_is_refreshed_alone_and_a_disabled_plugin_blocks_none(dawnrun, ctx, tmp_path):
    folders = [make_plugin(tmp_path / name, name=name) for name in ("a", "b", "c")]
    first, second, third = (plugins.add_folder(ctx, str(each)).source.location for each in folders)
    automation = dawnrun.create(agent="fake", plugins=[first, second, third])
    for folder in folders:
        (folder / "server.py").write_text("changed")
    plugins.set_enabled(ctx, third, on=False)

    def outdated():
        return [copy.name for copy in plugin_copies.states(ctx, automation.id) if copy.outdated]

    plugin_copies.refresh(ctx, automation.id, first)
    assert outdated() == ["b"]
    plugin_copies.refresh(ctx, automation.id)
    plugins.set_enabled(ctx, third, on=True)
    assert outdated() == ["c"]


@pytest.mark.parametrize(("typed", "cause"), [("plugin", "not a full path"), ("/" + "n" * 300, "no folder")])
def test_a_folder_that_cannot_be_is_refused_with_the_cause(ctx, typed, cause):
    with pytest.raises(Invalid, match=cause):
        plugins.add_folder(ctx, typed)
