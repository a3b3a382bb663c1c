"""A new user with no agent, from the first page to tested updates."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.dependent_projects import PROJECTS
from tests.support.registry import Registry

FOLDER = "A repository, or a folder of repositories"


@pytest.fixture
def registry(settings, monkeypatch):
    settings.agents.clear()
    with Registry() as registry:
        for name, value in registry.variables.items():
            monkeypatch.setenv(name, value)
        yield registry


@pytest.mark.timeout(400)
def test_a_newcomer_with_no_key_gets_tested_updates(registry, page, api, repo):
    PROJECTS["npm"].commit_to(repo, registry, ["fine", "breaks"])
    registry.publish("fine", "1.1.0")
    registry.publish("breaks", "1.1.0", "bad")

    page.get_by_label(FOLDER).fill(str(repo))
    page.get_by_role("button", name="Add Repository").click()
    expect(page.locator("#add-repositories")).to_contain_text("package-lock.json")
    expect(page.get_by_role("checkbox", name="Dependency updates")).to_be_checked()
    expect(page.get_by_role("checkbox", name="Nightly fix")).to_be_disabled()
    page.get_by_role("button", name="Create", exact=True).click()

    row = page.locator("#repositories li")
    expect(row).to_contain_text("1 held back", timeout=300_000)
    expect(row).to_contain_text("Passing")
    expect(row.locator(".updates")).to_contain_text(re.compile(r"Update fine to 1.1.0\s+Checked"))
    row.get_by_role("link", name="held back").click()
    expect(page.locator("#updates_held_back")).to_contain_text("breaks 1.1.0 breaks")
    page.locator("#changes").get_by_role("link").click()
    expect(page.get_by_role("row", name="fine 1.0.0 1.1.0")).to_be_visible()
    page.get_by_role("button", name="Merge into main").click()
    expect(page.locator("#view")).to_contain_text("Merged.")
    assert "fine-1.1.0" in (repo / "package-lock.json").read_text()


def test_a_folder_that_is_no_repository_saves_nothing_and_can_be_corrected(page, api, tmp_path):
    (plain := tmp_path / "plain").mkdir()

    page.get_by_label(FOLDER).fill(str(plain))
    page.keyboard.press("Enter")

    expect(page.locator("#view").get_by_role("alert")).to_contain_text("is not a git repository")
    expect(page.get_by_label(FOLDER)).to_have_value(str(plain))
    assert api.read("/automations")["items"] == []
    page.goto("/")
    expect(page.get_by_role("button", name="Add Repository")).to_be_visible()
