"""Reviewing a change in the Changes tab."""

import re

from playwright.sync_api import expect

from tests.support.browser import MARKUP, PHONE, dashboard, fill_dialog
from tests.support.fake_agent import script
from tests.support.repositories import add_remote, commit, git
from tests.support.waiting import eventually

CODE = "".join(f"value_{number} = {number}\n" for number in range(1, 31))
EDITS = {
    "package-lock.json": "{}\n" * 1500,
    "résumé 日本.md": f"{MARKUP}\n",
    "src/app.py": CODE.replace("= 20", "= 21"),
}


def reviewed_run(api, repo):
    commit(repo, "src/app.py", CODE)
    steps = script(*({"write": path, "text": text} for path, text in EDITS.items()), {"say": "Done."})
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    return api.run_now(api.create(steps, agent="fake", check_command="test ! -e newer.txt", **fields))


def section(page, path):
    return page.locator(".file").filter(has=page.get_by_role("button", name=path))


def comment(file, line, text, *, until=None):
    file.get_by_role("button", name=f"Comment on new line {line}", exact=True).click()
    if until:
        file.get_by_role("button", name=f"Comment on new line {until}", exact=True).click(modifiers=["Shift"])
    file.get_by_role("textbox").fill(text)


def test_a_change_is_read_commented_on_checked_again_and_applied_in_parts(page, api, repo):
    run = reviewed_run(api, repo)
    page.goto(f"/runs/{run['id']}/changes")
    code, lock = section(page, "src/app.py"), section(page, "package-lock.json")

    expect(page.locator("#repository")).to_have_text("repo")
    expect(page.locator("#file-list a")).to_have_text(["résumé 日本.md", "src/app.py", "package-lock.json"])
    expect(code.locator(".added mark")).to_have_text("21")
    expect(lock.locator("table")).to_have_count(0)
    editor = code.get_by_role("link", name="Open in Editor")
    expect(editor).to_have_attribute("href", re.compile(r"^vscode://file/.*/repo/src/app\.py:20$"))

    comment(code, 19, MARKUP, until=20)
    page.get_by_role("button", name="Side by Side").click()
    expect(code.locator("tr:has(.code.removed):has(.code.added)")).to_have_count(1)
    code.get_by_role("button", name="Add Comment").click()
    expect(code.locator("div.comment")).to_contain_text(f"src/app.py:19–20{MARKUP}")
    code.get_by_role("button", name="Show the Whole File").click()
    comment(code, 1, "A draft")
    code.get_by_role("textbox").press("Control+Enter")
    code.locator("div.comment", has_text="A draft").get_by_role("button", name="Edit Comment").click()
    fix = script({"write": "src/app.py", "text": CODE.replace("= 20", "= 22")}, {"say": "Mended."})
    code.get_by_role("textbox").fill(fix)
    code.get_by_role("button", name="Save Comment").click()
    expect(code.locator("div.comment").first).to_contain_text("Mended.")

    page.reload()
    page.get_by_role("button", name="Send 2 Comments").click()
    expect(code.locator(".added mark")).to_have_text("22")
    assert "src/app.py, lines 19 to 20:\n```diff\n value_19 = 19\n+value_20 = 21\n" in api.session(run)

    page.locator("#file-list").get_by_role("link", name="package-lock.json").click()
    lock.get_by_role("button", name="Show More").click()
    expect(lock.locator(".code.added")).to_have_count(1500)

    page.get_by_role("checkbox", name="Choose résumé 日本.md").check()
    page.get_by_role("button", name="Apply 1 File").click()
    expect(page.locator("#file-list .applied a")).to_have_text("résumé 日本.md")
    expect(page.locator(".run-facts")).not_to_contain_text("Checked")
    assert git(repo, "-c", "core.quotePath=false", "status", "--short") == '?? "résumé 日本.md"'

    commit(repo, "newer.txt")
    page.get_by_role("button", name="Refresh", exact=True).click()
    expect(page.locator("#check")).to_contain_text("Check failed")
    page.get_by_role("button", name="Apply to the Workspace").click()
    page.get_by_role("button", name="Apply", exact=True).click()
    expect(page.locator("#review")).to_contain_text("Your checkout has the whole change. Not Checked")
    assert "value_20 = 22" in (repo / "src/app.py").read_text()


