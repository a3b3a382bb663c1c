"""A repository in which git hangs keeps neither its own run from ending, nor other repositories from work."""

import os
import shlex
import shutil

import psutil
import pytest

from app.runs import queue
from app.runs.review import actions as review
from app.workspaces.repository import Repository
from tests.support.repositories import add_remote, commit, make_repository
from tests.support.waiting import eventually

# It ignores the signal that asks it to end.
HANGING_GIT = """#!/bin/sh
case "$*" in *{repo}*" {command} "*) trap '' TERM; echo $$ > {pid}; exec sleep 600;; esac
exec {git} "$@"
"""


@pytest.fixture
def hang_in(dawnrun, repo, tmp_path, monkeypatch):
    """Makes one git command hang in `repo` and its worktrees. Returns a wait for its process id."""

    def hang_in(command):
        (programs := tmp_path / "programs").mkdir()
        pid, git = tmp_path / "pid", shutil.which("git")
        facts = {"repo": f"/{repo.name}", "command": command, "pid": pid, "git": git}
        (programs / "git").write_text(
            HANGING_GIT.format(**{k: shlex.quote(str(v)) for k, v in facts.items()})
        )
        (programs / "git").chmod(0o755)
        monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
        return lambda: int(eventually(lambda: pid.exists() and pid.read_text()))

    return hang_in


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "stuck")


@pytest.mark.parametrize(
    ("command", "isolation"),
    [("fetch", "worktree"), ("read-tree", "worktree"), ("write-tree", "worktree"), ("commit-tree", "branch")],
)
def test_stop_ends_a_run_in_any_git_step(dawnrun, in_worktree, repo, tmp_path, hang_in, command, isolation):
    add_remote(repo, tmp_path / "remote.git")
    automation, hanging = in_worktree(isolation=isolation), hang_in(command)
    run = dawnrun.start(automation)
    pid = hanging()

    queue.stop(dawnrun.ctx, run.id)

    assert (dawnrun.finish(run).status, psutil.pid_exists(pid)) == ("cancelled", False)


def test_the_time_limit_ends_a_scan_that_a_pipe_holds_up(dawnrun, repo, clock):
    commit(repo, "folder/file")
    os.mkfifo(repo / "folder/.gitignore")
    run = dawnrun.start(dawnrun.create(workspace=str(repo), permission="edit", timeout_seconds=60))
    eventually(
        lambda: any(
            {"ls-files", str(repo)} <= set(each.info["cmdline"] or ())
            for each in psutil.process_iter(["cmdline"])
        )
    )

    clock.stay_awake(seconds=61)

    assert dawnrun.finish(run).reason == "timed_out"


def test_stop_does_not_wait_for_another_runs_hold_on_the_repository(dawnrun, in_worktree, repo, tmp_path):
    add_remote(repo, tmp_path / "remote")
    with Repository.at(repo).fetching():
        run = dawnrun.start(in_worktree())
        eventually(lambda: dawnrun.run(run).status == "running")

        queue.stop(dawnrun.ctx, run.id)

        assert dawnrun.finish(run).status == "cancelled"


def test_a_remote_that_hangs_takes_no_seat_and_holds_up_no_review(
    dawnrun, in_worktree, repo, tmp_path, hang_in, clock
):
    dawnrun.ctx.settings.max_parallel_runs = 1
    add_remote(repo, tmp_path / "remote.git")
    earlier, other = dawnrun.run_now(in_worktree()), make_repository(tmp_path / "other")
    hanging = hang_in("fetch")
    stuck = dawnrun.start(in_worktree())
    hanging()
    clock.stay_awake(seconds=10)

    for run in (earlier, dawnrun.run_now(in_worktree(workspace=str(other)))):
        review.apply(dawnrun.ctx, run.id)

    assert [(each / "fix.txt").exists() for each in (repo, other)] == [True, True]
    assert (dawnrun.run(stuck).status, dawnrun.run(stuck).waiting_for) == ("running", "network")
