"""A server and real worker processes, with nothing going wrong."""

from pathlib import Path

import pytest

from app.automations import preferences, targets
from app.core.permissions.actions import Permission
from app.core.problems import Conflict, Unavailable
from app.hosts import inventory
from app.maintenance.workers import remove_worker
from app.runs.review import actions as review
from tests.hosts.workers import stop
from tests.support import plugins
from tests.support.fake_agent import script
from tests.support.site import Site, fetch
from tests.support.waiting import eventually


def look(api, run):
    return api.read(f"/runs/{run['id']}")


def test_a_worker_reports_itself_and_runs_under_its_own_policy(api, workers):
    workers.start()
    automation = api.create("echo $LOGNAME", host="box")

    local, box = api.read("/hosts")["items"]
    assert (local["name"], box["name"], box["online"], box["workers"][0]["slots"]) == (
        "local",
        "box",
        True,
        4,
    )
    offered = {agent["id"] for agent in api.read("/agents", host="box")["items"]}
    assert "remote" in offered and "fake" not in offered
    assert api.run_now(automation)["output"] == "one\n"

    (workers.home("one") / "policy.toml").write_text("not toml")
    assert api.run_now(automation)["reason"] == "policy"
    assert api.run_now(api.create())["status"] == "completed"


def test_a_workspace_is_checked_on_its_host_even_while_every_seat_is_taken(api, workers, repo):
    workers.start(seats=1)
    busy = api.start(api.create("sleep 100", host="box"))
    eventually(lambda: look(api, busy)["status"] == "running")
    draft = {"prompt": "ls", "agent": "script", "host": "box"}

    refused = api.post("/automations", json=draft | {"workspace": str(workers.home("one"))})
    unknown = api.post("/automations", json=draft | {"host": "nowhere"})

    assert (refused.status_code, refused.json()["field"]) == (422, "workspace")
    assert "own data folder" in refused.text
    assert unknown.status_code == 422 and "local, box" in unknown.text
    assert inventory.describe_folder(api.ctx, "box", str(repo)) == inventory.describe_folder(
        api.ctx, "local", str(repo)
    )
    choices = inventory.choices(api.ctx, "box", "remote", Permission.READ_ONLY)
    assert choices == inventory.choices(api.ctx, "local", "fake", Permission.READ_ONLY)


def test_live_output_approvals_plugins_and_stop_work_across_hosts(api, workers, tmp_path):
    workers.start()
    plugin = plugins.make_plugin(tmp_path / "plugin")
    api.ctx.settings.plugin_locations = [plugin]
    call = {"mcp": plugins.SERVER_NAME, "tool": plugins.TOOL_NAME, "arguments": {}}
    prompt = script(call, {"say": "Halfway"}, {"sleep": 100})
    automation = api.create(prompt, agent="remote", host="box", permission="ask", plugins=[str(plugin)])
    plugin.rename(tmp_path / "gone")
    run = api.start(automation)

    [approval] = eventually(lambda: api.read("/approvals")["items"])
    api.post(f"/approvals/{approval['id']}", json={"decision": "allow"}).raise_for_status()
    eventually(lambda: api.session(run).count("Halfway") == 2)
    api.post(f"/runs/{run['id']}/stop").raise_for_status()

    assert api.finish(run)["status"] == "cancelled"
    assert plugins.TOOL_ANSWER in api.get(f"/runs/{run['id']}/events").text


def test_follow_ups_and_reviews_reach_the_worker_that_had_the_run(api, workers, repo):
    first = workers.start("one")
    place = {"workspace": str(repo), "isolation": "worktree", "permission": "auto"}
    prompt = script({"run": "echo $LOGNAME >> who.txt"}, {"say": "Done."})
    run = api.run_now(api.create(prompt, agent="remote", host="box", **place))
    stop(first)
    workers.start("two")

    with pytest.raises(Unavailable, match="offline"):
        review.apply(api.ctx, run["id"])
    targets.follow_up(api.ctx, run["id"], prompt)
    eventually(lambda: "waits until it is back" in api.session(run))
    workers.start("one")
    api.finish(run)
    assert "+one\n+one\n" in api.get(f"/runs/{run['id']}/diff").text
    review.apply(api.ctx, run["id"])

    assert (repo / "who.txt").read_text() == "one\none\n"
    assert api.session(run).count("waits until it is back") == 1
    with pytest.raises(Conflict, match="no change"):
        review.discard(api.ctx, run["id"])


def test_a_run_for_an_offline_host_waits_visibly_and_through_a_pause(api, workers):
    stop(workers.start())
    automation = api.create(host="box", enabled=True)
    copy = api.create(host="local", enabled=True)
    api.patch(f"/automations/{automation['id']}", json={"prompt": "echo later"}).raise_for_status()
    run = api.start(automation)
    assert "'box', which is offline" in eventually(lambda: look(api, run)["message"])

    preferences.change(api.ctx, paused=True)
    workers.start()
    # By the time that it answers a call, it has looked at the queue too.
    inventory.complete_path(api.ctx, "box", "/")
    assert (look(api, run)["status"], look(api, run)["message"]) == ("pending", None)
    preferences.change(api.ctx, paused=False)

    assert api.finish(run)["output"] == "later\n"
    assert all(api.read(f"/automations/{each['id']}")["enabled"] for each in (automation, copy))


def test_a_worker_removes_the_folders_of_deleted_runs(api, workers):
    worker = workers.start()
    automation = api.create(host="box")
    folder = workers.home("one") / "runs" / str(api.run_now(automation)["id"])
    api.delete(f"/automations/{automation['id']}").raise_for_status()
    stop(worker)
    assert folder.exists()

    workers.start()

    eventually(lambda: not folder.exists())


def test_removing_a_worker_that_is_gone_lets_its_automations_be_deleted(api, workers, repo):
    worker = workers.start()
    place = {"workspace": str(repo), "isolation": "worktree", "permission": "auto"}
    automation = api.create("echo new > new.txt", host="box", **place)
    api.run_now(automation)
    worker_id = api.read("/hosts")["items"][1]["workers"][0]["id"]
    with pytest.raises(Conflict, match="online"):
        remove_worker(api.ctx, worker_id)
    stop(worker)
    assert api.delete(f"/automations/{automation['id']}").status_code == 409

    api.delete(f"/workers/{worker_id}").raise_for_status()

    assert api.delete(f"/automations/{automation['id']}").status_code == 204


def test_a_worker_holds_a_strict_run_in_its_own_sandbox(api, workers, repo):
    (key := Path.home() / "key").write_text("made-up")
    workers.start()
    with Site("open") as named, Site("closed") as other:
        command = f"cat {key}; echo ${{WORKER-unset}}; touch {repo}/planted; {fetch(named.url, other.url)}"
        where = {"host": "box", "workspace": str(repo), "isolation": "worktree"}
        run = api.run_now(api.create(command, permission="auto", allowed_hosts=[named.host], **where))

    assert [text in run["output"] for text in ("made-up", "unset", "200 open")] == [False, True, True]
    assert (other.requests, (repo / "planted").exists()) == ([], False)
    assert {each["subject"] for each in run["refusals"]} == {other.host, str(key)}
    allowed = api.post(f"/runs/{run['id']}/allow-refused", json={"subjects": [other.host]}).json()
    assert (allowed["allowed_hosts"], allowed["allowed_paths"]) == ([named.host, other.host], [])