def test_on_a_phone_a_diff_fits_and_takes_comments(browser, api, repo):
    run = reviewed_run(api, repo)
    with dashboard(browser, api, viewport=PHONE) as page:
        page.goto(f"/runs/{run['id']}/changes")
        code = section(page, "src/app.py")

        comment(code, 20, "Why?")
        code.get_by_role("button", name="Add Comment").click()

        expect(page.get_by_role("button", name="Send 1 Comment")).to_be_in_viewport(ratio=1)
        assert page.locator("#view").evaluate("view => view.scrollWidth <= view.clientWidth")
        code.get_by_role("button", name="Delete Comment").click()
        expect(page.locator(".comment")).to_have_count(0)


def test_a_lasting_branch_is_chosen_in_the_dialog(page, api, repo):
    page.get_by_role("link", name="New Automation").first.click()
    fields = {"target": "folder", "workspace": repo, "isolation": "branch", "permission": "edit"}
    fill_dialog(page, name="Steps", prompt="echo step >> steps.txt", agent="script", **fields)
    page.locator("#dialog").get_by_role("button", name="Create", exact=True).click()
    [automation] = eventually(lambda: api.read("/automations")["items"])

    page.goto(f"/runs/{api.run_now(automation)['id']}/changes")

    expect(page.locator("#review")).to_contain_text("The branch dawnrun/steps has exactly this change.")


def test_a_comment_that_is_not_added_yet_returns_after_a_reload(page, api, repo):
    run = reviewed_run(api, repo)
    page.goto(f"/runs/{run['id']}/changes")
    code, message = section(page, "src/app.py"), page.get_by_label("Message for the agent")
    comment(section(page, "résumé 日本.md"), 1, "Half a thought")
    comment(code, 19, "Why?", until=20)
    message.fill("See these.")

    page.reload()
    expect(code.get_by_label("Comment on lines 19 to 20")).to_have_value("Why?")
    code.get_by_role("button", name="Add Comment").click()
    expect(code.locator("div.comment")).to_contain_text("src/app.py:19–20Why?")

    page.goto("/")
    edit = script({"write": "résumé 日本.md", "text": "Other\n"}, {"say": "Done."})
    api.post(f"/runs/{run['id']}/follow-ups", json={"prompt": edit}).raise_for_status()
    eventually(lambda: "+Other" in api.get(f"/runs/{run['id']}/diff").text)
    page.go_back()
    expect(message).to_have_value("See these.\nrésumé 日本.md: Half a thought")
    expect(page.locator("form.comment")).to_have_count(0)


def test_a_change_is_merged_or_refused_with_a_reason(page, api, repo):
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    automation = api.create("touch $DAWNRUN_RUN_ID", **fields)
    merged, refused = api.run_now(automation), api.run_now(automation)

    page.goto(f"/runs/{merged['id']}/changes")
    page.get_by_role("button", name="Apply to the Workspace").click()
    page.get_by_role("button", name="Apply", exact=True).click()
    expect(page.locator("#whereabouts")).to_contain_text("Your checkout has the whole change.")
    page.get_by_role("button", name="Merge into main").click()
    expect(page.locator("#question")).to_contain_text("not Checked")
    page.get_by_role("button", name="Merge", exact=True).click()
    expect(page.locator("#review")).to_contain_text("Committed to main")

    page.goto("/inbox")
    page.get_by_role("button", name="Discard").click()
    page.get_by_label("Why?").fill("Not <needed>.")
    page.keyboard.press("Enter")

    assert eventually(lambda: api.read(f"/runs/{refused['id']}/change")["reason"]) == "Not <needed>."
    assert git(repo, "log", "-1", "--format=%s") == f"Update {merged['id']}"


def test_a_pushed_branch_says_so_and_its_merge_is_counted(page, api, repo, tmp_path):
    add_remote(repo, tmp_path / "origin.git")
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    run = api.run_now(automation := api.create("touch new", check_command="true", **fields))
    page.goto(f"/runs/{run['id']}/changes")
    page.get_by_role("button", name="Keep as a Branch").click()
    expect(page.locator("#whereabouts")).to_contain_text("has exactly this change")

    page.get_by_role("button", name="Push Branch").click()
    page.get_by_role("button", name="Push", exact=True).click()

    expect(page.locator("#whereabouts")).to_contain_text("It is pushed.")
    expect(page.get_by_role("button", name="Push Branch")).to_be_hidden()
    api.post(f"/runs/{run['id']}/merge").raise_for_status()
    page.goto(f"/automations/{automation['id']}")
    expect(page.locator("#tally")).to_contain_text("1 merged, 0 refused, 0 ignored. Their cost is unknown.")
