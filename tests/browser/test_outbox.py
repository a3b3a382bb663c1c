"""Connecting GitHub, and what was not delivered, in the browser."""

import math

import pytest
from playwright.sync_api import expect

from app.automations import alert_addresses, preferences
from tests.support.browser import LIVE_MARKUP, MARKUP, card
from tests.support.github.driving import on, pointed_at
from tests.support.receiver import Receiver
from tests.support.waiting import eventually


@pytest.fixture
def settings(settings, hub):
    return pointed_at(hub, settings).model_copy(update={"github_token": None})


def connect(page, token):
    page.get_by_label("GitHub token").fill(token)
    page.get_by_role("button", name="Connect", exact=True).click()


def test_github_is_connected_and_a_refused_comment_is_retried_from_the_inbox(page, api, hub, widgets):
    page.expected_refusals.append(422)
    page.goto("/settings")
    expect(page.locator("#github-account")).to_contain_text("Not connected")
    connect(page, "stale")
    expect(page.locator("#github-connection")).to_contain_text("does not accept this token")
    connect(page, hub.token)
    expect(page.locator("#github-account")).to_contain_text("Connected as octo, with the saved token.")
    expect(page.get_by_label("GitHub token")).to_be_empty()

    page.goto("/inbox")
    api.create("echo Hello", name="Triage", enabled=True, trigger=on(), github_writes={"comment": True})
    hub.fail(503, "GET /1/comments", times=math.inf)
    widgets.open_issue()
    expect(page.locator("#held-up")).to_contain_text("Triage: Comment on acme/widgets#1")
    hub.fail(403, "POST /comments", message=MARKUP)
    del hub.faults[0]
    refusal = page.locator(".outbox.error")
    expect(refusal).to_contain_text("Comment on acme/widgets#1 failed. GitHub refused")
    expect(page.locator(LIVE_MARKUP)).to_have_count(0)

    refusal.get_by_role("button", name="Retry").click()

    expect(page.locator(".outbox")).to_have_count(0)
    assert len(widgets.comments) == 1
    page.goto("/runs/1")
    page.get_by_role("button", name="Run Again").click()
    page.wait_for_url("**/runs/2")
    expect(page.get_by_role("link", name="Issue opened: acme/widgets#1")).to_be_visible()


def test_an_alert_that_was_refused_is_retried_and_a_failed_run_now_says_that_it_sent_none(page, api):
    with Receiver(status=404) as receiver:
        alert_addresses.add(api.ctx, f"http://{receiver.host}/hook")
        preferences.change(api.ctx, alert_on=["failure", "finding"])
        page.goto(f"/runs/{api.run_now(api.create('false'))['id']}")
        expect(page.locator("#no-alert")).to_contain_text("No alert was sent")
        api.run_now(api.create())
        page.goto("/inbox")
        expect(page.locator("#undelivered-alerts")).to_contain_text("It answered 404.")
        receiver.status = 200

        page.locator("#undelivered-alerts").get_by_role("button", name="Retry").click()

        expect(page.locator("#undelivered-alerts")).to_have_count(0)


def test_an_expired_token_shows_in_the_inbox_and_delete_names_what_it_stops(page, api, hub, widgets):
    api.put("/github/account", json={"token": hub.token})
    triage = api.create("echo Hi", name="Triage", enabled=True, trigger=on(), github_writes={"comment": True})
    api.create(name="Another")
    follower = api.create(name=MARKUP, trigger={"kind": "after", "automation_id": triage["id"]})
    page.goto("/inbox")
    hub.fail(403, "POST /comments")
    widgets.open_issue()
    expect(page.locator(".outbox.error")).to_be_visible()
    eventually(lambda: api.read("/runs")["items"][0]["finished_at"])
    hub.fail(401, times=math.inf)
    expect(page.locator("[data-notice=github]")).to_contain_text("Triage: Events cannot be read.")

    card(page, "Triage").get_by_role("button", name="More Actions").click()
    page.get_by_role("menuitem", name="Delete").click()
    question = page.locator("dialog[open]")
    expect(question).to_contain_text(f"“{MARKUP}” follows it")
    expect(question).to_contain_text("“Comment on acme/widgets#1” will never be sent.")
    question.get_by_role("button", name="Delete").click()
    expect(card(page, "Triage")).to_have_count(0)

    page.goto(f"/automations/{follower['id']}/edit")
    expect(page.locator("[name=automation_id] :checked")).to_have_text("A deleted automation")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("[name=automation_id]")).to_have_count(0)
    assert api.read(f"/automations/{follower['id']}")["trigger"] == follower["trigger"]
