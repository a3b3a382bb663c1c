"""A worker's writes to GitHub, which it makes with a token of its own."""

from tests.support.github.driving import put_on_github

FIX = {"isolation": "worktree", "permission": "edit", "check_command": "true", "host": "box"}


def test_a_worker_with_no_token_says_so_and_delivers_once_it_has_one(
    api, workers, hub, widgets, repo, monkeypatch
):
    put_on_github(repo, widgets)
    monkeypatch.setenv("DAWNRUN_GITHUB_URL", hub.url)
    worker = workers.start()
    writes = {"pull_request": True}
    run = api.run_now(api.create("echo fixed > fix.txt", workspace=str(repo), github_writes=writes, **FIX))
    assert run["reason"] == "write_failed"
    assert "The worker of the host 'box' has no GitHub token" in run["message"]
    worker.terminate()
    worker.wait()
    monkeypatch.setenv("DAWNRUN_GITHUB_TOKEN", hub.token)
    workers.start()

    retried = api.post(f"/runs/{run['id']}/writes/retry").json()

    assert (retried["status"], len(widgets.pulls)) == ("completed", 1)
