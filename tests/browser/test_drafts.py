"""Nothing that is typed is lost, and no other edit is overwritten unseen."""

from playwright.sync_api import expect

from tests.support.browser import MARKUP, card, fill_dialog
from tests.support.fake_agent import script

PROMPT = "#dialog [name=prompt]"


def save(page, button="Save"):
    page.get_by_role("button", name=button, exact=True).click()


def change_of(page, label):
    return page.locator(".changed-elsewhere li", has=page.get_by_text(label, exact=True))


def test_an_edit_from_elsewhere_is_shown_and_merged_also_after_back_and_forward(page, api):
    page.expected_refusals = [409]
    api.create(name="Digest", enabled=True, trigger={"kind": "daily"})
    card(page, "Digest").get_by_role("link", name="Digest").click()
    fill_dialog(page, prompt="echo mine", name="Mine")
    theirs = {"prompt": "echo theirs", "name": "Theirs", "trigger": {"kind": "hourly", "minute": 5}}
    api.patch("/automations/1", json=theirs)
    page.go_back()
    page.go_forward()
    expect(page.locator("#explanation")).to_contain_text("Daily at 09:00")

    save(page)

    expect(change_of(page, "Prompt")).to_contain_text("echo theirs")
    expect(page.locator(PROMPT)).to_have_value("echo mine")
    expect(page.locator("#explanation")).to_contain_text("Hourly at :05")
    assert api.read("/automations/1")["prompt"] == "echo theirs"

    change_of(page, "Name").get_by_role("button", name="Use It Instead").click()
    api.patch("/automations/1", json={"enabled": False})
    save(page)
    expect(page.locator(".changed-elsewhere li")).to_have_count(1)
    expect(change_of(page, "Enabled")).to_contain_text("Off")
    save(page)
    page.wait_for_url("/automations/1")

    merged = theirs | {"prompt": "echo mine", "enabled": False}
    assert merged.items() <= api.read("/automations/1").items()
    page.goto("/automations/1/edit")
    expect(page.locator(".restored")).to_be_hidden()


def test_a_draft_returns_after_a_reload_or_escape_until_it_is_given_up(page):
    page.get_by_role("link", name="Create Manually").click()
    fill_dialog(page, prompt="Half a thought", trigger="weekly", enabled=False)

    page.reload()
    expect(page.locator(PROMPT)).to_have_value("Half a thought")
    expect(page.locator("[name=day]")).to_be_visible()
    expect(page.get_by_label("Enabled")).not_to_be_checked()
    fill_dialog(page, prompt="A whole thought")
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    page.wait_for_url("/")
    page.get_by_role("link", name="Create Manually").click()
    expect(page.locator(PROMPT)).to_have_value("A whole thought")

    page.get_by_role("button", name="Discard the Draft").click()
    expect(page.locator(PROMPT)).to_have_value("")
    fill_dialog(page, prompt="Never mind")
    page.get_by_role("button", name="Cancel").click()
    page.wait_for_url("/")
    page.get_by_role("link", name="Create Manually").click()
    expect(page.locator(PROMPT)).to_have_value("")


def test_notes_from_elsewhere_are_shown_before_they_are_replaced(page, api):
    page.expected_refusals = [409]
    api.create()
    page.goto("/automations/1/notes")
    page.locator("[name=notes]").fill("mine")
    api.put("/automations/1/notes", json={"notes": "theirs\ntoo"})
    page.go_back()
    page.go_forward()

    save(page, "Save Notes")

    expect(change_of(page, "Notes")).to_contain_text("theirs")
    expect(page.get_by_role("alert")).to_contain_text("it was changed elsewhere")
    expect(page.locator("[name=notes]")).to_have_value("mine")
    assert api.read("/automations/1/notes") == {"notes": "theirs\ntoo"}
    save(page, "Save Notes")
    expect(page.locator(".changed-elsewhere")).to_be_hidden()
    assert api.read("/automations/1/notes") == {"notes": "mine"}

    # With nothing unsaved, the text follows its version even while it has the focus.
    page.locator("[name=notes]").focus()
    api.put("/automations/1/notes", json={"notes": "later"})
    expect(page.locator("[name=notes]")).to_have_value("later")


