import math

import pytest
from playwright.sync_api import expect

from tests.support.browser import LIVE_MARKUP, MARKUP, card, choose_action, create_and_arrive, fill_dialog
from tests.support.github import FakeGitHub, agent_routes
from tests.support.github.driving import on, pointed_at, put_on_github
from tests.support.waiting import eventually

TOOL = "github/issue_read"


@pytest.fixture
def widgets():
    with FakeGitHub() as hub:
        yield hub.repo("acme/widgets")


@pytest.fixture
def settings(settings, widgets):
    return pointed_at(widgets.hub, settings)


def in_the_cloud(api, **fields):
    cloud = {"repository": "acme/widgets", "tools": [TOOL]}
    return api.create("Tidy up.", name="Tidy", agent=None, cloud=cloud, enabled=True, **fields)


def tick(page, event):
    page.locator(f"[name=events][value={event}]").check()


def test_the_cloud_form_is_built_from_githubs_catalogs(page, widgets):
    widgets.writers_only = True
    widgets.hub.repo("acme/site", private=False)
    page.goto("/automations/new")
    fill_dialog(page, name="Triage", prompt="Triage it.", cloud=True, trigger="github")
    expect(page.get_by_label("Permissions", exact=False).first).to_be_hidden()
    page.get_by_text("Why 1 of your repositories is not offered").click()
    expect(page.locator("#repository-list li")).to_contain_text("acme/site: It is public")

    fill_dialog(page, **{"cloud.repository": "acme/widgets", "cloud.owner": "shared"})
    page.get_by_label("Read issue").check()
    expect(page.get_by_text("Disabled by your repository settings")).to_be_visible()
    expect(page.locator("[value=issue_reopened]")).to_be_hidden()
    tick(page, "issue_labeled")
    expect(page.get_by_label("Changed paths")).to_be_hidden()
    page.get_by_label("Labels added").fill("bug")
    create_and_arrive(page)

    expect(card(page, "Triage")).to_contain_text("Cloud")
    [saved] = widgets.automations.values()
    assert (saved["type"], saved["tools"], saved["enabled"]) == ("shared", [TOOL], True)
    assert saved["triggers"] == {"issue_labeled": {"labels": ["bug"]}}
    expect(page.get_by_role("button", name="Run now")).to_have_count(0)
    card(page, "Triage").get_by_role("button", name="More Actions").click()
    expect(page.get_by_role("menuitem")).to_have_text(
        ["Disable", "Show History", "Refresh", "Open on GitHub", "Delete"]
    )
    page.keyboard.press("Escape")
    page.keyboard.press("F1")
    expect(page.get_by_role("option").filter(has_text=": Triage")).to_have_text(
        [f"{verb}: Triage" for verb in ("Open History", "Edit", "Disable", "Refresh", "Delete")]
    )


def test_a_catalog_that_fails_offers_retry_and_empties_nothing(page, api, widgets):
    automation = in_the_cloud(api, trigger={"kind": "daily"})
    [saved] = widgets.automations.values()
    saved["triggers"]["discussion_opened"] = {}
    api.post("/cloud/refresh")
    widgets.hub.fail(503, "/available-tools", times=math.inf)
    page.goto(f"/automations/{automation['id']}/edit")
    expect(page.locator("#catalog")).to_contain_text("GitHub answered 503")
    expect(page.locator("#dialog")).to_contain_text("Also triggered by discussion opened")
    expect(page.get_by_label(TOOL)).to_be_checked()

    widgets.hub.recover()
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_label("Read issue")).to_be_checked()
    fill_dialog(page, time="09:10")
    expect(page.locator("#explanation")).to_contain_text("quarter hours")
    fill_dialog(page, time="09:15", name="Tidier")
    page.get_by_role("button", name="Save").click()

    expect(card(page, "Tidier")).to_contain_text("Daily at 09:15; discussion opened")
    assert (saved["tools"], "discussion_opened" in saved["triggers"]) == ([TOOL], True)


def test_a_cloud_run_is_followed_to_its_pull_request_and_takes_a_follow_up(page, api, widgets):
    in_the_cloud(api)
    card(page, "Tidy").get_by_role("button", name="Run now").click()
    expect(page.locator("#on-github")).to_contain_text("Queued on GitHub")
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)
    widgets.advance(*widgets.tasks, "waiting_for_user")
    expect(page.locator("#cause")).to_have_text("Needs input on GitHub")
    number = widgets.advance(*widgets.tasks, "completed", branch="copilot/tidy", pull=True)
    expect(page.get_by_role("link", name=f"Pull request #{number}")).to_be_visible()

    page.get_by_label("Follow-up").fill("Add a test.")
    page.get_by_label("Follow-up").press("Enter")

    expect(page.locator("#session")).to_contain_text("Posted as an @copilot comment")
    assert len(widgets.comments_on(number)) == 1


