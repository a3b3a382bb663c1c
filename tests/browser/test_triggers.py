"""A webhook that starts a chain, with a secret and a variable, all set up from the screens."""

import httpx
from playwright.sync_api import expect

from tests.support.browser import card, create_and_arrive, fill_dialog


def create(page, **fields):
    page.goto("/automations/new")
    fill_dialog(page, target="chat", agent="script", **fields)
    create_and_arrive(page)
    expect(card(page, fields["name"])).to_be_visible()


def test_the_dialog_says_when_each_trigger_runs(page, api):
    api.create(name="Earlier")
    page.goto("/automations/new")
    hints = {"once": "once, at", "after": "each time", "webhook": "on each POST", "manual": "only when you"}

    for trigger, words in hints.items():
        fill_dialog(page, trigger=trigger)
        expect(page.get_by_text(f"It runs {words}")).to_be_visible()


def test_a_webhook_starts_a_chain_that_gets_its_answer_and_a_secret(page, api):
    page.goto("/settings")
    page.get_by_label("Secret’s name").fill("DEPLOY")
    page.get_by_label("Secret’s value").fill("correct-horse")
    page.get_by_role("button", name="Save Secret").click()
    expect(page.locator("#secrets .address")).to_have_text("DEPLOY")
    create(page, name="Listen", prompt='cat "$DAWNRUN_INPUT_FILE"', trigger="webhook")
    work = 'cat "$DAWNRUN_INPUT_FILE"; echo " in $COLOUR with $DEPLOY"'
    create(page, name="Tell", prompt=work, trigger="after", env="COLOUR = deep teal", secrets="DEPLOY")
    expect(card(page, "Tell")).to_contain_text("After Listen completes")
    create(page, name="Later", prompt="true", trigger="once", at="2999-01-02T03:04")
    expect(card(page, "Later")).to_contain_text("Once, on 2 Jan 2999 at 03:04")

    page.goto("/automations/1")
    page.get_by_role("button", name="Show Address and Secret").click()
    url, secret = (page.get_by_label(name, exact=True).input_value() for name in ("Post to", "Secret"))
    httpx.post(url, content="Live", headers={"Authorization": f"Bearer {secret}"}, trust_env=False)

    page.goto("/automations/2")
    expect(page.locator("main")).to_contain_text("Live in deep teal with [secret]")
    page.get_by_text("Run with input").click()
    page.get_by_label("Input, which").fill("By hand")
    page.get_by_role("button", name="Run With This Input").click()
    expect(page.locator("main")).to_contain_text("By hand in deep teal")
