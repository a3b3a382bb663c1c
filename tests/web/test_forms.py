"""What the dashboard's forms and actions answer, in their own words and units."""

from urllib.parse import unquote

import pytest

from app.automations import alert_addresses, preferences
from app.core.problems import NotFound

DIALOG = {
    "prompt": "true",
    "agent": "script",
    "target": "chat",
    "trigger": "once",
    "at": "2998-05-06T12:00",
    "permission": "read-only",
    "timeout_seconds": "30",
    "approval_wait_seconds": "15",
}
A_WEEK = "up to 10,080 (7 d)."


def submit(api, path, **fields):
    return api.post(api.url + path, data=fields, headers={"HX-Request": "true"}).json()


def test_a_mistake_is_named_in_the_words_and_units_of_its_form(api):
    expected = {
        ("/automations", "timeout_seconds", "0"): f"Give a number of minutes above 0, {A_WEEK}",
        ("/automations", "timeout_seconds", ""): f"Give a number of minutes above 0, {A_WEEK}",
        ("/automations", "approval_wait_seconds", "99999"): f"Give a number of minutes from 0, {A_WEEK}",
        ("/automations", "retries", "1.5"): "Give a whole number.",
        ("/automations", "retries", "6"): "Give 5 or less.",
        ("/automations", "budget.usd", "-1"): "Give 0 or more.",
        ("/automations", "at", ""): "Give a date and a time.",
    }

    said = {
        (path, name, typed): submit(api, path, **DIALOG | {name: typed}) for path, name, typed in expected
    }

    assert {case: answer["message"] for case, answer in said.items()} == expected
    assert all(answer["field"].endswith(name) for (_, name, _), answer in said.items())


def test_a_mistake_in_the_settings_is_named_in_plain_words(api):
    answers = [
        api.patch("/settings", json={"budget": {"tokens": "2" + "0" * 15}}),
        api.patch("/settings", json={"retention_days": "0"}),
        api.put("/settings/model", json={"model": "", "model_url": "ollama"}),
    ]

    assert {answer.json()["field"]: answer.json()["message"] for answer in answers} == {
        "budget.tokens": "Give 1,000,000,000,000,000 or less.",
        "retention_days": "Give 1 or more.",
        "model_url": "Give an address that starts with http:// or https://.",
    }


@pytest.mark.parametrize(("model", "ready"), [("llama3", False), ("anthropic:claude", True)])
def test_a_model_with_no_provider_is_not_listed_as_found(api, model, ready):
    api.put("/settings/model", json={"model": model})

    builtin = api.read("/agents")["items"][0]

    assert (builtin["ready"], "no provider" in str(builtin["next_step"])) == (ready, not ready)


def test_a_model_that_fails_its_test_for_good_is_no_outage(api):
    refusal = api.put("/settings/model", json={"model": "of-no-provider", "test": True})

    assert (refusal.status_code, "can't tell who serves" in refusal.text) == (409, True)


def test_a_saved_key_goes_to_no_other_provider_or_address_unasked(api, monkeypatch):
    def status(**choice):
        return api.put("/settings/model", json=choice).status_code

    assert status(model="openai:a", model_key="saved-key") == 200
    assert status(model="openai:b") == 200
    assert status(model="anthropic:a") == 422
    # The key is still in its field after a Save and Test whose test failed.
    assert status(model="openai:b", model_url="http://two.test/v1", model_key="saved-key") == 422
    assert status(model="anthropic:a", model_key="other-key") == 200
    monkeypatch.setenv("DAWNRUN_MODEL_KEY", "other-key")
    assert status(model="openai:a", keep_key=False) == 409
    assert status(model="openai:a", model_key="third-key") == 409
    assert api.ctx.settings.model == "anthropic:a"


def test_an_export_says_that_the_end_date_stays_behind(api):
    api.create(trigger={"kind": "daily"}, ends_at="2998-05-06T12:00:00Z")
    api.create(trigger={"kind": "daily"})

    def said(automation_id):
        answer = api.get(f"/automations/{automation_id}/export", headers={"HX-Request": "true"})
        return unquote(answer.headers.get("dawnrun-say", ""))

    assert "end date, 2998-05-06, stays behind" in said(1)
    assert "stays behind" in api.get("/automations/1/export").headers["dawnrun-notice"]
    assert said(2) == ""


def test_a_browsers_second_download_is_imported(api):
    file = api.get(f"/automations/{api.create()['id']}/export").content
    expected = dict.fromkeys(["x.automation (1).md", "x.automation(1).md", "X.Automation-2.MD"], 200)
    expected |= dict.fromkeys(["x.md", "x.automations.md", "x.automation.md.txt"], 422)

    statuses = {
        name: api.post(f"{api.url}/automations/import", params={"name": name}, content=file).status_code
        for name in expected
    }

    assert statuses == expected


def test_a_removed_alert_address_can_be_brought_back_only_for_a_while(ctx, clock):
    alert_addresses.add(ctx, "json://alerts.test/hook")
    [address] = alert_addresses.listed(ctx)
    alert_addresses.remove(ctx, address.key)

    clock.stay_awake(seconds=alert_addresses.UNDO_SECONDS)

    with pytest.raises(NotFound, match="Add it again"):
        alert_addresses.restore(ctx, address.key)
    assert (alert_addresses.listed(ctx), preferences.read(ctx).alert_addresses) == ([], ())