def test_only_the_account_is_asked_of_github_and_a_setting_hides_the_cloud(page, api, widgets):
    automation = in_the_cloud(api)
    widgets.hub.requests.clear()
    for path in ("/", f"/automations/{automation['id']}", "/timeline", "/automations/new", "/settings"):
        assert page.goto(path).ok
    page.get_by_role("button", name="Hide Cloud Controls").click()

    expect(card(page, "Tidy")).to_have_count(0)
    assert "Tidy" not in api.get(f"{api.url}/palette").text
    page.goto("/automations/new")
    expect(page.get_by_label("Run in the Cloud")).to_have_count(0)
    assert {request.path for request in widgets.hub.requests} <= {"/user"}


def test_a_local_automation_answers_an_issue_and_shows_polling_trouble(page, api, widgets):
    page.goto("/automations/new")
    fill_dialog(page, name="Greet", prompt="echo Thanks.", target="chat", agent="script", trigger="github")
    fill_dialog(page, repository="acme/widgets", **{"github_writes.comment": True})
    expect(page.locator("[value=sub_issue_added]")).to_be_hidden()
    tick(page, "issue_opened")
    create_and_arrive(page)
    expect(page.get_by_role("heading", name="Greet", level=1)).to_be_visible()

    number = widgets.open_issue()
    page.get_by_role("link", name="Completed").filter(has_text="repository event").click()

    expect(page.get_by_role("link", name="Issue opened: acme/widgets#1")).to_be_visible()
    assert len(widgets.comments_on(number)) == 1
    widgets.hub.fail(401, times=math.inf)
    expect(card(page, "Greet")).to_contain_text("Events cannot be read")
    choose_action(page, "Greet", "Disable")
    expect(card(page, "Greet")).not_to_contain_text("Events cannot be read")


def test_markup_from_github_stays_text(page, api, widgets, monkeypatch):
    def shows_it(path, where):
        page.goto(path)
        expect(page.locator(where)).to_contain_text("img src=x class=injected")
        expect(page.locator(LIVE_MARKUP)).to_have_count(0)

    monkeypatch.setitem(agent_routes.TOOLS, MARKUP, {"github/marked": (MARKUP, "read")})
    automation = in_the_cloud(api)
    run = api.start(automation)
    widgets.advance(*widgets.tasks, "failed", branch=MARKUP, error=MARKUP)
    widgets.add_automation(MARKUP, MARKUP)
    api.post("/cloud/refresh").raise_for_status()
    api.finish(run)
    shows_it("/", "#cards")
    shows_it(f"/runs/{run['id']}", "#cause")
    shows_it(f"/automations/{automation['id']}/edit", "#tools")

    local = api.create("Triage it.", name="Triage", agent="fake", enabled=True, trigger=on())
    widgets.open_issue(MARKUP, MARKUP)
    [answer] = eventually(lambda: api.read("/runs", automation_id=local["id"])["items"])
    shows_it(f"/runs/{answer['id']}", "#session")
    widgets.hub.fail(422, times=math.inf, message=MARKUP)
    shows_it(f"/automations/{automation['id']}/edit", "#catalog")


def test_saving_the_dialog_untouched_changes_no_github_setting(page, api, repo):
    trigger = on("pull_request_review_submitted", paths=["src/**", "*.md"], states=["approved"], query="fix")
    writes = {"comment": True, "labels": ["bug", "docs"], "pull_request": True}
    checked = {"workspace": str(repo), "isolation": "worktree", "check_command": "true"}
    for before in (
        api.create(trigger=trigger, github_writes=writes, **checked),
        api.create(trigger=on(include_non_writers=True), agent="copilot-cloud", base_branch="next"),
    ):
        page.goto(f"/automations/{before['id']}/edit")
        page.get_by_role("button", name="Save").click()
        page.wait_for_url(f"**/automations/{before['id']}")

        after = api.read(f"/automations/{before['id']}")
        assert after == before | {"revision": 2, "updated_at": after["updated_at"]}


def test_a_checked_change_becomes_a_draft_pull_request_from_its_tab(page, api, widgets, repo):
    put_on_github(repo, widgets)
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit", "check_command": "true"}
    run = api.run_now(api.create("echo fixed > fix.txt", **fields))
    page.goto(f"/runs/{run['id']}/changes")

    page.get_by_role("button", name="Open Draft Pull Request").click()
    page.get_by_role("button", name="Push and Open").click()

    link = page.get_by_role("link", name="Pull request", exact=True)
    expect(link).to_have_attribute("href", "https://github.example/acme/widgets/pull/1")
