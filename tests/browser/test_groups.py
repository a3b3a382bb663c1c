from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.automation_files import write_automation
from tests.support.browser import card, choose_action, create_and_arrive, fill_dialog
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
    fill_dialog(page, prompt="echo own", only_this_folder=True)
    page.get_by_role("button", name="Save", exact=True).click()
    expect(rows).to_have_count(3)
    assert [each["prompt"] for each in api.read("/automations")["items"]] == [
        "echo all",
        "echo own",
        "echo all",
    ]

    file = write_automation(tmp_path / "files", "digest", enabled=True)
    api.post("/files/apply", json={"path": str(file)}).raise_for_status()
    choose_action(page, "digest", "Disable")
    expect(card(page, "digest")).to_contain_text("Differs from digest.dawnrun.md")
