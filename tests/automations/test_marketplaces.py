"""What the Plugins view says of a folder, and adding the plugins that a marketplace lists."""

import json
import re

import pytest

from app.automations import plugins
from app.core.problems import Conflict
from app.library import manifest
from tests.support.plugins import add_template, make_plugin, write
from tests.support.repositories import commit, git, make_repository


def make_marketplace(folder, *entries, place=".claude-plugin", **keys):
    make_plugin(folder / "plugins/cup", name="cup")
    listed = entries or [{"name": "cup", "source": "./plugins/cup"}]
    write(folder / place / "marketplace.json", json.dumps({"name": "shelf", "plugins": listed} | keys))
    return folder


def test_what_is_found_and_not_used_is_named(ctx, tmp_path):
    folder = make_plugin(tmp_path / "plugin")
    (folder / "mcp.json").rename(folder / ".mcp.json")
    write(folder / "agents/pourer.md", "Pour.")
    add_template(folder / "automations/old", "nested", "Nested")
    (tmp_path / "empty").mkdir()

    assert plugins.add_folder(ctx, str(folder)).summary() == (
        "It has 1 template, 1 skill. Not used: agents, .mcp.json, automations/old/nested.automation.md."
    )
    assert "no template, skill or MCP server" in plugins.add_folder(ctx, str(tmp_path / "empty")).summary()


def test_a_marketplace_offers_what_can_be_added_and_names_the_rest(ctx, tmp_path):
    (tmp_path / "outside").mkdir()
    sources = {
        "cup": "cup",
        "pot": {"source": "github", "repo": "acme/pot", "ref": "v1"},
        "lid": {"source": "git-subdir", "url": "https://git.test/all.git", "path": "lid"},
        "itself": "../",
        "outside": "../../outside",
        "local": {"source": "url", "url": str(tmp_path)},
        "packaged": {"source": "npm", "package": "tea"},
    }
    entries = [{"name": name, "source": source} for name, source in sources.items()]
    folder = make_marketplace(
        tmp_path / "shelf", *entries, 7, place=".github/plugin", metadata={"pluginRoot": "./plugins"}
    )

    market = plugins.add_folder(ctx, str(folder)).marketplace

    assert [(each.url, each.subfolder, each.version) for each in market.offers] == [
        (None, "plugins/cup", ""),
        ("https://github.com/acme/pot.git", "", "v1"),
        ("https://git.test/all.git", "lid", ""),
    ]
    for problem, named in zip(market.problems, ("outside", "local", "packaged", "no name"), strict=True):
        assert named in problem.message


def test_a_plugin_from_a_marketplace_in_git_is_installed_once_and_outlives_it(ctx, tmp_path):
    shelf = make_marketplace(make_repository(tmp_path / "shelf"))
    git(shelf, "add", ".")
    git(shelf, "commit", "-m", "Share")
    market = plugins.install(ctx, str(shelf))

    cup = plugins.add_offered(ctx, market.source.location, "cup")

    assert cup.source.location == market.location_of(market.marketplace.offers[0])
    for url, subfolder in ((f"{shelf}/", None), (f"file://{shelf}", "./plugins/cup/")):
        with pytest.raises(Conflict, match="already installed"):
            plugins.install(ctx, url, subfolder=subfolder)
    plugins.remove(ctx, market.source.location)
    plugins.update(ctx, cup.source.location)
    assert [each.summary() for each in plugins.known(ctx)] == ["It has 1 template, 1 skill, 1 MCP server."]


@pytest.mark.parametrize("key", ["ref", "sha"])
def test_the_version_that_a_marketplace_names_is_installed_and_kept(ctx, tmp_path, monkeypatch, key):
    monkeypatch.setattr(manifest, "_REMOTE", re.compile("file://.*"))
    pot = make_repository(tmp_path / "pot")
    listed = commit(pot, "plugin.json", '{"description": "Listed"}')
    git(pot, "tag", "--annotate", "--message=One", "v1")
    commit(pot, "plugin.json", '{"description": "Later"}')
    source = {"source": "url", "url": pot.as_uri(), key: listed if key == "sha" else "v1"}
    market = plugins.add_folder(
        ctx, str(make_marketplace(tmp_path / "shelf", {"name": "pot", "source": source}))
    )

    added = plugins.add_offered(ctx, market.source.location, "pot")
    plugins.update(ctx, added.source.location)

    assert (
        added.contents.description
        == plugins.find(ctx, added.source.location).contents.description
        == "Listed"
    )


def test_the_api_adds_a_marketplace_and_manages_its_plugin(api, tmp_path):
    market = api.post("/plugins/add", json={"location": str(make_marketplace(tmp_path / "shelf"))}).json()
    assert market["offers"] == ["cup"]

    cup = api.post("/plugins/add-offered", json={"location": market["location"], "name": "cup"}).json()
    api.post("/plugins/switch", json={"location": cup["location"], "enabled": False})
    api.post("/plugins/remove", json={"location": market["location"]})

    assert [(each["name"], each["enabled"]) for each in api.read("/plugins")["items"]] == [("cup", False)]
