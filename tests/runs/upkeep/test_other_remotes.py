"""Push Branch, to a plain remote, to a hook that answers as GitLab does, and to a real Gitea."""

import pytest

from app.runs.delivery import actions as delivery
from app.runs.review import actions
from tests.support import gitea
from tests.support.fake_agent import script
from tests.support.github.driving import deliver
from tests.support.parts_project import mend
from tests.support.repositories import add_remote, commit, git
from tests.support.waiting import eventually

ANSWER = "Mend the first part\n\nThanks @ada, é. Fixing #1.\n/merge\nSee a\\n/close"
GITLAB = """#!/bin/sh
i=0
while [ $i -lt "${GIT_PUSH_OPTION_COUNT:-0}" ]; do
  eval "printf '%s\\n' \\"\\$GIT_PUSH_OPTION_$i\\""; i=$((i + 1))
done > options
echo "View merge request for it:"; echo "  https://gitlab.example/acme/widgets/-/merge_requests/7"
"""


@pytest.fixture
def run(dawnrun, fixer):
    return dawnrun.run_now(fixer(script({"run": mend("a")}, {"say": ANSWER}), agent="fake"))


def keep_more(dawnrun, run, name):
    dawnrun.follow_up(run, script({"run": f"touch {name}"}, {"say": "Done."}))
    actions.keep_as_branch(dawnrun.ctx, run.id)
    return delivery.wait_for_push(dawnrun.ctx, run.id)


def test_a_plain_remote_gets_the_branch_and_its_later_commits_until_it_deletes_it(
    dawnrun, repo, run, tmp_path
):
    origin = add_remote(repo, tmp_path / "origin")

    assert delivery.open_pull_request(dawnrun.ctx, run.id) is None

    branch = dawnrun.change(run).branch
    assert git(origin, "for-each-ref", "--format=%(refname:lstrip=2)").split() == [branch, "main"]
    assert keep_more(dawnrun, run, "more") == "It is pushed."
    assert "more" in git(origin, "ls-tree", branch)
    git(origin, "branch", "-D", branch)
    assert "was deleted" in keep_more(dawnrun, run, "late")


def test_gitlab_gets_its_options_once_and_no_quick_action(dawnrun, repo, run, tmp_path):
    origin = add_remote(repo, tmp_path / "origin")
    git(origin, "config", "receive.advertisePushOptions", "true")
    git(origin, "config", "core.hooksPath", origin / "hooks")
    (origin / "hooks/post-receive").write_text(GITLAB)
    (origin / "hooks/post-receive").chmod(0o755)

    url = delivery.open_pull_request(dawnrun.ctx, run.id)

    *options, description = (origin / "options").read_text().replace("merge_request.", "").splitlines()
    assert (url, dawnrun.change(run).pull_request_url) == (
        "https://gitlab.example/acme/widgets/-/merge_requests/7",
    ) * 2
    assert options == ["create", "draft", "target=main", "title=Mend the first part"]
    assert description.startswith(f"description=**{run.evidence}**\\n\\nMend")
    assert not any(live in description for live in ("@ada", "Fixing #1", "\\n/"))
    assert keep_more(dawnrun, run, "more") == "Its pull request is up to date."
    assert (origin / "options").read_text() == ""


@pytest.mark.long
@pytest.mark.timeout(600)
def test_gitea_gets_one_draft_and_git_tells_when_it_is_merged(dawnrun, repo, run):
    with gitea.running_gitea() as api:
        address = api.post("/user/repos", json={"name": "widgets"}).json()["clone_url"]
        git(repo, "remote", "add", "origin", address.replace("//", f"//{gitea.USER}:{gitea.PASSWORD}@"))
        git(repo, "push", "--set-upstream", "origin", "main")
        pulls = f"/repos/{gitea.USER}/widgets/pulls"

        [url] = {delivery.open_pull_request(dawnrun.ctx, run.id) for _ in range(2)}
        assert keep_more(dawnrun, run, "more") == "Its pull request is up to date."

        [pull] = api.get(pulls).json()
        assert (pull["html_url"], pull["title"], pull["draft"]) == (url, "WIP: Mend the first part", True)
        assert pull["body"].replace("\u200b", "") == f"**{run.evidence}**\n\n{ANSWER}"
        assert pull["head"]["sha"] == git(repo, "rev-parse", dawnrun.change(run).branch)

        api.patch(f"{pulls}/1", json={"state": "closed"}).raise_for_status()
        commit(repo, "other")
        git(repo, "push")
        dawnrun.do_upkeep()
        deliver(dawnrun)
        assert (dawnrun.causes(run)[-1], api.get(pulls, params={"state": "open"}).json()) == ("refresh", [])

        api.patch(f"{pulls}/1", json={"state": "open", "title": "Mend it"}).raise_for_status()
        eventually(lambda: api.post(f"{pulls}/1/merge", json={"Do": "squash"}).is_success, seconds=60)
        dawnrun.do_upkeep()

    assert dawnrun.change(run).state == "merged"


def test_merge_keeps_a_pushed_branchs_commits_so_that_a_forge_sees_it(dawnrun, repo, run, merge, tmp_path):
    add_remote(repo, tmp_path / "origin")
    delivery.open_pull_request(dawnrun.ctx, run.id)
    commit(repo, "other")

    assert merge(run) == "merged"

    assert git(repo, "log", f"main..origin/{dawnrun.change(run).branch}") == ""
