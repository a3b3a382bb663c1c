"""The dialog's folded groups, and its end date."""

from playwright.sync_api import expect

from app.automations import editing, templates
from tests.support.browser import fill_dialog
from tests.support.repositories import commit


def summary(page, group):
    return page.locator(f"#group-{group} [data-summary]")


def save(page, button="Save"):
    page.get_by_role("button", name=button, exact=True).click()


def test_each_group_sums_up_the_fields_that_apply(page, repo):
    page.goto("/automations/new?template=nightly-fix")
    expect(page.locator(".group[open]")).to_have_count(0)
    expect(summary(page, "when")).to_contain_text("only if the check fails · catches up after sleep")

    fill_dialog(page, check_command="make test", allowed_hosts="a.test\nb.test\nc.test", **{"budget.runs": 1})
    expect(summary(page, "check")).to_contain_text(
        "check: make test · the agent may run it · a second session reads it · 1 repair turn ·"
    )
    expect(summary(page, "permissions")).to_contain_text("reaches a.test, b.test and 1 more")
    expect(summary(page, "cost")).to_have_text("30 min a run · 1 run a day")

    fill_dialog(page, trigger="manual", target="chat", only_if_check_fails=False, resume=False)
    expect(summary(page, "when")).to_have_text("Every time it is triggered")
    expect(page.locator("[name=catch_up]")).to_be_hidden()
    expect(page.locator("[name=keep_changes]")).to_be_hidden()


def test_a_template_needs_only_a_folder(page, api, repo):
    commit(repo, "Makefile", "test:\n\ttrue\n")
    keys = [template.key for template in templates.built_in() if "attempts" not in template.settings]

    for number, key in enumerate(keys, 1):
        page.goto(f"/automations/new?template={key}")
        expect(page.locator("[name=workspace]")).to_be_focused()
        page.keyboard.insert_text(str(repo))
        page.keyboard.press("Enter")
        page.wait_for_url(f"/automations/{number}")

    assert [each["workspace"] for each in api.read("/automations")["items"]] == [str(repo)] * len(keys)


def test_an_end_date_with_no_time_ends_that_day(page, api):
    api.create(trigger={"kind": "daily"})
    page.goto("/automations/1/edit")

    fill_dialog(page, ends_at="2998-05-06")
    page.locator("[name=ends_at]").press("Backspace")
    save(page)
    expect(page.locator("[name=ends_at]")).to_be_focused()
    assert api.read("/automations/1")["revision"] == 1

    fill_dialog(page, ends_at="2998-05-06")
    save(page)
    page.wait_for_url("/automations/1")

    ends_at = editing.find(api.ctx, 1).definition.ends_at.astimezone(api.ctx.clock.zone())
    assert f"{ends_at:%F %T}" == "2998-05-06 23:59:59"
    page.goto("/automations/1/edit")
    expect(summary(page, "when")).to_contain_text("until 2998-05-06")
    expect(page.locator("[name=ends_at_time]")).to_have_value("")
