from playwright.sync_api import expect

from tests.hosts.workers import stop
from tests.support.browser import chromium, dashboard, fill_dialog


def test_the_dialog_offers_a_host_with_its_agents_and_the_view_follows_it(api, workers):
    worker = workers.start()
    with chromium() as browser, dashboard(browser, api) as page:
        page.goto("/automations/new")
        page.get_by_role("combobox", name="Host").select_option("box")
        expect(page.locator("#agent option[value=remote]")).to_be_attached()
        fill_dialog(page, prompt="Hello", target="chat", agent="remote")
        page.get_by_role("button", name="Create", exact=True).click()
        expect(page.locator("#dialog")).to_be_hidden()
        assert api.read("/automations")["items"][0]["host"] == "box"

        page.get_by_role("link", name="Hosts").click()
        box = page.get_by_role("region", name="box")
        expect(box.get_by_role("heading")).to_contain_text("Online")
        stop(worker)
        expect(box.get_by_role("heading")).to_contain_text("Offline")
        box.get_by_role("button", name="Remove").click()
        page.get_by_role("alertdialog").get_by_role("button", name="Remove").click()
        expect(box).to_be_hidden()
