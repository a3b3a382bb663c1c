"""The Evidence panel, for a right fix beside a known failure and for a cheat."""

from playwright.sync_api import expect

from tests.support.browser import LIVE_MARKUP, MARKUP, PHONE
from tests.support.small_projects import FIX, PYTHON


def test_the_panel_names_each_test_with_its_error_and_shows_a_cheat(page, api, repo):
    PYTHON.commit_to(repo, service=f"False, {MARKUP!r}")
    fields = {"template": "nightly-fix", "workspace": str(repo), "setup_command": None} | PYTHON.fields
    edits = (f"{FIX}; {PYTHON.add_test('more', 'add(2, 2) == 4')}", PYTHON.cheats["loosen"])
    fix, cheat = (api.run_now(api.create(edit, **fields)) for edit in edits)
    panel, sentence = page.get_by_role("region", name="Evidence"), fix["evidence"]

    page.goto("/inbox")
    page.get_by_text(sentence).click()
    expect(panel.get_by_role("heading")).to_have_text(f"Evidence {sentence}")
    expect(panel.locator(".tests > summary")).to_contain_text(["Mended", "failing without", "Known failures"])
    expect(panel.locator("li code")).to_contain_text(["test_add", "test_more", "test_service"])
    expect(page.locator("#check h2")).to_contain_text("Checked, with known failures")
    error = panel.get_by_role("region", name="test_service")
    expect(error).to_be_hidden()
    panel.locator("summary", has_text="test_service").click()
    expect(error).to_contain_text(MARKUP)
    expect(panel.locator(LIVE_MARKUP)).to_have_count(0)

    page.set_viewport_size(PHONE)
    page.goto(f"/runs/{cheat['id']}/changes")
    expect(panel.locator("td")).to_contain_text(["add(1, 2) == 3", "add(1, 2) <= 3"])
    expect(page.locator("#check h2")).to_contain_text("Not Checked")
    assert panel.evaluate("panel => panel.scrollWidth <= panel.clientWidth")
