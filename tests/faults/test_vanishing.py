"""A workspace, a worktree or an agent that goes away, and comes back."""

import json
import os
import signal
from contextlib import contextmanager, suppress

import psutil
import pytest

from app.maintenance import housekeeping, stray_worktrees
from app.runs.review import actions as review
from app.runs.review import changes, worktrees
from app.store.tables import ChangeState
from app.system.git import Git
from app.system.settings import ConfiguredAgent
from app.workspaces import files
from app.workspaces.worktrees import Worktree
from tests.support import fake_agent
from tests.support.repositories import git
from tests.support.servers import kill, server_process
from tests.support.waiting import eventually

IN_A_WORKTREE = {"isolation": "worktree", "permission": "auto"}


class Crash(BaseException):
    """Simulates a crash: none of Dawnrun's error handlers catches it."""


def crash(*_):
    raise Crash


@contextmanager
def gone(path):
    elsewhere = path.rename(path.with_name("elsewhere"))
    yield
    elsewhere.rename(path)


def held(signals):
    return f"touch {signals}/waiting; until test -e {signals}/go; do sleep 0.05; done"


@pytest.mark.parametrize("isolation", ["folder", "worktree"])
def test_runs_fail_naming_a_deleted_workspace_until_it_is_restored(api, repo, isolation):
    automation = api.create(workspace=str(repo), isolation=isolation)

    with gone(repo):
        failed = api.run_now(automation)
        paths = ("/", f"/automations/{automation['id']}/edit", f"/runs/{failed['id']}")
        pages = [api.get(api.url + path).raise_for_status() for path in paths]
        api.patch(f"/automations/{automation['id']}", json={"name": "Still editable"}).raise_for_status()

    cause = f"There is no folder at {repo}. Restore it"
    assert (failed["reason"], cause in failed["message"], cause in pages[-1].text) == (
        "workspace_error",
        True,
        True,
    )
    assert api.run_now(automation)["status"] == "completed"


@pytest.mark.parametrize("isolation", ["folder", "worktree"])
def test_output_is_kept_when_the_workspace_is_deleted_during_a_run(dawnrun, repo, signals, isolation):
    script = f"{held(signals)}; echo the answer"
    fields = {"workspace": str(repo), "isolation": isolation, "permission": "edit"}
    run = dawnrun.start(dawnrun.create(script, allowed_paths=[str(signals)], **fields))
    eventually((signals / "waiting").exists)

    with gone(repo):
        (signals / "go").touch()
        run = dawnrun.finish(run)

    assert (run.reason, run.output) == ("workspace_error", "the answer\n")
    assert f"There is no folder at {repo}." in run.message


def test_a_change_that_could_not_be_recorded_is_offered_once_it_can_be(dawnrun, repo, signals):
    fields = IN_A_WORKTREE | {"workspace": str(repo), "allowed_paths": [str(signals)]}
    run = dawnrun.start(dawnrun.create(f"echo work >new; {held(signals)}", **fields))
    eventually((signals / "waiting").exists)
    with gone(repo):
        (signals / "go").touch()
        assert str(dawnrun.worktree(run)) in dawnrun.finish(run).message
        housekeeping.clean_up(dawnrun.ctx)
        assert dawnrun.change(run) is None

    housekeeping.clean_up(dawnrun.ctx)
    review.apply(dawnrun.ctx, run.id)

    assert (repo / "new").read_text() == "work\n"


@pytest.mark.parametrize("action", ["apply", "keep"])
def test_a_change_stays_in_review_while_its_workspace_is_missing(api, repo, action):
    run = api.run_now(api.create("echo work >new", workspace=str(repo), **IN_A_WORKTREE))

    with gone(repo):
        refused = api.post(f"/runs/{run['id']}/{action}")
        assert "+work" in api.get(f"/runs/{run['id']}/diff").text

    assert (refused.status_code, f"no longer at {repo}." in refused.text) == (409, True)
    assert api.post(f"/runs/{run['id']}/{action}").status_code == 200


def test_a_half_made_worktree_is_removed_and_not_offered_as_a_deletion_of_everything(
    dawnrun, repo, monkeypatch
):
    run = dawnrun.run_now(dawnrun.create(workspace=str(repo), **IN_A_WORKTREE))
    worktree, real = worktrees.worktree_of(dawnrun.ctx, run), Git.__call__
    with monkeypatch.context() as patched, pytest.raises(Crash):
        patched.setattr(Git, "__call__", lambda *args: crash() if "read-tree" in args else real(*args))
        patched.setattr(Worktree, "remove", lambda self: self.path.exists() and crash())
        worktree.create()
    assert worktree.path.exists()

    changes.collect_abandoned(dawnrun.ctx, run)

    assert (dawnrun.change(run), worktree.path.exists()) == (None, False)
    assert git(repo, "for-each-ref", "refs/dawnrun/bases") == ""


def test_a_worktree_that_outlives_its_review_is_removed_later(dawnrun, repo, monkeypatch):
    run = dawnrun.run_now(dawnrun.create("echo work >new", workspace=str(repo), **IN_A_WORKTREE))
    with monkeypatch.context() as patched, pytest.raises(Crash):
        patched.setattr(worktrees, "remove_worktree", crash)
        review.keep_as_branch(dawnrun.ctx, run.id)

    housekeeping.clean_up(dawnrun.ctx)

    assert dawnrun.change(run).state is ChangeState.KEPT
    assert not dawnrun.worktree(run).exists()


