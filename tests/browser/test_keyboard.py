from playwright.sync_api import expect

from tests.support.browser import card


def command(page, words, key="Control+k"):
    page.wait_for_load_state()
    page.keyboard.press(key)
    page.keyboard.type(words)
    page.keyboard.press("Enter")


def tab_to(page, locator):
    for _ in range(80):
        page.keyboard.press("Tab")
        if locator.evaluate("element => element === document.activeElement"):
            assert locator.evaluate("element => getComputedStyle(element).outlineStyle") != "none"
            return
    raise AssertionError(f"Tab never reaches {locator}")


def test_an_automation_is_created_run_and_deleted_without_a_mouse(page, api, repo):
    command(page, "new automation", "F1")
    expect(page.locator("[name=prompt]")).to_be_focused()
    page.keyboard.type("Say hello")
    tab_to(page, page.locator("[name=workspace]"))
    page.keyboard.type(str(repo))
    page.keyboard.press("Enter")
    expect(card(page, "Say hello")).to_be_visible()

    command(page, "run now hello")
    expect(page.locator("#outcome")).to_have_text("Completed")
    command(page, "this view changes")
    expect(page.get_by_role("heading", name="No changes")).to_be_visible()

    more = card(page, "Say hello").get_by_role("button", name="More Actions")
    tab_to(page, more)
    page.keyboard.press("Enter")
    expect(page.get_by_role("menuitem", name="Disable")).to_be_focused()
    page.keyboard.press("Enter")
    expect(card(page, "Say hello")).to_contain_text("Disabled")
    expect(more).to_be_focused()

    # A live update that is already on its way may find the run gone.
    page.expected_refusals = [404]
    command(page, "delete hello")
    tab_to(page, page.get_by_role("button", name="Delete"))
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(0)


def test_the_palette_reaches_an_automation_that_is_not_in_the_sidebar(page, api):
    for number in range(52):
        api.create(name=f"Job {number:02}")
    page.reload()
    expect(page.locator(".card")).to_have_count(50)

    command(page, "edit job 51")
    expect(page.locator("#dialog [name=name]")).to_have_value("Job 51")
    expect(page.locator("[name=prompt]")).to_be_focused()
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".card")).to_have_count(52)


def test_a_palette_with_no_match_says_so(page):
    command(page, "no such command")

    expect(page.locator("#palette").get_by_role("status")).to_have_text("No matching commands")
