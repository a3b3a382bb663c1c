from playwright.sync_api import expect

from tests.support.browser import card
from tests.support.findings import found, reporting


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


def offered(page, words):
    page.keyboard.press("Control+k")
    with page.expect_response(f"**/palette?q={words.replace(' ', '+')}"):
        page.get_by_role("combobox", name="Command").fill(words)
    return page.locator("#commands")


def test_the_palette_offers_only_the_buttons_that_can_be_seen(page, api):
    api.put("/settings/model", json={"model": "openai:m", "model_key": "saved-key"}).raise_for_status()
    api.put("/secrets/TOKEN", json={"value": "long enough"}).raise_for_status()
    page.goto("/settings")

    expect(offered(page, "remove").get_by_role("option")).to_have_text(["This View: Remove TOKEN"])


def test_the_palette_takes_the_automation_that_was_named_and_never_guesses(page, api):
    api.create(name="Deploy prod", enabled=True)
    deploy = api.create(name="Deploy")
    api.create(name="Twin"), api.create(name="Twin")

    for words, count in (("disable deploy", 1), ("run now twin", 2)):
        options = offered(page, words)
        expect(options.get_by_role("option").filter(has_text=words.split()[-1])).to_have_count(count)
        expect(options.get_by_role("option", selected=True)).to_have_count(0)
        page.keyboard.press("Escape")
    command(page, "Run Now: Deploy")

    page.wait_for_url("/runs/1")
    assert api.read("/runs/1")["automation_id"] == deploy["id"]


def test_a_key_acts_only_on_the_finding_that_the_user_came_to(page, api):
    api.run_now(api.create(reporting(found("a", "high"), found("b", "high")), name="First"))
    api.run_now(api.create(reporting(found("c")), name="Second"))
    page.goto("/inbox")
    page.get_by_role("link", name="Trouble with a").focus()

    page.keyboard.press("s")
    page.keyboard.press("Enter")
    expect(page.locator("#findings [data-row]")).to_have_count(2)
    expect(page.get_by_role("link", name="Trouble with b")).to_be_focused()
    page.keyboard.press("d")
    expect(page.get_by_role("dialog", name="Dismiss")).to_contain_text("Trouble with b")
    page.keyboard.type("Only true of b")
    page.keyboard.press("Escape")

    # A row that goes by itself hands its keys to no other.
    api.post("/inbox/resolve", json={"items": ["finding:2"]}).raise_for_status()
    expect(page.locator("#findings [data-row]")).to_have_count(1)
    for key in "rjd":
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="Dismiss")).to_contain_text("Trouble with c")
    expect(page.get_by_label("Reason")).to_have_value("")
    assert api.read("/findings/3")["state"] == "open"


def test_a_key_acts_on_the_selection_or_on_nothing_and_is_not_repeated_when_held(page, api, repo):
    api.run_now(api.create(reporting(found("a"), found("b"), found("c")), workspace=str(repo)))
    page.goto("/inbox")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    page.get_by_label("Select Trouble with a").check()

    for key in ("Enter", "j", "f", "Escape"):
        page.keyboard.press(key)
    expect(page.locator("#chosen")).to_be_hidden()
    for _ in range(3):
        page.keyboard.down("r")

    expect(page.locator("#findings .title")).to_have_text(["Trouble with a", "Trouble with c"])
    assert [url.rpartition("/")[2] for url in sent if not url.endswith("/seen")] == ["resolve"]
