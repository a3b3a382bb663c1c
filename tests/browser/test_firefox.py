"""The main jobs, each from start to end, in Firefox."""

import pytest
from marionette_driver.keys import Keys

from tests.support.browser import MARKUP
from tests.support.fake_agent import script
from tests.support.findings import found, reporting
from tests.support.firefox import dashboard, firefox
from tests.support.repositories import commit

# One more than the connections that a browser allows to a host.
WINDOWS = 7
# Only the stream may bring news, and not the look that a window takes now and then.
STOP_TIMERS = "for (let timer = setTimeout(() => {}); timer > 0; timer--) clearInterval(timer)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture
def page(browser, api):
    with dashboard(browser, api) as page:
        yield page


def test_an_automation_is_drafted_over_a_reload_created_run_and_allowed(browser, page, repo, signals):
    go = signals / "go"
    prompt = script({"say": "**One** "}, {"wait_for": str(go)}, {"run": "touch built"}, {"say": "Built."})
    page.click("Create Manually")
    page.fill_dialog(prompt=prompt, workspace=repo, agent="fake", trigger="weekly")
    page.fill_dialog(isolation="folder", permission="ask", allowed_paths=signals, name="Build")

    browser.refresh()
    page.find(".restored")
    assert page.find("#dialog [name=prompt]").get_property("value") == prompt
    assert page.find("#dialog [name=trigger]").get_property("value") == "weekly"
    page.find("#dialog button", "Create").click()

    page.find("#cards", "Build")
    page.click("Run now")
    page.find(".markdown strong", "One")
    go.touch()
    page.find(".approval", "touch built")
    assert not (repo / "built").exists()
    page.click("Allow once")

    page.find(".markdown", "Built.")
    page.find("#outcome", "Completed")
    assert (repo / "built").exists()


def test_a_change_is_read_commented_on_and_applied(page, api, repo):
    commit(repo, "app.py", "name = 'pool'\nsize = 20\n")
    edited = "name = 'pool'\nsize = 21\n"
    steps = script({"write": "app.py", "text": edited}, {"say": "Done."})
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit", "check_command": "true"}
    run = api.run_now(api.create(steps, agent="fake", **fields))
    page.goto(f"/runs/{run['id']}")

    page.find(".subtabs a", "Changes").click()
    page.find(".added mark", "21")
    page.click("Comment on new line 2")
    page.find(".file textarea:focus").send_keys(MARKUP, Keys.CONTROL, Keys.ENTER)
    page.find("div.comment", MARKUP)
    page.click("Side by Side")
    page.find("tr:has(.code.removed):has(.code.added)")

    page.click("Apply to the Workspace")
    page.find("#review", "Your checkout has the whole change.")
    assert (repo / "app.py").read_text() == edited


def test_the_inbox_is_worked_through_by_keyboard_with_undo(page, api, repo):
    api.run_now(api.create(reporting(found("a", "high"), found("b")), name="Audit", workspace=str(repo)))
    page.goto("/inbox")

    page.press("jjd")
    page.find("dialog [name=reason]:focus")
    page.press("It is intended.", Keys.ENTER)
    page.find("#findings a:focus", "Trouble with b")
    page.press("r")
    page.find("#view", "Nothing needs you")
    page.press("z")
    assert "Trouble with a" not in page.find("#findings", "Trouble with b").text

    page.goto("/findings?state=dismissed")
    page.find("#findings", "It is intended.")


def test_many_windows_share_one_stream_also_after_the_first_has_closed(browser, page, api, signals):
    go, last = signals / "go", signals / "last"
    steps = {"say": "One "}, {"wait_for": str(go)}, {"say": "two "}, {"wait_for": str(last)}, {"say": "three"}
    run = api.start(api.create(script(*steps), agent="fake", allowed_paths=[str(signals)]))
    path = f"/runs/{run['id']}"
    page.goto(path)
    first, *others = browser.current_window_handle, *(page.open_window(path) for _ in range(WINDOWS - 1))

    def each_shows(windows, text):
        for window in windows:
            browser.switch_to_window(window, focus=False)
            assert not browser.execute_script("return document.hidden")
            page.find(".markdown", text)
            browser.execute_script(STOP_TIMERS, sandbox=None)

    each_shows([first, *others], "One")
    go.touch()
    each_shows([first, *others], "One two")
    page.close(first)
    last.touch()
    each_shows(others, "One two three")
