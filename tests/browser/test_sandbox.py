"""The sandbox in the dashboard: choosing it, allowing what it blocked, and a machine that has none."""

import os
import shutil
from pathlib import Path

from playwright.sync_api import expect

from app.automations import preferences
from tests.support import defaults
from tests.support.browser import card, create_and_arrive, fill_dialog
from tests.support.repositories import commit
from tests.support.site import Site, fetch

LEVEL = '#dialog [name="permission"]'
ISOLATION = '#dialog [name="isolation"]'
MAKE = shutil.which("make")
INSTALL = "sudo apt-get install bubblewrap"


def test_a_worktree_proposes_auto_and_each_blocked_host_can_be_allowed(page, api, repo):
    with Site() as first, Site() as second:
        page.goto("/automations/new")
        fill_dialog(page, name="Look", prompt=fetch(first.url, second.url), workspace=repo, agent="script")
        fill_dialog(page, isolation="worktree")
        expect(page.locator(LEVEL)).to_have_value("auto")
        create_and_arrive(page)
        card(page, "Look").get_by_role("button", name="Run now").click()

        expect(page.locator("#refusal .callout")).to_have_count(2)
        page.locator("#refusal .callout", has_text=first.host).get_by_role("button").click()

        expect(page.locator("#refusal .callout", has_text=first.host)).to_contain_text("Allowed now")
    assert api.read("/automations/1")["allowed_hosts"] == [first.host]


def test_the_dialog_has_the_same_defaults_and_brings_the_sandbox_back_below_full(page, api, repo):
    page.goto("/automations/new")
    fill_dialog(page, **defaults.may_edit(repo))
    expect(page.locator("#dialog [name=check_command]")).to_have_value("make test")
    create_and_arrive(page)
    assert defaults.of(api.read("/automations/1")) == defaults.WITH_COMMANDS

    for level, sandbox in (("full", "off"), ("edit", "strict")):
        page.goto("/automations/1/edit")
        fill_dialog(page, permission=level)
        with page.expect_navigation():
            page.get_by_role("button", name="Save", exact=True).click()
        assert api.read("/automations/1")["sandbox"] == sandbox


def test_a_template_that_only_reads_gets_a_worktree_where_its_folder_allows_one(page, api, repo, tmp_path):
    commit(repo, "Makefile", "test:\n\ttrue\n")
    (plain := tmp_path / "plain").mkdir()

    for folders in ([(plain, "folder")], [(plain, "folder"), (repo, "worktree")]):
        page.goto("/automations/new?template=commit-digest")
        for folder, isolation in folders:
            fill_dialog(page, workspace=folder)
            expect(page.locator(ISOLATION)).to_have_value(isolation)
        create_and_arrive(page)

    saved = sorted(api.read("/automations")["items"], key=lambda each: each["id"])
    assert [(each["isolation"], each["permission"], each["check_command"]) for each in saved] == [
        ("folder", "read-only", None),
        ("worktree", "read-only", None),
    ]


def test_with_no_sandbox_the_dialog_gives_the_install_command_and_offers_off(no_sandbox, page, api, repo):
    page.goto("/automations/new")
    fill_dialog(page, name="Look", prompt="echo seen", workspace=repo, agent="script")
    expect(page.locator("#level")).to_contain_text(INSTALL)

    page.get_by_role("button", name="turn the sandbox off").click()

    expect(page.locator("#level")).to_contain_text("The sandbox is off")
    create_and_arrive(page)
    run = api.run_now({"id": 1})
    assert (run["output"], run["sandbox"]) == ("seen\n", "off")


def test_with_no_sandbox_add_repository_says_so_before_it_does_without(no_sandbox, page, api, repo):
    commit(repo, "Makefile", "test:\n\ttrue\n")
    Path(os.environ["PATH"], "make").symlink_to(MAKE)
    page.goto(f"/repositories/add?folder={repo}")
    expect(page.locator("#add-repositories")).to_contain_text(INSTALL)

    page.get_by_role("checkbox", name="Nightly tests").check()
    page.get_by_role("button", name="Create Without the Sandbox").click()

    expect(page.locator("#repositories")).to_contain_text("Passing")
    assert {each["sandbox"] for each in api.read("/automations")["items"]} == {"off"}


def test_with_no_sandbox_the_assistant_chats_only_if_the_user_does_without_one(no_sandbox, page, api):
    unasked = api.post("/chats", json={"prompt": "Hello", "agent": "fake"}).json()
    assert api.finish(unasked)["reason"] == "sandbox_unavailable"
    page.goto("/chat")
    expect(page.locator("#new-chat")).to_contain_text(INSTALL)
    page.get_by_label("Message").fill("Hello")

    page.get_by_role("button", name="Send Without the Sandbox").click()

    expect(page.locator(".markdown").last).to_have_text("OK")


def test_the_notice_of_upgraded_sandboxes_stands_until_it_is_dismissed(page, api):
    ids = [api.create(name="Digest")["id"], api.create(name="Deploy", permission="full")["id"]]
    preferences.change(api.ctx, upgraded_sandboxes=ids)
    page.goto("/inbox")
    expect(page.locator("#notices")).to_contain_text("These have the sandbox off: Deploy.")

    page.locator("#notices").get_by_role("button", name="Dismiss").click()

    expect(page.locator("#view")).to_contain_text("Nothing needs you")
