"""Drop, import, export, templates and plugins."""

from pathlib import Path

from playwright.sync_api import expect

from app.automations import plugin_copies
from app.context import open_context
from app.system.clock import Clock
from tests.support.browser import card, choose_action, dashboard, fill_dialog
from tests.support.plugins import SERVER_NAME, TEMPLATE_NAME, add_template, make_plugin, write
from tests.support.servers import serving

CASES = Path(__file__).parents[1] / "cases/blueprints"
CARRYING = """files => {
    const transfer = new DataTransfer();
    for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
    return transfer;
}"""


def create_in_chat(page):
    fill_dialog(page, target="chat")
    page.get_by_role("button", name="Create", exact=True).click()


def test_dropped_files_are_reviewed_one_after_another_and_saved_only_by_create(page, api):
    page.expected_refusals = [422]
    names = [
        f"{name}.automation.md" for name in ("notepad-bom-crlf", "carries-permissions", "unquoted-colon")
    ]
    files = {
        "dataTransfer": page.evaluate_handle(
            CARRYING, [[name, list((CASES / name).read_bytes())] for name in names]
        )
    }

    page.dispatch_event("main", "dragover", files)
    expect(page.locator("#drop-overlay")).to_be_visible()
    page.dispatch_event("main", "drop", files)

    expect(page.locator("#dialog [name=name]")).to_have_value("Stale reviews")
    expect(page.locator("#drop-overlay")).to_be_hidden()
    expect(page.get_by_label("Enabled")).not_to_be_checked()
    expect(page.locator("#agent")).not_to_have_value("script")
    page.get_by_role("button", name="Cancel").click()

    expect(page.locator("#dialog [name=name]")).to_have_value("Reviews: stale ones")
    expect(page.locator(".toast.error")).to_contain_text("carries-permissions.automation.md")
    assert api.read("/automations")["items"] == []
    create_in_chat(page)

    expect(card(page, "Reviews: stale ones")).to_contain_text("Daily at 08:30")
    assert [each["enabled"] for each in api.read("/automations")["items"]] == [False]


def test_an_exported_file_imports_with_the_same_meaning(page, api, tmp_path):
    page.expected_refusals = [422]
    api.create(
        "Look: «here»",
        name="Wait... done",
        agent="fake",
        trigger={"kind": "weekly", "day": "sun", "time": "18:05"},
    )
    api.create(name="Abroad", trigger={"kind": "cron", "expression": "0 9 * * *", "zone": "Pacific/Chatham"})
    choose_action(page, "Abroad", "Export")
    expect(page.locator(".toast.error")).to_contain_text("Pacific/Chatham")

    with page.expect_download() as download:
        choose_action(page, "Wait... done", "Export")
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Import Automation").click()
    chooser.value.set_files(file)
    create_in_chat(page)

    expect(card(page, "Wait... done")).to_have_count(2)
    original, _, imported = api.read("/automations")["items"]
    assert (imported["prompt"], imported["trigger"]) == (original["prompt"], original["trigger"])


def test_templates_start_expanded_fill_in_the_dialog_and_collapse_once_there_are_automations(page):
    page.get_by_role("link", name="Weekly changelog").click()

    expect(page.locator("[name=trigger]")).to_have_value("weekly")
    expect(page.get_by_label("Enabled")).not_to_be_checked()
    create_in_chat(page)

    expect(card(page, "Weekly changelog")).to_be_visible()
    expect(page.locator(".template:visible")).to_have_count(0)


def test_the_marker_shows_a_new_plugin_template_until_it_is_seen_also_across_restarts(
    browser, settings, tmp_path
):
    plugin = make_plugin(tmp_path / "plugin")
    with open_context(settings, Clock()) as ctx, serving(ctx) as api:
        api.create()
        with dashboard(browser, api) as page:
            page.goto("/plugins")
            page.get_by_label("Local folder").fill(str(plugin))
            page.get_by_role("button", name="Add Folder").click()
            expect(page.get_by_label("New templates")).to_be_visible()

            page.get_by_text("Templates from Plugins").click()
            expect(page.get_by_role("link", name=TEMPLATE_NAME)).to_contain_text("Plugin")
            expect(page.locator(".new-marker")).to_have_count(0)

    with open_context(settings, Clock()) as ctx, serving(ctx) as api, dashboard(browser, api) as page:
        expect(page.locator("#plugin-templates .template")).to_have_count(1)
        expect(page.locator(".new-marker")).to_have_count(0)

        add_template(plugin / "automations", "evening", "Evening report")
        page.goto("/plugins")
        expect(page.get_by_label("New templates")).to_be_visible()
        page.get_by_role("button", name="Disable").click()
        expect(page.locator("#plugin-templates .template")).to_have_count(0)


def test_an_outdated_copy_is_refreshed_with_one_click(page, api, tmp_path):
    plugin = make_plugin(tmp_path / "plugin")
    api.post("/plugins/add", json={"location": str(plugin)})
    page.goto("/automations/new")
    fill_dialog(page, prompt="Hello", plugins=True)
    create_in_chat(page)
    expect(card(page, "Hello")).to_be_visible()

    (plugin / "server.py").write_text("changed")
    page.reload()
    page.get_by_role("button", name="Refresh", exact=True).click()

    expect(page.get_by_text("Outdated")).to_have_count(0)


def test_a_marketplaces_plugin_comes_with_its_template_and_stays_with_a_duplicate(page, api, tmp_path):
    plugin = make_plugin(tmp_path / "shelf/tools")
    write(tmp_path / "shelf/marketplace.json", '{"plugins": [{"name": "tools", "source": "./tools"}]}')
    page.goto("/plugins")
    page.get_by_label("Local folder").fill(str(tmp_path / "shelf"))
    page.get_by_role("button", name="Add Folder").click()
    expect(page.locator(".toast")).to_contain_text("marketplace of 1 plugin")
    page.get_by_role("button", name="Add tools").click()
    expect(page.locator(".offers")).to_contain_text("Added")

    page.get_by_role("link", name=TEMPLATE_NAME).click()
    expect(page.locator("[name=allowed_tools]")).to_have_value("")
    page.get_by_role("checkbox", name=f"Allow all tools of its MCP server {SERVER_NAME}").check()
    create_in_chat(page)
    page.wait_for_url("/automations/1")
    api.post("/plugins/remove", json={"location": str(plugin)}).raise_for_status()
    choose_action(page, TEMPLATE_NAME, "Duplicate")
    page.get_by_role("button", name="Create", exact=True).click()
    page.wait_for_url("/automations/2")

    for saved in api.read("/automations")["items"]:
        assert (saved["plugins"], saved["allowed_tools"]) == ([str(plugin)], [f"{SERVER_NAME}/*"])
        assert [copy.name for copy in plugin_copies.states(api.ctx, saved["id"])] == ["team-tools"]
