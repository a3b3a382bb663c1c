"""A review through the JSON API."""

import pytest

from tests.support.fake_agent import script
from tests.support.github.driving import pointed_at, put_on_github
from tests.support.repositories import commit, git


@pytest.fixture
def settings(settings, hub):
    return pointed_at(hub, settings)


def test_a_comment_mends_a_failed_check_and_the_pull_request_is_offered(api, repo, widgets):
    put_on_github(repo, widgets)
    first = script({"write": "fix.txt", "text": "wrong\n"}, {"write": "uv.lock", "text": "1\n"})
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    run = api.run_now(api.create(first, agent="fake", check_command="grep right fix.txt", **fields))
    url = f"/runs/{run['id']}"

    def is_offered():
        return "Open Draft Pull Request" in api.get(f"{api.url}{url}/pull-request").text

    files = api.read(f"{url}/change")["files"]
    assert [(each["path"], each["is_generated"]) for each in files] == [("fix.txt", False), ("uv.lock", True)]
    assert not is_offered()

    mend = script({"write": "fix.txt", "text": "right\n"})
    kept, dropped = (
        api.post(f"{url}/comments", json={"path": "fix.txt", "line": 1, "text": text}).json() for text in "ab"
    )
    api.patch(f"{url}/comments/{kept['id']}", json={"text": mend})
    api.delete(f"{url}/comments/{dropped['id']}")
    assert [(each["quote"], each["text"]) for each in api.read(f"{url}/comments")["items"]] == [
        ("+wrong", mend)
    ]
    assert api.post(f"{url}/comments/send").status_code == 202
    mended = api.finish(run)
    assert (mended["status"], mended["checked"], is_offered()) == ("failed", True, True)

    assert api.post(f"{url}/check", json={"on_new_base": True}).status_code == 202
    assert api.finish(run)["checked"]
    assert api.read(f"{url}/turns")["items"][-1]["cause"] == "check_on_new_base"
    commit(repo, "fix.txt", "theirs\n")
    api.post(f"{url}/check", json={"on_new_base": True})
    assert api.finish(run)["checked"]
    assert "Both have changed fix.txt" in api.get(f"{api.url}{url}/changes").text

    git(repo, "reset", "--quiet", "--hard", "HEAD^")
    assert api.post(f"{url}/apply", json={"paths": ["no such file"]}).json()["field"] == "paths"
    applied = api.post(f"{url}/apply", json={"paths": ["fix.txt"]}).json()
    assert (applied["files_left"], applied["checked"], is_offered()) == (1, False, False)


def test_a_runs_page_stops_asking_for_what_an_edit_has_allowed(api, repo):
    steps = script({"run": "make audit"}, {"say": "I could not."})
    automation = api.create(
        steps, agent="fake", workspace=str(repo), permission="edit", approval_wait_seconds=0
    )
    page = f"{api.url}/runs/{api.run_now(automation)['id']}"
    assert "Allow it" in api.get(page).text

    api.patch(f"/automations/{automation['id']}", json={"allowed_commands": ["make audit"]})

    assert "Allow it" not in api.get(page).text
