import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import card, choose_action, create_and_arrive, fill_dialog
from tests.support.fake_agent import script
from tests.support.model.server import ModelServer
from tests.support.model.steps import Call, Fail, Say
from tests.support.npm_registry import serving_npm
from tests.support.receiver import Receiver


def create(page):
    page.get_by_role("button", name="Create", exact=True).click()


def test_install_shows_its_progress_its_failure_and_how_to_sign_in(page, monkeypatch):
    row, button = page.locator("#agent-gemini"), page.get_by_role("button", name="Install Gemini")
    with serving_npm(monkeypatch) as registry:
        registry.status = 403
        button.click()
        expect(row).to_contain_text("npm could not install", timeout=60_000)

        registry.status = 200
        registry.is_open.clear()
        button.click()
        expect(row).to_contain_text("Installing @google/gemini-cli")
        page.reload()
        expect(row).to_contain_text("Installing @google/gemini-cli")
        registry.is_open.set()

        expect(row).to_contain_text("node_modules/.bin/gemini and sign in", timeout=60_000)
        expect(button).to_have_count(0)


def test_the_first_page_says_how_to_ready_an_agent(page):
    expect(page.locator(".agents li", has_text="Copilot").first).to_contain_text(
        "npm install -g @github/copilot"
    )


def test_the_dialog_offers_what_is_installed_and_what_the_agent_reports(page, repo):
    page.goto("/automations/new")

    expect(page.locator("#agent option")).to_have_text(["Script", "fake"])
    expect(page.locator("#agent")).to_have_value("fake")
    expect(page.locator("#models option")).to_have_count(2)
    expect(page.get_by_label("Enabled")).to_be_checked()
    expect(page.locator("#level")).to_contain_text("Your home folder is hidden")
    fill_dialog(page, sandbox="off")
    expect(page.locator("#level")).to_contain_text("all else is refused")

    fill_dialog(page, agent="script", workspace=str(repo)[:-2])
    expect(page.locator("#level")).to_contain_text("nothing holds it to its level")
    expect(page.locator(f'#folders-workspace option[value="{repo}"]')).to_be_attached()
    expect(page.locator("[name=model]")).to_be_hidden()


def test_a_cron_expression_is_explained_live_and_an_invalid_one_blocks_saving(page):
    page.goto("/automations/new")

    fill_dialog(page, trigger="cron", expression="0 9 */2 * MON", zone="Europe/Oslo")
    expect(page.locator("#explanation")).to_contain_text(re.compile(r" or .*Europe/Oslo"))
    expect(page.locator("#explanation time")).to_have_count(5)

    fill_dialog(page, expression="0 24 * * *")
    expect(page.locator("#explanation")).to_contain_text("hour")
    expect(page.locator("#save")).to_be_disabled()

    fill_dialog(page, trigger="daily")
    expect(page.locator("#save")).to_be_enabled()


def test_a_rejection_shows_inline_and_keeps_everything_typed(page, api, repo):
    page.expected_refusals = [422]
    page.goto("/automations/new")
    fill_dialog(page, prompt="\nLine one\nLine two", workspace="/no/such/folder", check_command="pytest")
    create(page)

    expect(page.locator("#dialog .form-error")).to_contain_text("There is no folder at /no/such/folder")
    expect(page.locator("[name=workspace]")).to_be_focused()

    fill_dialog(page, workspace=repo)
    create_and_arrive(page)
    expect(card(page, "Line one Line two")).to_contain_text("Daily at 09:00")
    [saved] = api.read("/automations")["items"]
    assert (saved["prompt"], saved["check_command"]) == ("\nLine one\nLine two", "pytest")


def test_saving_an_untouched_dialog_changes_nothing(page, api, repo):
    fields = {
        "timeout_seconds": 7,
        "approval_wait_seconds": 0,
        "catch_up_within_seconds": 100,
        "catch_up": False,
    }
    fields |= {
        "workspace": str(repo),
        "isolation": "worktree",
        "permission": "edit",
        "model": "large",
        "mode": "plan",
    }
    fields |= {
        "allowed_commands": ["a *", "b"],
        "budget": {"usd": 0.25, "tokens": 12_345_678},
        "workspace_hooks": False,
    }
    fields |= {
        "ends_at": "2999-01-01T00:00:00Z",
        "gate_command": "one\ntwo",
        "trigger": {"kind": "weekly", "day": "sun"},
    }
    before = api.create("  indented\n", agent="fake", **fields)
    page.goto(f"/automations/{before['id']}/edit")
    expect(page.locator("#models option")).to_have_count(2)

    page.get_by_role("button", name="Save").click()
    page.wait_for_url(f"/automations/{before['id']}")

    after = api.read(f"/automations/{before['id']}")
    assert {name for name in before if before[name] != after[name]} == {"revision", "updated_at"}


