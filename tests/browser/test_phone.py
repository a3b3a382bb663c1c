"""Following an alert's link on a phone, and the sidebar that makes room."""

import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, card, dashboard
from tests.support.fake_agent import script
from tests.support.servers import TOKEN


def test_a_link_leads_through_signing_in_to_an_approval_that_can_be_answered(browser, api):
    steps = script({"run": "touch built"}, {"say": "Built."})
    run = api.start(api.create(steps, name="Build", agent="fake", permission="ask"))

    with dashboard(browser, api, viewport=PHONE) as page:
        page.expected_refusals = [401]
        page.context.clear_cookies()
        page.goto(api.ctx.link(f"/runs/{run['id']}"))
        for token in ("wrong", TOKEN):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign In").click()

        expect(page.get_by_role("button", name="Deny")).to_be_in_viewport(ratio=1)
        page.get_by_role("button", name="Allow once").click()
        expect(page.locator("#outcome")).to_have_text("Completed")

        expect(card(page, "Build")).to_be_hidden()
        page.get_by_role("button", name="Toggle Sidebar").click()
        expect(card(page, "Build")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("late", ["htmx.min.js", "actions.js"])
def test_on_a_slow_line_no_button_is_shown_before_its_scripts_have_run(page, late):
    def slowly(route):
        time.sleep(0.3)
        route.continue_()

    page.route(f"**/{late}", slowly)
    page.goto("/inbox")

    times = page.wait_for_function(
        """late => {
          const [painted] = performance.getEntriesByName("first-contentful-paint");
          const script = performance.getEntriesByType("resource").find(each => each.name.endsWith(late));
          return painted && {painted: painted.startTime, loaded: script.responseEnd};
        }""",
        arg=late,
    ).json_value()
    assert times["painted"] > times["loaded"]


def test_on_a_wide_screen_the_sidebar_stays_closed_from_view_to_view(page):
    page.get_by_role("button", name="Toggle Sidebar").click()
    page.goto("/timeline")
    expect(page.locator("#sidebar")).to_be_hidden()

    page.keyboard.press("Control+b")

    expect(page.locator("#sidebar")).to_be_visible()
