"""Several windows at once, and what each shows as it happens."""

from playwright.sync_api import expect

from tests.support.fake_agent import script

# One more than the connections that a browser allows to a host.
WINDOWS = 7


def test_many_visible_windows_stay_live_also_after_the_first_has_closed(page, api, signals):
    go, last = signals / "go", signals / "last"
    steps = {"say": "One "}, {"wait_for": str(go)}, {"say": "two "}, {"wait_for": str(last)}, {"say": "three"}
    runs = [
        api.start(api.create(script(*steps), agent="fake", allowed_paths=[str(signals)])) for _ in range(2)
    ]
    windows = [page, *(page.context.new_page() for _ in range(WINDOWS))]
    for number, window in enumerate(windows):
        # Only the stream may bring news, and not the look that a window takes now and then.
        window.add_init_script("window.setInterval = () => 0")
        window.goto(f"/runs/{runs[number % 2]['id']}")
        assert not window.evaluate("document.hidden")

    go.touch()
    for window in windows:
        expect(window.locator(".markdown")).to_have_text("One two")
    windows.pop(0).close()
    last.touch()

    for window in windows:
        expect(window.locator(".markdown")).to_have_text("One two three")
        expect(window.locator("#outcome")).to_have_text("Completed")


def test_an_open_notes_tab_shows_what_a_run_saves_but_keeps_what_is_typed(page, api):
    def save_by_a_run(notes):
        saves = {"mcp": "dawnrun-run", "tool": "save_notes", "arguments": {"notes": notes}}
        changes = {"prompt": script(saves, {"say": "Saved."})}
        api.patch(f"/automations/{automation['id']}", json=changes).raise_for_status()
        api.run_now(automation)

    automation = api.create(agent="fake")
    page.goto(f"/automations/{automation['id']}/notes")
    notes = page.locator("textarea[name=notes]")

    save_by_a_run("First")
    expect(notes).to_have_value("First")

    notes.fill("Mine")
    notes.blur()
    api.patch(f"/automations/{automation['id']}", json={"name": "Renamed"}).raise_for_status()
    expect(page.get_by_role("heading", level=1)).to_have_text("Renamed")
    expect(notes).to_have_value("Mine")


def test_history_shows_the_matching_words_as_they_are_typed(page, api):
    leak = api.run_now(api.create("echo 'The <b>pool</b> leaks a socket.'", name="Audit"))
    api.run_now(api.create("echo 'All is well.'", name="Digest"))

    page.get_by_role("searchbox", name="Search", exact=True).fill('"Leak pool')

    expect(page.locator(".run mark")).to_have_text(["pool", "leaks"])
    expect(page.locator(".run")).to_have_count(1)
    expect(page.locator(".run")).to_contain_text("The <b>pool</b> leaks a socket.")
    assert [run["id"] for run in api.read("/runs", q='"Leak pool')["items"]] == [leak["id"]]
