"""Every view, filled with markup from users and agents: it stays text, passes axe-core, and fits."""

from urllib.parse import quote

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import LIVE_MARKUP, MARKUP, PHONE, card, dashboard
from tests.support.fake_agent import script
from tests.support.plugins import add_template, make_plugin
from tests.support.waiting import eventually

MARKDOWN = f"""{MARKUP}

[link](javascript:alert(1)) ![a picture](/static/icon.svg)

| a |
|--:|
| 1 |

```py
# {MARKUP}
```"""
SMALL_WINDOW = {"width": 800, "height": 700}
FITS = """[...document.querySelectorAll('html, #view, #run-body, .dialog-body')]
    .every(pane => pane.scrollWidth <= pane.clientWidth)"""
# A pane that hides its overflow would pass the check above, with its buttons out of reach.
OFF_THE_SCREEN = """[...document.querySelectorAll('button, .button, input, select, textarea, nav a')]
    .filter(each => each.checkVisibility() && each.getBoundingClientRect().right > innerWidth + 1)
    .map(each => each.outerHTML.slice(0, 100))"""
REPEATED_IDS = """[...document.querySelectorAll('[id]')]
    .filter(each => document.getElementById(each.id) !== each).map(each => each.id)"""


@pytest.fixture
def views(api, repo, tmp_path):
    plugin = make_plugin(tmp_path / "plugin", manifest={"name": MARKUP, "description": MARKUP})
    add_template(plugin / "automations", "marked", f"A {MARKUP}")
    (plugin / f"automations/{MARKUP}.automation.md").write_text(MARKUP)
    api.post("/plugins/add", json={"location": str(plugin)})
    workspace = repo.rename(repo.with_name(MARKUP))
    fields = {"name": MARKUP, "agent": "fake", "workspace": str(workspace), "isolation": "worktree"}
    write = {"write": f"{MARKUP}.md", "text": f"{MARKUP}\n"}
    steps = [
        {"plan": [MARKUP]},
        {"think": MARKUP},
        {"stderr": MARKUP},
        write,
        {"run": MARKUP},
        {"say": MARKDOWN},
        {"usd": 1},
    ]
    checked = {"check_command": "cat ./*.md; exit 1", "approval_wait_seconds": 0, "plugins": [str(plugin)]}
    automation = api.create(
        script(*steps), permission="edit", enabled=True, trigger={"kind": "daily"}, **fields, **checked
    )
    api.put(f"/automations/{automation['id']}/notes", json={"notes": f"</textarea>{MARKUP}"})
    failed, asking = api.run_now(automation), api.start(api.create(script(write), permission="ask", **fields))
    api.run_now(api.create(f"echo done # </textarea>{MARKUP}", check_command="true"))
    eventually(lambda: api.read("/approvals")["items"])
    return [
        *(
            "/",
            "/welcome",
            "/repositories",
            "/inbox",
            "/timeline",
            "/activity",
            "/plugins",
            "/hosts",
            "/settings",
            "/chat",
            "/automations/new",
        ),
        *(f"/repositories/{part}?folder={quote(str(workspace))}" for part in ("one", "add")),
        *(f"/automations/{automation['id']}{part}" for part in ("", "/notes", "/edit")),
        *(f"/runs/{failed['id']}{part}" for part in ("", "/changes", "/activity")),
        f"/runs/{asking['id']}",
    ]


def faults_of(page):
    found = Axe().run(page).response["violations"]
    faults = [
        (each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
    ]
    if page.locator(LIVE_MARKUP).count():
        faults.append("markup became live")
    return faults + overflow_of(page) + page.evaluate(REPEATED_IDS)


def overflow_of(page):
    return ([] if page.evaluate(FITS) else ["too wide"]) + page.evaluate(OFF_THE_SCREEN)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_view_is_safe_accessible_and_fits(browser, api, views, theme):
    faults = {}
    with dashboard(browser, api, color_scheme=theme, viewport=SMALL_WINDOW) as page:
        for view in views:
            assert page.goto(view).ok, view
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            expect(page.locator("#cards")).to_contain_text(MARKUP)
            faults[view] = faults_of(page)
            page.set_viewport_size(PHONE)
            faults[f"{view} on a phone"] = overflow_of(page)
            page.set_viewport_size(SMALL_WINDOW)

        card(page, MARKUP).first.get_by_role("button", name="More Actions").click()
        faults["menu"] = faults_of(page)
        page.get_by_role("menuitem", name="Delete").click()
        expect(page.locator("#question")).to_contain_text(f"{MARKUP}”? Its history goes too")
        expect(page.locator("#question")).to_contain_text("1 unreviewed change")
        faults["question"] = faults_of(page)
        page.keyboard.press("Escape")
        page.keyboard.press("F1")
        expect(page.get_by_role("option", name=f"Run Now: {MARKUP}").first).to_be_attached()
        faults["palette"] = faults_of(page)

    assert {view: found for view, found in faults.items() if found} == {}
