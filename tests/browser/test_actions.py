"""Buttons and forms send the API what they show, and treat its answer as data."""

import pytest
from playwright.sync_api import expect

from app.store import runs
from tests.support.browser import LIVE_MARKUP, PHONE, choose_action


def press(page, name):
    with page.expect_response(lambda response: "/api/v1/" in response.url) as answer:
        page.get_by_role("button", name=name, exact=True).click()
    assert answer.value.ok, answer.value.text()


def test_empty_numbers_cleared_boxes_and_never_are_saved_as_such(page, api):
    api.patch("/settings", json={"budget": {"runs": 3}, "retention_days": 9, "alert_on": ["pause"]})
    api.put("/brief", json={"schedule": {"kind": "daily", "time": "08:00"}})
    page.goto("/settings")

    for label, typed, button in (
        ("Runs a day", "", "Save Budget"),
        ("US dollars a day", "2.5", "Save Budget"),
        ("Days to keep runs", "", "Save Retention"),
    ):
        page.get_by_label(label).fill(typed)
        press(page, button)
        page.reload()
    page.get_by_label("Send the brief").select_option("Never")
    press(page, "Save Brief")
    for label in ("Pause", "Keep the machine from idle sleep"):
        page.reload()
        with page.expect_response("**/api/v1/settings"):
            page.get_by_role("checkbox", name=label).uncheck()

    assert api.read("/brief")["schedule"] is None
    assert api.read("/settings") == {
        "paused": False,
        "stay_awake": False,
        "budget": {"runs": None, "tokens": None, "usd": 2.5},
        "retention_days": None,
        "alert_on": [],
        "cloud_hidden": False,
    }


def test_markup_in_an_answer_of_the_api_never_reaches_the_page(page, api):
    markup = "<hx-partial hx-target=#toasts hx-swap=innerHTML><b class=injected>x</b></hx-partial>"
    api.create(f"echo '{markup}'", name="Odd", trigger={"kind": "daily"}, ends_at="2998-05-06T12:00:00Z")
    page.goto("/")

    choose_action(page, "Odd", "Remove End Date")

    expect(page.get_by_role("article", name="Odd")).not_to_contain_text("until")
    expect(page.locator(LIVE_MARKUP)).to_have_count(0)


def test_a_replaced_webhook_secret_is_shown(page, api):
    path = f"/automations/{api.create(trigger={'kind': 'webhook'})['id']}"
    page.goto(path)
    page.get_by_role("button", name="Show Address and Secret").click()
    old = page.get_by_label("Secret", exact=True).input_value()

    page.get_by_role("button", name="Replace Secret").click()
    press(page, "Replace")

    new = api.read(f"{path}/webhook")["secret"]
    assert new != old
    expect(page.get_by_label("Secret", exact=True)).to_have_value(new)


def test_mark_read_with_nothing_selected_marks_nothing(page, api):
    page.expected_refusals = [422]
    api.run_now(api.create())
    page.goto("/inbox")

    page.locator("#chosen button").first.dispatch_event("click")

    expect(page.locator("#toasts")).to_contain_text("Choose from 1")
    assert api.read("/inbox")["unread"] == 1


def test_a_refusal_that_names_a_page_leads_there(page, api):
    page.expected_refusals = [409]
    api.post("/automations", params={"by": "agent"}, json={"name": "New", "prompt": "ls", "agent": "script"})
    page.goto("/")

    choose_action(page, "New", "Enable")

    page.wait_for_url("**/automations/1/edit")


def test_a_worktree_that_no_run_owns_is_kept_from_settings(page, api, repo):
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    run = api.run_now(api.create("echo a > a", **fields))
    with api.ctx.db.write() as tx:
        tx.delete(runs.get(tx, run["id"]))
    page.goto("/settings")

    press(page, "Keep as a Branch")

    expect(page.locator("#toasts")).to_contain_text("Kept as the branch")
    assert api.read("/worktrees")["unknown"] == []


def test_a_double_click_acts_once_even_if_another_row_has_moved_up(page, api):
    for name in ("One", "Two"):
        api.run_now(api.create(name=name))
    page.goto("/inbox")
    page.get_by_role("button", name="Mark read", exact=True).first.hover()

    page.mouse.down(), page.mouse.up()
    expect(page.locator("#answers .item")).to_have_count(1)
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    page.keyboard.press("z")

    expect(page.locator("#answers .item")).to_have_count(2)


@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 800}, PHONE])
def test_an_errors_toast_covers_nothing_shows_once_and_goes_when_it_is_mended(page, api, viewport):
    run, toasts = api.run_now(api.create()), page.locator(".toast")
    api.patch("/settings", json={"paused": True})
    page.expected_refusals = [409]
    page.set_viewport_size(viewport)
    page.goto(f"/runs/{run['id']}")
    for _ in range(2):
        with page.expect_response("**/again"):
            page.get_by_role("button", name="Run Again").click()
        expect(toasts).to_contain_text(["All automations are paused"])

    expect(toasts).to_have_count(1)
    view, toast, bar = (page.locator(each).bounding_box() for each in ("#view", ".toast", "#status-bar"))
    assert view["y"] + view["height"] <= toast["y"] <= bar["y"] - toast["height"]
    api.patch("/settings", json={"paused": False})
    expect(toasts).to_have_count(0)