def test_more_actions_enable_duplicate_and_delete(page, api):
    api.run_now(api.create(name="Digest", trigger={"kind": "hourly"}))

    choose_action(page, "Digest", "Enable")
    expect(card(page, "Digest")).to_contain_text("next in")

    choose_action(page, "Digest", "Duplicate")
    expect(page.get_by_label("Enabled")).not_to_be_checked()
    create_and_arrive(page)
    expect(card(page, "Digest Copy")).to_contain_text("Disabled")

    choose_action(page, "Digest", "Delete")
    expect(page.get_by_role("alertdialog")).to_contain_text("history goes too")
    page.get_by_role("button", name="Cancel").click()
    assert len(api.read("/runs")["items"]) == 1
    choose_action(page, "Digest", "Delete")
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".card")).to_have_count(1)
    assert api.read("/runs")["items"] == []


def test_filters_survive_reload_and_back(page, api):
    api.run_now(api.create(name="Green"))
    api.run_now(api.create("false", name="Red"))
    page.goto("/")

    page.get_by_label("Filter automations").fill("gre")
    page.get_by_label("Status").select_option("failed")
    expect(page.locator(".run")).to_have_text([re.compile("Red")])
    page.locator(".run a").click()
    expect(page.locator("#cause")).to_contain_text("1")
    page.go_back()
    page.reload()

    expect(page.locator(".run")).to_have_text([re.compile("Red")])
    expect(page.locator(".card")).to_have_text([re.compile("Green")])


def test_a_session_streams_without_closing_a_menu_or_a_fold_or_losing_typed_text(page, api, signals):
    go = signals / "go"
    steps = [
        {"plan": ["Look"]},
        {"run": "pwd"},
        {"say": "First "},
        {"wait_for": str(go)},
        {"say": "then more."},
        {"tokens": 42},
    ]
    run = api.start(api.create(script(*steps), name="Live", agent="fake", allowed_paths=[str(signals)]))
    page.goto(f"/runs/{run['id']}")
    expect(page.locator(".markdown")).to_have_text("First")
    page.locator(".tool summary").click()
    page.get_by_label("Filter automations").fill("li")
    card(page, "Live").get_by_role("button", name="More Actions").click()
    expect(page.get_by_role("menuitem", name="Enable")).to_be_focused()

    go.touch()

    expect(page.locator(".markdown")).to_have_text("First then more.")
    expect(page.locator(".run-facts")).to_contain_text("42 tokens")
    expect(card(page, "Live").get_by_role("button", name="Run now")).to_be_attached()
    expect(page.get_by_role("menuitem", name="Enable")).to_be_focused()
    expect(page.locator(".tool pre").last).to_be_visible()
    expect(page.get_by_label("Filter automations")).to_have_value("li")

    page.keyboard.press("Escape")
    page.get_by_label("Follow-up").fill("half a thou")
    api.run_now(api.create(name="Lively"))
    expect(card(page, "Lively").locator(".strip .is-completed")).to_be_attached()
    expect(page.get_by_label("Follow-up")).to_be_focused()
    expect(page.get_by_label("Follow-up")).to_have_value("half a thou")

    page.keyboard.press("Enter")
    expect(page.locator(".markdown").last).to_have_text("OK")
    expect(page.get_by_label("Follow-up")).to_have_value("")


def test_stopping_a_run_warns_that_its_work_is_not_undone(page, api):
    api.start(api.create("sleep 600"))

    page.get_by_role("button", name="Stop").click()

    expect(page.locator(".run")).to_contain_text(re.compile("Stopped.*not undone", re.DOTALL))


