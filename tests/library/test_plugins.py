import os

import pytest

from app.library import files
from app.library.plugins import Plugin
from tests.support.plugins import MANIFESTS, SKILL_NAME, TEMPLATE_NAME, add_template, make_plugin, write


def names(plugin):
    return [template.name for template in plugin.templates]


def problems(plugin):
    return {broken.path: broken.message for broken in plugin.problems}


def extension(automations):
    return {"extensions": {"com.github.copilot": {"automations": automations}}}


@pytest.mark.parametrize(
    ("layout", "hooks"),
    [*zip(MANIFESTS, ["com.github.copilot/hooks/", "hooks/", "hooks/", ""], strict=True)],
)
def test_each_layout_gives_its_templates_skills_and_servers(tmp_path, layout, hooks):
    write(make_plugin(tmp_path, layout=layout) / f"{hooks}hooks.json", "{}")

    plugin = Plugin(tmp_path)

    assert (plugin.name, plugin.layout, plugin.problems) == ("team-tools", layout, ())
    assert (names(plugin), plugin.mcp_server_names) == ([TEMPLATE_NAME], ("almanac",))
    assert [(s.name, s.description) for s in plugin.skills] == [
        (SKILL_NAME, "Use when: writing release notes")
    ]
    assert plugin.left_out == ("hooks",)


def test_a_manifest_may_hold_comments_and_its_servers(tmp_path):
    write(
        tmp_path / "plugin.json",
        '\ufeff// ours\n{"name": "a//b,}", /* x\n */ "mcpServers": {"web": {"url": "http://127.0.0.1/"},},}',
    )

    plugin = Plugin(tmp_path)

    assert (plugin.name, plugin.mcp_server_names, plugin.problems) == ("a//b,}", ("web",), ())


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("./extra/", ["Extra", TEMPLATE_NAME]),
        (["./extra/extra.automation.md"], ["Extra", TEMPLATE_NAME]),
        ({"paths": ["./extra/"], "exclusive": True}, ["Extra"]),
        ({"exclusive": True}, [TEMPLATE_NAME]),
    ],
)
def test_the_manifest_can_add_or_replace_template_folders(tmp_path, setting, expected):
    make_plugin(tmp_path, manifest=extension(setting))
    add_template(tmp_path / "com.github.copilot" / "extra", "extra", "Extra")

    assert names(Plugin(tmp_path)) == expected


def test_clashes_go_to_the_earlier_folder_and_then_the_first_file_name(tmp_path):
    make_plugin(tmp_path, layout="Claude", manifest={"automations": "more"})
    add_template(tmp_path / "more", "other", "Same file name", file_name="morning-report.automation.md")
    add_template(tmp_path / "more", "twin", "First", file_name="a.AUTOMATION.MD")
    add_template(tmp_path / "automations", "twin", "Second")
    add_template(tmp_path / "automations" / "nested", "nested", "Nested")

    plugin = Plugin(tmp_path)

    assert names(plugin) == ["First", TEMPLATE_NAME]
    assert list(problems(plugin)) == ["automations/twin.automation.md"]


def test_no_path_or_symlink_leaves_the_plugin(tmp_path):
    outside = make_plugin(tmp_path / "outside")
    folder = tmp_path / "plugin"
    make_plugin(folder, manifest=extension(["../beside", "../../outside/automations", str(outside), "link"]))
    add_template(folder / "beside", "beside", "Beside")
    secret = add_template(outside / "automations", "secret", "Secret")
    (folder / "automations" / secret.name).symlink_to(secret)
    (folder / "com.github.copilot").mkdir()
    (folder / "com.github.copilot" / "link").symlink_to(secret.parent)
    (folder / "skills" / "borrowed").symlink_to(outside / "skills" / SKILL_NAME)
    (folder / "mcp.json").unlink()
    (folder / "mcp.json").symlink_to(outside / "mcp.json")

    plugin = Plugin(folder)

    assert (names(plugin), plugin.mcp_server_names) == ([TEMPLATE_NAME], ())
    assert ["leads outside" in broken.message for broken in plugin.problems] == [True] * 7


def test_broken_files_are_listed_and_the_rest_is_still_read(tmp_path):
    make_plugin(tmp_path, layout="Copilot", servers={"a": {"args": 1}, "b": {}, "c": []})
    write(tmp_path / "plugin.json", "[" * 100_000)
    write(tmp_path / "automations" / "bad.automation.md", "No frontmatter")
    write(tmp_path / "skills" / "bad" / "SKILL.md", "---\nname: x")
    os.mkfifo(tmp_path / "automations" / "pipe.automation.md")
    (tmp_path / "automations" / "loop.automation.md").symlink_to("loop.automation.md")

    plugin = Plugin(tmp_path)

    assert (names(plugin), plugin.mcp_server_names, len(plugin.skills)) == ([TEMPLATE_NAME], ("almanac",), 1)
    assert (plugin.name, len(plugin.problems)) == (tmp_path.name, 8)
    assert problems(plugin)["automations/bad.automation.md"].startswith("The frontmatter is missing")


@pytest.mark.parametrize("name", ["gone", "long" * 100])
def test_a_missing_folder_is_listed_as_a_problem_and_does_not_raise(tmp_path, name):
    plugin = Plugin(tmp_path / name)

    assert (plugin.name, plugin.problems[0].path) == (name, ".")


def test_an_edit_shows_at_once_and_an_untouched_file_is_not_read_again(tmp_path, monkeypatch):
    Plugin(make_plugin(tmp_path))
    add_template(tmp_path / "automations", "morning-report", "Evening report")
    assert names(Plugin(tmp_path)) == ["Evening report"]

    monkeypatch.setattr(files, "_STABLE_AFTER_NS", 0)
    assert Plugin(tmp_path).templates[0] is Plugin(tmp_path).templates[0]
    add_template(tmp_path / "automations", "morning-report", "Night report")
    assert names(Plugin(tmp_path)) == ["Night report"]
