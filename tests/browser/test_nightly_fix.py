"""Nightly fix from the first page to an applied change."""

from playwright.sync_api import expect

from tests.support.browser import card, create_and_arrive, fill_dialog
from tests.support.fake_agent import script
from tests.support.repositories import commit, git

CHECK = '#dialog [name="check_command"]'


def open_template(page):
    page.locator("#built-in-templates").get_by_role("link", name="Nightly fix").click()
    expect(page.locator(CHECK)).to_be_visible()


def test_the_dialog_shows_what_it_detects_and_never_replaces_what_was_typed(page, repo, tmp_path):
    open_template(page)
    fill_dialog(page, workspace=repo)
    expect(page.locator("#detected")).to_contain_text("Found no setup or check command")

    commit(repo, "Makefile", "test:\n\ttrue\n")
    fill_dialog(page, base_branch="main")
    expect(page.locator(CHECK)).to_have_value("make test")

    fill_dialog(page, check_command="mine")
    with page.expect_response("**/dialog/commands"):
        fill_dialog(page, base_branch="")
    expect(page.locator(CHECK)).to_have_value("mine")
    page.get_by_role("button", name="Use the Detected Commands").click()
    expect(page.locator(CHECK)).to_have_value("make test")


def test_a_fix_is_tried_saved_checked_and_applied(page, repo):
    open_template(page)
    fix = script({"write": "fix.txt", "text": "fixed"}, {"say": "Fixed."})
    fill_dialog(
        page, prompt=fix, workspace=repo, setup_command="echo installing", check_command="cat fix.txt"
    )

    page.get_by_role("button", name="Try", exact=True).click()
    expect(page.locator("#trial-outcome")).to_contain_text("The check runs, and fails")
    expect(page.locator("#trial-output")).to_contain_text("No such file")
    create_and_arrive(page)
    card(page, "Nightly fix").get_by_role("button", name="Run now").click()

    expect(page.locator(".run-facts")).to_contain_text("The check now passes")
    git(repo, "switch", "-c", "topic")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator("#whereabouts")).to_contain_text("on the branch topic")
    page.get_by_role("button", name="Apply to the Workspace").click()
    expect(page.locator("#review")).to_contain_text("Your checkout has the whole change.")
    assert (repo / "fix.txt").read_text() == "fixed"


def test_a_run_with_a_warning_is_amber_everywhere(page, api, repo):
    commit(repo, "check.sh", "false\n")
    fields = {
        "workspace": str(repo),
        "isolation": "worktree",
        "permission": "edit",
        "check_command": "sh check.sh",
    }
    run = api.run_now(api.create("echo true > check.sh", name="Fix", **fields))

    for path, amber in {
        "/": ".run",
        "/inbox": ".run",
        "/timeline": ".timeline",
        "/automations/1": ".chart",
    }.items():
        page.goto(path)
        expect(page.locator(f"{amber} .is-warned")).to_have_count(1)
    expect(card(page, "Fix").locator(".strip .is-warned")).to_have_count(1)
    page.goto(f"/runs/{run['id']}")
    expect(page.locator("[data-warning]")).to_contain_text("check.sh")
    page.goto("/settings")
    expect(page.locator("#worktree-usage")).to_contain_text("in 1 worktree")


def test_a_failing_change_is_applied_only_on_purpose_and_a_follow_up_can_mend_it(page, api, repo):
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit", "agent": "fake"}
    write = {"write": "fix.txt", "text": "wrong"}
    run = api.run_now(api.create(script(write), check_command="grep right fix.txt", **fields))
    page.goto(f"/runs/{run['id']}/changes")

    page.get_by_role("button", name="Apply to the Workspace").click()
    expect(page.get_by_text("This change fails its check.")).to_be_visible()
    page.keyboard.press("Escape")
    api.post(f"/runs/{run['id']}/follow-ups", json={"prompt": script(write | {"text": "right"})})

    expect(page.locator("#outcome")).to_have_text("Failed, then mended")
    expect(page.locator("#cause")).to_contain_text("now passes")
    assert not (repo / "fix.txt").exists()