def test_an_agent_edits_in_a_worktree_asks_is_allowed_and_the_user_applies_the_diff(page, api, repo):
    steps = script({"write": "fix.py", "text": "FIXED = True\n"}, {"run": "touch built"}, {"say": "Fixed."})
    fields = {
        "workspace": str(repo),
        "isolation": "worktree",
        "permission": "edit",
        "check_command": "cat fix.py",
    }
    api.create(steps, name="Fix", agent="fake", **fields)
    card(page, "Fix").get_by_role("button", name="Run now").click()

    for place in (page.locator(".approval"), card(page, "Fix").locator(".flag"), page.locator("#status-bar")):
        expect(place).to_contain_text("touch built")
    page.get_by_role("button", name="Allow once").click()
    expect(page.locator(".run-facts")).to_contain_text("Checked")
    expect(page.locator(".run-facts")).not_to_contain_text("sandbox")

    page.get_by_role("link", name="Activity").last.click()
    expect(page.get_by_role("row").filter(has_text="allowed by user")).to_contain_text("touch built")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".diff .code.added")).to_have_text("FIXED = True")
    expect(page.locator("#check")).to_contain_text("Check passed")
    assert not (repo / "fix.py").exists()

    page.get_by_role("button", name="Apply to the Workspace").click()
    expect(page.locator("#review")).to_contain_text("Your checkout has the whole change.")
    assert (repo / "fix.py").read_text() == "FIXED = True\n"


def test_the_inbox_counts_what_is_unread_and_is_read_by_keyboard(page, api):
    for name in ("First", "Second", "Third"):
        api.run_now(api.create(name=name))
    api.run_now(api.create("true", name="Quiet"))
    page.goto("/inbox")
    expect(page.locator("#unread")).to_contain_text("3")

    for key in "jjke":
        page.keyboard.press(key)
    expect(page.locator(".run strong")).to_have_text(["Second", "First"])
    page.keyboard.press("Enter")

    expect(page.get_by_role("heading", level=1)).to_contain_text("Second")
    expect(page.locator("#unread")).to_contain_text("1")


def test_notes_are_edited_in_place(page, api):
    automation = api.create('cat "$DAWNRUN_NOTES_FILE"')
    page.goto(f"/automations/{automation['id']}/notes")

    for text in ("one\ntwo", "three"):
        page.locator("[name=notes]").fill(text)
        page.get_by_role("button", name="Save Notes").click()
        expect(page.locator("[name=replacing]")).to_have_value(text)

    assert api.run_now(automation)["output"] == "three"


def test_the_timeline_and_the_chart_draw_past_and_coming_runs(page, api):
    automation = api.create("false", enabled=True, trigger={"kind": "daily"})
    api.run_now(automation)

    page.goto("/timeline")
    expect(page.locator(".timeline rect.is-failed")).to_have_count(1)
    assert page.locator(".timeline .coming").count() in (3, 4)
    page.goto(f"/automations/{automation['id']}")
    expect(page.locator(".chart rect.is-failed")).to_have_count(1)
    expect(page.locator(".chart")).to_contain_text(re.compile(r"outcome and duration, up to [^.]*\.\s*$"))


@pytest.mark.parametrize(
    ("step", "shown"), [(Say("Hello there."), "Hello there."), (Fail(401, "Bad key"), "401")]
)
def test_settings_sets_the_model_and_tests_it(page, api, step, shown):
    page.expected_refusals = [409]
    page.goto("/settings")
    with ModelServer([Call("list_files"), step]) as model:
        page.get_by_label("Model", exact=True).fill("m1")
        page.get_by_label("Server address").fill(f"{model.url}/v1")
        page.get_by_role("button", name="Save and Test").click()

        expect(page.locator(".toast, #model .form-error:visible")).to_contain_text(shown, timeout=90_000)
    assert 'model = "m1"' in api.ctx.folder.config.read_text()


def test_settings_pauses_everything_and_sends_a_test_alert(page, api):
    page.goto("/settings")
    page.get_by_label("Runs a day").fill("12")
    with Receiver() as receiver:
        page.get_by_label("Alert address").fill(receiver.url)
        page.get_by_role("button", name="Add Address").click()
        expect(page.locator(".address")).to_have_count(1)
        page.get_by_role("button", name="Send test").click()
        expect(page.locator(".toast")).to_contain_text("delivered")
    assert len(receiver.alerts) == 1

    page.get_by_role("button", name="Pause All Automations").click()

    expect(page.locator("#status-bar")).to_contain_text("paused")
    expect(page.get_by_label("Runs a day")).to_have_value("12")
    assert api.post(f"/automations/{api.create()['id']}/runs").status_code == 409
