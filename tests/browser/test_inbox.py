import re

from playwright.sync_api import expect

from tests.support.browser import LIVE_MARKUP, MARKUP, dashboard
from tests.support.fake_agent import script
from tests.support.findings import found, reporting
from tests.support.receiver import Receiver
from tests.support.repositories import commit

FITS = "[...document.querySelectorAll('html, #view')].every(pane => pane.scrollWidth <= pane.clientWidth)"


def titles(page, section):
    return page.locator(f"#{section} .item strong")


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_morning_is_dealt_with_by_keyboard_and_can_be_undone(page, api, repo):
    lines = found("a", "high"), found("b"), found("c"), found("d", "low")
    api.run_now(api.create(reporting(*lines), name="Audit", workspace=str(repo)))
    broken, digest = api.create("false", name="Broken"), api.create(name="Digest")
    for automation in (broken, broken, digest):
        api.run_now(automation)
    page.goto("/inbox")
    expect(page.locator("#since")).to_contain_text("4 runs: 2 completed, 2 failed.")
    expect(page.locator(".heading")).to_have_text(
        ["Failures and warnings 2", "Findings 4", "Other answers 1"]
    )
    expect(page.locator("#findings .repository")).to_have_text("repo")

    press(page, ["j", "Enter"])
    expect(page.locator("#failures .held .item")).to_have_count(2)
    page.reload()
    expect(page.locator("#failures .held .item")).to_have_count(2)
    press(page, "je")
    expect(page.locator("#failures")).to_have_count(0)

    press(page, "jd")
    page.get_by_label("Reason").fill("It is intended.")
    page.keyboard.press("Enter")
    expect(titles(page, "findings")).to_have_text(["Audit", *(f"Trouble with {key}" for key in "bcd")])
    expect(page.get_by_role("link", name="Trouble with b")).to_be_focused()

    press(page, "xjx")
    # A live update leaves the selection as it is.
    api.run_now(digest)
    expect(page.locator("#answers")).to_contain_text("2 runs")
    expect(page.locator("#chosen-count")).to_have_text("2 selected")
    press(page, ["s", "Enter"])
    expect(titles(page, "findings")).to_have_text(["Trouble with d"])
    expect(page.locator("#chosen")).to_be_hidden()
    press(page, "z")
    expect(titles(page, "findings")).to_have_count(4)

    for key in "bc":
        page.get_by_label(f"Select Trouble with {key}").check()
    page.locator("#chosen").get_by_role("button", name="Resolve").click()
    expect(page.locator("#toasts")).to_contain_text("Resolved 2 findings.")
    page.get_by_role("button", name="Mark All Read").click()
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()
    expect(page.locator("#known")).to_have_text("1 known finding is still open.")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#unread")).to_contain_text("3")

    page.goto("/findings?state=dismissed")
    expect(page.locator("#findings")).to_contain_text("It is intended.")
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator("#unread")).to_contain_text("4")
    page.goto("/findings/1")
    press(page, "r")
    expect(page.locator("#standing")).to_contain_text("Resolved")
    press(page, "j")
    expect(page.get_by_role("heading", level=1)).to_have_text("Trouble with d")


def test_on_a_phone_a_finding_is_fixed_and_the_fix_applied(browser, api, repo):
    commit(repo, "Makefile", "test:\n\ttest -f fixed\n")
    finding = found("a", "high", title=MARKUP, body=f"**Proof** {MARKUP}", path=MARKUP * 3)
    api.run_now(api.create(reporting(finding), workspace=str(repo)))
    api.patch("/automations/1", json={"agent": "fake"}).raise_for_status()
    with dashboard(browser, api, viewport={"width": 390, "height": 800}, color_scheme="dark") as page:
        for path in ("/inbox", "/findings", "/runs/1/findings", "/findings/1"):
            page.goto(path)
            expect(page.locator("#view")).to_contain_text(MARKUP)
            assert (page.locator(LIVE_MARKUP).count(), page.evaluate(FITS)) == (0, True), path

        page.get_by_role("button", name="Fix This").click()
        expect(page).to_have_url(re.compile("/runs/2$"))
        api.post("/runs/2/stop")
        api.finish({"id": 2})
        # The fake agent does only what its prompt says.
        steps = script({"write": "fixed", "text": "yes"}, {"say": "Fixed."})
        fields = {"prompt": steps, "check_command": "test -f fixed"}
        api.patch("/automations/2", json=fields).raise_for_status()
        page.goto("/findings")
        page.get_by_role("button", name="Fix This").click()
        expect(page.locator("#toasts")).to_contain_text("The fix has started.")

        page.goto("/inbox")
        expect(page.locator("#run-3")).to_contain_text("Checked")
        assert page.evaluate(FITS)
        page.locator("#run-3").get_by_role("button", name="More Actions").click()
        page.get_by_role("menuitem", name="Apply").click()
        page.get_by_role("alertdialog").get_by_role("button", name="Apply").click()
        expect(page.locator("#run-3")).to_have_count(0)
    assert (repo / "fixed").read_text() == "yes"


def test_the_brief_is_set_and_tried_in_settings(page, api):
    with Receiver() as receiver:
        page.goto("/settings")
        page.get_by_label("Send the brief").select_option("weekdays")
        page.locator("#brief [name='schedule.time']").fill("07:30")
        page.get_by_role("button", name="Save Brief").click()
        expect(page.locator("#brief")).to_contain_text("nowhere to go")
        page.get_by_label("Alert address").fill(receiver.url)
        page.get_by_role("button", name="Add Address").click()
        expect(page.locator("#brief")).not_to_contain_text("nowhere to go")

        page.get_by_role("button", name="Send One Now").click()

        assert receiver.wait_for(1)[0]["title"] == "Morning brief: nothing needs you"
    assert api.read("/brief")["schedule"] == {"kind": "weekdays", "time": "07:30"}


def test_the_key_after_an_undo_acts_on_the_row_that_came_back(page, api):
    api.run_now(api.create(reporting(found("a", "high"), found("b"), found("c", "low")), name="Audit"))
    page.goto("/inbox")
    press(page, "jjr")
    expect(titles(page, "findings")).to_have_count(3)

    press(page, "z")

    expect(page.get_by_role("link", name="Trouble with a")).to_be_focused()
    press(page, "d")
    expect(page.locator("dialog[open] [data-names]")).to_have_text("Trouble with a")


def test_half_done_work_that_passes_its_check_is_not_called_ready_and_asks_first(page, api, repo):
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit", "check_command": "true"}
    run = api.run_now(api.create("touch half; exit 1", **fields))
    page.goto(f"/runs/{run['id']}/changes")
    page.get_by_role("button", name="Check Again").click()
    expect(page.locator(".run-facts .badge")).to_have_text("Checked")

    page.get_by_role("button", name="Merge into").click()
    expect(page.get_by_role("alertdialog")).to_contain_text("may be half done")
    page.goto("/inbox")
    expect(page.locator("#since")).to_contain_text("1 change to review.")
    press(page, "jm")
    expect(page.get_by_role("alertdialog")).to_contain_text("may be half done")
