import httpx
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.automation_files import write_automation
from tests.support.browser import card, choose_action, create_and_arrive, fill_dialog
from tests.support.plugins import make_plugin
from tests.support.repositories import commit, make_repository


def test_several_folders_make_one_card_with_one_edit_and_a_grid(page, api, tmp_path):
    first, *others = (make_repository(tmp_path / name) for name in ("api", "web", "docs"))
    commit(others[0], "broken")
    page.goto("/automations/new")
    fill_dialog(page, name="Audit", prompt="test ! -e broken", workspace=first, agent="script")
    page.get_by_text("Add more folders").click()
    fill_dialog(page, another_workspace=others[0])
    page.keyboard.press("Enter")
    expect(page.get_by_label("More folders")).to_have_value(str(others[0]))
    fill_dialog(page, another_workspace=others[1])
    create_and_arrive(page)

    card(page, "Audit").get_by_role("button", name="Run All").click()
    rows = page.get_by_role("list", name="The last outcomes").get_by_role("listitem")
    expect(rows).to_contain_text(["Completed", "Failed", "Completed"])
    assert [each["id"] for each in Axe().run(page).response["violations"]] == []

    page.get_by_role("main").get_by_role("link", name="Edit").click()
    fill_dialog(page, prompt="echo all")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(card(page, "Audit")).to_contain_text("echo all")
    page.goto("/automations/2/edit")
    fill_dialog(page, prompt="echo own")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(rows.nth(1)).to_contain_text("Differs in: prompt")
    assert [each["prompt"] for each in api.read("/automations")["items"]] == [
        "echo all",
        "echo own",
        "echo all",
    ]

    file = write_automation(tmp_path / "files", "digest", enabled=True)
    api.post("/files/apply", json={"path": str(file)}).raise_for_status()
    choose_action(page, "digest", "Disable")
    expect(card(page, "digest")).to_contain_text("Differs from digest.dawnrun.md")


def save(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Save", exact=True).click()


def test_a_group_is_not_its_first_member(page, api, tmp_path):
    folders = [str(make_repository(tmp_path / name)) for name in ("api", "web", "docs")]
    commit(tmp_path / "web", "Makefile", "test:\n\ttrue\n")
    api.post("/plugins/add", json={"location": str(plugin := make_plugin(tmp_path / "plugin"))})
    fields = {
        "name": "Fix",
        "prompt": "For all",
        "agent": "fake",
        "plugins": [str(plugin)],
        "repair_turns": 2,
    }
    fields |= {"isolation": "worktree", "permission": "edit", "trigger": {"kind": "webhook"}, "enabled": True}
    api.post("/groups", json=fields | {"workspaces": folders}).raise_for_status()
    api.patch("/automations/1", json={"prompt": "Only here"})
    (plugin / "server.py").write_text("changed")

    page.goto("/")
    expect(card(page, "Fix").locator(".prompt")).to_have_text("For all")
    expect(card(page, "Fix").get_by_role("listitem").filter(has_text="Differs")).to_contain_text(["api"])
    card(page, "Fix").get_by_role("link", name="Fix").click()
    expect(page.locator("#dialog")).to_contain_text("api (prompt)")
    page.locator("#group-permissions > summary").click()
    page.locator("#dialog").get_by_role("button", name="Refresh").click()
    expect(page.locator("#dialog").get_by_text("Outdated")).to_have_count(0)
    fill_dialog(page, more_workspaces="\n".join(folders[1:]))
    save(page)

    saved = api.read("/automations")["items"]
    assert [(each["workspace"], each["enabled"]) for each in saved] == [
        *zip(folders, (False, True, True), strict=True)
    ]
    assert [(each["check_command"], each["repair_turns"]) for each in saved[1:]] == [
        ("make test", 2),
        (None, 2),
    ]
    expect(page.get_by_role("main")).not_to_contain_text("Outdated")
    expect(page.locator("#member-2")).to_contain_text(f"{api.url}/hooks/2")
    page.get_by_role("button", name="Show Secret for docs").click()
    url, secret = (page.get_by_label(name, exact=True).input_value() for name in ("Post to", "Secret"))
    assert httpx.post(url, headers={"Authorization": f"Bearer {secret}"}, trust_env=False).is_success
    assert url == f"{api.url}/hooks/3"


def test_a_duplicate_of_an_agents_edit_is_unreviewed_and_secrets_are_not_mistaken(page, api):
    page.expected_refusals = [422]
    api.put("/secrets/NPM_TOKEN", json={"value": "the-first-value"})
    api.post("/automations?by=agent", json={"name": "Publish", "prompt": "true", "agent": "script"})

    page.goto("/automations/new?duplicate=1")
    expect(page.locator("#dialog")).to_contain_text("An agent wrote the original")
    fill_dialog(page, secrets="npm_tokn", enabled=True)
    expect(page.locator("#secrets-hint")).to_contain_text("Write NPM_TOKEN if you meant that")
    create_and_arrive(page)
    expect(card(page, "Publish Copy")).to_contain_text("There is no secret npm_tokn")
    assert [api.read("/automations/2")[name] for name in ("needs_review", "enabled")] == [True, False]

    page.goto("/settings")
    page.get_by_label("Secret’s name").fill("NPM_TOKEN")
    page.get_by_label("Secret’s value").fill("the-second-value")
    page.keyboard.press("Enter")
    expect(page.locator("#add-secret")).to_contain_text("Replace it?")
    assert (api.ctx.folder.secrets / "NPM_TOKEN").read_text() == "the-first-value"
    page.get_by_role("button", name="Replace Its Value").click()
    expect(page.get_by_label("Secret’s value")).to_have_value("")
    assert (api.ctx.folder.secrets / "NPM_TOKEN").read_text() == "the-second-value"