def test_typing_goes_on_after_one_escape(page):
    page.goto("/automations/new")

    page.keyboard.type("Half")
    page.keyboard.press("Escape")
    page.keyboard.type(" a thought")

    expect(page.locator(PROMPT)).to_have_value("Half a thought")


def test_an_edit_that_the_other_one_would_hide_is_a_clash_also_after_a_reload(page, api):
    api.create(trigger={"kind": "weekly", "day": "fri", "time": "07:00"})
    page.goto("/automations/1/edit")
    fill_dialog(page, day="tue", prompt="echo mine")
    theirs = {"prompt": "echo theirs", "trigger": {"kind": "hourly", "minute": 5}}
    api.patch("/automations/1", json=theirs)

    for _ in range(2):
        page.reload()
        save(page)
        for label in ("Trigger", "Prompt"):
            expect(change_of(page, label).get_by_role("button", name="Use It Instead")).to_be_visible()
        expect(change_of(page, "Minute").get_by_text("does not apply")).to_be_visible()
        assert theirs.items() <= api.read("/automations/1").items()
    save(page)

    page.wait_for_url("/automations/1")
    assert api.read("/automations/1")["trigger"] == {"kind": "weekly", "day": "tue", "time": "07:00"}


def test_text_outlives_its_automation(page, api):
    page.expected_refusals = [404]
    api.create(), api.create()
    page.goto("/automations/1/notes")
    page.locator("[name=notes]").fill(MARKUP)
    api.delete("/automations/1")
    expect(page.locator("#toasts")).to_contain_text("deleted elsewhere")
    expect(page.locator("[name=notes]")).to_have_value(MARKUP)
    page.reload()
    expect(page.get_by_label("Notes")).to_have_value(MARKUP)

    page.goto("/automations/2/edit")
    fill_dialog(page, prompt="echo mine")
    api.delete("/automations/2")
    save(page)
    expect(page.get_by_role("alert")).to_contain_text("deleted elsewhere")
    save(page, "Create")
    page.wait_for_url("/automations/3")
    assert api.read("/automations/3")["prompt"] == "echo mine"


def test_every_box_keeps_its_text_while_the_user_looks_elsewhere(page, api):
    api.run_now(api.create(script({"say": "Done."}), agent="fake"))
    boxes = {
        "/runs/1": "#follow-up-prompt",
        "/automations/1": "[name=input]",
        "/chat": "[name=prompt]",
        "/plugins": "[name=subfolder]",
        "/settings": "[name=model]",
    }
    for path, box in boxes.items():
        page.goto(path)
        if path == "/automations/1":
            page.get_by_text("Run with input").click()
        page.locator(box).fill(f"Typed at {path}")
    page.get_by_label("Key", exact=True).fill("never-stored")
    page.get_by_label("Alert address").fill("ntfy://never-stored")

    assert "never-stored" not in page.evaluate("JSON.stringify(sessionStorage)")
    for path, box in boxes.items():
        page.goto(path)
        expect(page.locator(box)).to_have_value(f"Typed at {path}")
        expect(page.locator(box)).to_be_visible()


def test_what_is_typed_while_a_message_is_on_its_way_stays(page, api):
    run = api.run_now(api.create(script({"say": "Done."}), agent="fake"))
    held, box = [], page.locator("#follow-up-prompt")
    page.route("**/follow-ups", lambda route: held.append(route))
    page.goto("/runs/1")
    box.fill(script({"say": "Again."}))

    with page.expect_request("**/follow-ups"):
        box.press("Enter")
    page.keyboard.press("Enter")
    page.keyboard.type("And then")
    held[0].continue_()

    expect(box).to_have_value("And then")
    api.finish(run)
    page.reload()
    expect(box).to_have_value("And then")
    assert len(held) == 1
