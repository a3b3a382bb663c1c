"""A change that lies on another host is checked and read there."""

from app.runs import upkeep
from app.runs.review import diffs
from tests.support.repositories import commit, git
from tests.support.waiting import eventually


def test_check_again_and_the_whole_file_reach_the_worker(api, workers, repo):
    workers.start()
    commit(repo, "a.txt", "first line\n" + "line\n" * 20)
    place = {"workspace": str(repo), "isolation": "worktree", "permission": "auto", "host": "box"}
    run = api.run_now(api.create("echo more >> a.txt", check_command="test -e newer.txt", **place))
    url, today = f"/runs/{run['id']}", commit(repo, "newer.txt")

    api.post(f"{url}/check", json={"on_new_base": True}).raise_for_status()

    assert ((after := api.finish(run))["checked"], after["base_commit"]) == (True, today)
    [file] = diffs.files_of(api.ctx, run["id"])
    assert diffs.lines_of(api.ctx, run["id"], file, whole=True)[0].text == "first line"
    assert api.read(f"{url}/places")["folder"].endswith("/repo")


def test_upkeep_and_merge_reach_the_worker(api, workers, repo):
    workers.start()
    place = {"workspace": str(repo), "isolation": "worktree", "permission": "auto", "host": "box"}
    automation = api.create("touch $DAWNRUN_RUN_ID", check_command="true", **place)
    by_hand, by_merge = api.run_now(automation), api.run_now(automation)
    today = commit(repo, str(by_hand["id"]), "")

    upkeep.Upkeep(api.ctx).tend()

    eventually(lambda: api.finish(by_merge)["base_commit"] == today)
    assert api.read(f"/runs/{by_hand['id']}/change")["state"] == "merged"
    newest = commit(repo, "newer.txt")
    api.post(f"/runs/{by_merge['id']}/merge").raise_for_status()
    api.finish(by_merge)
    assert git(repo, "log", "-1", "--format=%P %s") == f"{newest} Update {by_merge['id']}"
