"""Improve a number, from its template to its plot."""

from playwright.sync_api import expect

from tests.support.browser import fill_dialog
from tests.support.repositories import commit


def test_a_measure_is_asked_for_and_its_attempts_are_listed_and_plotted(page, api, repo):
    commit(repo, "lines", "1\n2\n3\n")
    page.expected_refusals.append(422)
    page.goto("/automations/new?template=improve-a-number")
    fill_dialog(page, workspace=str(repo), agent="script", attempts=2)
    fill_dialog(page, prompt="echo Shorter; [ $DAWNRUN_ATTEMPT = 2 ] && echo 4 >> lines || sed -i 1d lines")
    page.get_by_role("button", name="Create", exact=True).click()
    expect(page.locator("[name=measure_command]")).to_be_focused()
    fill_dialog(page, measure_command="wc -l < lines")
    page.get_by_role("button", name="Create", exact=True).click()
    page.wait_for_url("/automations/1")

    run = api.run_now({"id": 1})

    assert (run["measure_before"], run["measure_after"]) == (3, 2)
    expect(page.locator("#measure title")).to_contain_text("from 3 to 2")
    page.goto("/runs/1/changes")
    expect(page.locator("#attempts li")).to_contain_text(["Kept Shorter From 3 to 2.", "Undone"])
