"""Settings asks before it moves a key, overwrites no other edit, and removes only what was meant."""

from playwright.sync_api import expect

from app.automations import preferences
from tests.support.receiver import Receiver


def test_a_new_model_address_asks_about_the_saved_key(page, api):
    page.expected_refusals = [422]
    preferences.set_model(api.ctx, model="m1", url="http://one.test/v1", key="saved-key")
    page.goto("/settings")

    for address, choice, is_kept in (("two", "Send the Key There", True), ("three", "Remove the Key", False)):
        expect(page.locator("#key-question")).to_be_hidden()
        page.get_by_label("Server address").fill(f"http://{address}.test/v1")
        page.get_by_role("button", name="Save Model").click()
        expect(page.locator("#model .form-error")).to_contain_text("saved key was for the old address")
        assert address not in api.ctx.folder.config.read_text()

        page.get_by_role("button", name=choice).click()

        # The attribute is the server's, so it shows that the view has been drawn again.
        expect(page.get_by_label("Server address")).to_have_attribute("value", f"http://{address}.test/v1")
        expect(page.locator("#model .form-error")).to_be_hidden()
        config = api.ctx.folder.config.read_text()
        assert (address in config, "saved-key" in config) == (True, is_kept)


def test_a_double_click_removes_one_alert_address_and_undo_brings_it_back(page, api):
    def saved():
        return preferences.read(api.ctx).alert_addresses

    with Receiver() as first, Receiver() as second:
        for receiver in (first, second):
            api.post("/alert-addresses", json={"url": receiver.url}).raise_for_status()
        page.goto("/settings")
        remove = page.locator(".address button").first
        remove.scroll_into_view_if_needed()
        box = remove.bounding_box()

        remove.dblclick()
        expect(page.get_by_role("button", name="Undo")).to_have_count(1)
        # A slow double-click ends after the list was drawn again.
        page.mouse.click(box["x"] + 5, box["y"] + 5)
        page.reload()
        assert saved() == (second.url,)

        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_role("button", name="Undo")).to_have_count(0)
        assert saved() == (first.url, second.url)


def test_a_key_that_was_just_typed_and_saved_does_not_follow_the_address(page, api):
    page.expected_refusals = [422]
    page.goto("/settings")
    for label, typed in (("Model", "m1"), ("Server address", "http://one.test/v1"), ("Key", "saved-key")):
        page.get_by_label(label, exact=True).fill(typed)
    page.get_by_role("button", name="Save Model").click()
    expect(page.locator("#toasts")).to_contain_text("Saved.")

    page.get_by_label("Server address").fill("http://two.test/v1")
    page.get_by_role("button", name="Save Model").click()

    expect(page.locator("#key-question")).to_be_visible()
    expect(page.get_by_label("Key", exact=True)).to_have_value("")
    assert "two.test" not in api.ctx.folder.config.read_text()


def test_a_stale_tab_keeps_the_other_edits_and_asks_about_a_clash(page, api):
    page.add_init_script("self.SharedWorker = class { port = { postMessage() {} } }")
    page.goto("/settings")
    page.get_by_label("Tokens a day").fill("500")
    page.get_by_label("Days to keep runs").fill("30")
    api.patch("/settings", json={"budget": {"runs": 3}, "retention_days": 9, "alert_on": ["pause"]})

    with page.expect_response("**/api/v1/settings"):
        page.get_by_role("checkbox", name="Finding").check()
    with page.expect_response("**/api/v1/settings"):
        page.get_by_role("button", name="Save Budget").click()
    # The second Save is made before the clash can be read.
    page.locator("#retention form").evaluate("form => [form.requestSubmit(), form.requestSubmit()]")

    expect(page.locator("#retention .changed-elsewhere pre")).to_have_text("9")
    expect(page.locator("#retention .htmx-request")).to_have_count(0)
    expect(page.get_by_label("Days to keep runs")).to_have_value("30")
    saved = api.read("/settings")
    assert (saved["alert_on"], saved["retention_days"]) == (["pause", "finding"], 9)
    assert saved["budget"] == {"runs": 3, "tokens": 500, "usd": None}
    with page.expect_response("**/api/v1/settings"):
        page.get_by_role("button", name="Save Retention").click()
    assert api.read("/settings")["retention_days"] == 30