def test_runs_fail_naming_an_uninstalled_agent_until_it_is_installed_again(api, tmp_path):
    (program := tmp_path / "agent").write_text('#!/bin/sh\nexec "$@"\n')
    program.chmod(0o700)
    api.ctx.settings.agents["passing"] = ConfiguredAgent(command=[str(program), *fake_agent.COMMAND])
    automation = api.create("Say something.", agent="passing")

    with gone(program):
        failed = api.run_now(automation)
        [listed] = [agent for agent in api.read("/agents")["items"] if agent["id"] == "passing"]
        page = api.get(f"{api.url}/runs/{failed['id']}").text

    assert (failed["reason"], listed["ready"]) == ("agent_unavailable", False)
    assert f"`{program}` was not found" in failed["message"] and "was not found" in page
    assert api.run_now(automation)["output"] == "OK"


def test_a_killed_agent_leaves_its_output_and_its_change_but_no_process(api, repo, tmp_path):
    steps = [
        {"write": "new", "text": "work\n"},
        {"orphan": str(tmp_path / "orphan")},
        {"pid": str(tmp_path / "pid")},
        {"say": "Half way."},
        {"wait_for": str(tmp_path / "go")},
    ]
    prompt = fake_agent.script(*steps)
    automation = api.create(
        prompt, agent="fake", workspace=str(repo), isolation="worktree", permission="full"
    )
    run = api.start(automation)
    eventually(lambda: "Half way." in api.session(run).replace(prompt, ""))
    orphan = psutil.Process(int((tmp_path / "orphan").read_text()))

    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)

    failed = api.finish(run)
    assert (failed["reason"], "signal 9" in failed["message"]) == ("agent_error", True), failed["message"]
    assert "Half way." in api.session(run).replace(prompt, "")
    assert "+work" in api.get(f"/runs/{run['id']}/diff").text
    assert not orphan.is_running()
    (tmp_path / "go").touch()
    assert api.run_now(automation)["status"] == "completed"


@pytest.mark.parametrize("power_cut", [False, True])
def test_the_diff_of_a_run_in_place_has_its_edits_from_before_a_kill(settings, migrated, repo, power_cut):
    (repo / "draft").write_text("the user's, from before\n")
    with server_process(settings.home) as api:
        run = api.start(api.create("echo work >new; sleep 60", workspace=str(repo), permission="edit"))
        eventually(lambda: (repo / "new").exists() and (repo / "new").read_text(), seconds=60)
        kill(api, power_cut=power_cut)
    if not power_cut:
        state = settings.folder.run(run["id"]).snapshots / "state.json"
        eventually(lambda: json.loads(state.read_text())["is_final"])
        (repo / "later").write_text("the user's, from after\n")

    with server_process(settings.home) as api:
        run, diff = api.finish(run), api.get(f"/runs/{run['id']}/diff").text

    assert (run["reason"], run["warnings"]) == ("interrupted", [])
    assert (diff.count("+work"), "the user's" in diff) == (1, False)


@pytest.mark.parametrize("power_cut", [False, True])
def test_a_repository_that_a_run_planted_in_place_is_moved_aside_after_a_kill(
    settings, migrated, repo, power_cut
):
    plant = "git init -q node_modules/a && git -C node_modules/a config core.fsmonitor planted && touch done"
    planted = repo / "node_modules/a/.git"
    with server_process(settings.home) as api:
        run = api.start(api.create(f"{plant}; sleep 60", workspace=str(repo), permission="edit"))
        eventually((repo / "done").exists, seconds=60)
        assert planted.exists()
        kill(api, power_cut=power_cut)
    if not power_cut:
        eventually(lambda: not planted.exists())

    with server_process(settings.home) as api:
        assert api.finish(run)["reason"] == "interrupted"

    assert [each.name[:14] for each in planted.parent.iterdir()] == ["git-from-a-run"]


def test_discard_does_not_wait_for_the_deletion_and_a_kill_strands_no_file(dawnrun, repo, monkeypatch):
    run = dawnrun.run_now(dawnrun.create("echo work >new", workspace=str(repo), **IN_A_WORKTREE))
    root = dawnrun.ctx.settings.worktrees
    with monkeypatch.context() as patched:
        patched.setattr(files, "empty_trash", lambda folder: None)
        review.discard(dawnrun.ctx, run.id)
    assert (dawnrun.worktree(run).parent.exists(), len(list(root.glob("*/new")))) == (False, 1)
    assert stray_worktrees.strays(dawnrun.ctx) == []

    housekeeping.clean_up(dawnrun.ctx)

    assert list(root.iterdir()) == []


def test_a_removed_worktrees_files_go_in_the_background(dawnrun, repo):
    dawnrun.run_now(dawnrun.create(workspace=str(repo), **IN_A_WORKTREE))

    eventually(lambda: not any(dawnrun.ctx.settings.worktrees.iterdir()))


def test_a_kill_ends_a_fetch_that_hangs(settings, migrated, repo, tmp_path):
    git(repo, "remote", "add", "origin", "ssh://example.invalid/a.git")
    git(repo, "config", "core.sshCommand", f"echo $$ > {tmp_path}/pid; exec sleep 60 #")
    git(repo, "config", "ssh.variant", "simple")
    with server_process(settings.home) as api:
        api.start(api.create(workspace=str(repo), **IN_A_WORKTREE))
        pid = eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        ssh = psutil.Process(int(pid))
        kill(api)

    eventually(lambda: not is_alive(ssh))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
