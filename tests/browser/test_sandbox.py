"""Choosing the strict sandbox, and allowing what it blocked."""

from playwright.sync_api import expect

from tests.support.browser import card, create_and_arrive, fill_dialog
from tests.support.site import Site, fetch

LEVEL = '#dialog [name="permission"]'


def test_a_worktree_proposes_auto_and_each_blocked_host_can_be_allowed(page, api, repo):
    with Site() as first, Site() as second:
        page.goto("/automations/new")
        fill_dialog(page, name="Look", prompt=fetch(first.url, second.url), workspace=repo, agent="script")
        fill_dialog(page, isolation="worktree")
        expect(page.locator(LEVEL)).to_have_value("auto")
        create_and_arrive(page)
        card(page, "Look").get_by_role("button", name="Run now").click()

        expect(page.locator("#refusal .callout")).to_have_count(2)
        page.locator("#refusal .callout", has_text=first.host).get_by_role("button").click()

        expect(page.locator("#refusal .callout", has_text=first.host)).to_contain_text("Allowed now")
    assert api.read("/automations/1")["allowed_hosts"] == [first.host]


def test_an_older_automation_is_offered_the_stricter_setting(page, api, repo):
    api.create(workspace=str(repo), permission="full")
    page.goto("/automations/1")

    page.get_by_role("link", name="Review the Stricter Setting").click()
    expect(page.locator(LEVEL)).to_have_value("auto")
    assert api.read("/automations/1")["permission"] == "full"
    page.get_by_role("button", name="Save", exact=True).click()

    expect(page.locator("#dialog")).to_be_hidden()
    saved = api.read("/automations/1")
    assert (saved["permission"], saved["sandbox"], saved["isolation"]) == ("auto", "strict", "worktree")
    page.goto("/automations/1")
    expect(page.locator("#stricter")).to_have_count(0)
