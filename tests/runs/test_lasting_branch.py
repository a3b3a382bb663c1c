"""Runs that build up their work on one branch of their automation's."""

import pytest

from app.automations import editing
from app.core.problems import Invalid
from app.runs.review import actions as review
from tests.support.fake_agent import script
from tests.support.github.driving import pointed_at, put_on_github
from tests.support.repositories import add_remote, clone, commit, git

BRANCH = "dawnrun/upgrades"
STEP = "echo step >> steps.txt; echo Took a step."


@pytest.fixture
def upgrades(in_worktree):
    return lambda prompt=STEP, **fields: in_worktree(prompt, name="Upgrades", isolation="branch", **fields)


def steps(repo, branch=BRANCH):
    return len(git(repo, "show", f"{branch}:steps.txt").split())


def branches(repo):
    return git(repo, "branch", "--format=%(refname:short)").split()


@pytest.mark.both_databases
def test_work_builds_up_on_a_branch_that_follows_its_base_and_outlasts_a_new_name(dawnrun, upgrades, repo):
    automation = upgrades(check_command="test -e steps.txt")
    dawnrun.run_now(automation)
    first, newer = git(repo, "rev-parse", BRANCH), commit(repo, "newer.txt")
    dawnrun.edit(automation, name="Renamed")
    (repo / "README.md").write_text("dirty")
    before = git(repo, "status", "--porcelain=v2", "--branch")

    run = dawnrun.run_now(automation)

    assert (run.status, run.checked, dawnrun.change(run).state, steps(repo)) == ("completed", True, "kept", 2)
    assert git(repo, "log", "-1", "--format=%P", f"{BRANCH}^").split() == [first, newer]
    assert git(repo, "log", "-1", "--format=%B", BRANCH).startswith("Update steps.txt\n\nTook a step.")
    assert (branches(repo), dawnrun.changed_files(run)) == ([BRANCH, "main"], ["steps.txt"])
    assert git(repo, "status", "--porcelain=v2", "--branch") == before
    assert (dawnrun.automation(automation).last_commit, dawnrun.worktree(run).exists()) == (newer, False)


def test_a_run_that_changes_nothing_only_brings_the_branch_up_to_date(dawnrun, upgrades, repo):
    automation = upgrades("test -e steps.txt || echo step > steps.txt")
    dawnrun.run_now(automation)
    commit(repo, "newer.txt")

    run = dawnrun.run_now(automation)

    assert (dawnrun.change(run), git(repo, "diff", "--name-only", "main", BRANCH)) == (None, "steps.txt")


def test_a_conflict_with_the_base_is_reported_and_a_deleted_branch_starts_again(dawnrun, upgrades, repo):
    automation = upgrades()
    dawnrun.run_now(automation)
    tip = git(repo, "rev-parse", BRANCH)
    commit(repo, "steps.txt", "theirs\n")

    run = dawnrun.run_now(automation)

    assert (run.reason, run.output, git(repo, "rev-parse", BRANCH)) == ("workspace_error", None, tip)
    assert f"{BRANCH} conflicts with main" in run.message and "steps.txt" in run.message

    git(repo, "branch", "-D", BRANCH)
    dawnrun.run_now(automation)
    assert git(repo, "show", f"{BRANCH}:steps.txt") == "theirs\nstep"


def test_a_failed_run_commits_nothing_not_even_when_its_automation_is_deleted(dawnrun, upgrades, repo):
    automation = upgrades(check_command="test $(wc -l < steps.txt) = 1")
    _, failed = dawnrun.run_now(automation), dawnrun.run_now(automation)
    assert (failed.reason, dawnrun.change(failed).state) == ("check_failed", "awaiting_review")

    editing.delete(dawnrun.ctx, automation.id)

    assert (steps(repo), steps(repo, f"{BRANCH}-{failed.id}")) == (1, 2)


def test_a_branch_that_is_checked_out_is_not_moved_under_the_user(dawnrun, upgrades, repo):
    automation = upgrades()
    dawnrun.run_now(automation)
    git(repo, "switch", "-q", BRANCH)

    run = dawnrun.run_now(automation)

    assert "is checked out in" in dawnrun.warnings(run)["not_committed"]
    assert (steps(repo), git(repo, "status", "--porcelain")) == (1, "")

    mine = commit(repo, "mine.txt")
    git(repo, "switch", "-q", "main")
    review.keep_as_branch(dawnrun.ctx, run.id)
    assert (steps(repo), git(repo, "rev-parse", f"{BRANCH}^"), dawnrun.warnings(run)) == (2, mine, {})


def test_a_follow_up_adds_a_commit(dawnrun, upgrades, repo):
    run = dawnrun.run_now(upgrades(script({"write": "steps.txt", "text": "one\n"}), agent="fake"))

    dawnrun.follow_up(run, script({"write": "steps.txt", "text": "one\ntwo\n"}))

    assert (steps(repo), git(repo, "rev-list", "--count", f"main..{BRANCH}")) == (2, "2")


def test_what_others_pushed_to_the_branch_is_taken_in(dawnrun, upgrades, repo, tmp_path):
    remote, automation = add_remote(repo, tmp_path / "remote.git"), upgrades()
    dawnrun.run_now(automation)
    git(repo, "push", "-q", "origin", BRANCH)
    git(colleague := clone(remote, tmp_path / "colleague"), "switch", "-q", BRANCH)
    theirs = commit(colleague, "theirs.txt")
    git(colleague, "push", "-q")

    dawnrun.run_now(automation)

    assert (steps(repo), git(repo, "rev-parse", f"{BRANCH}^")) == (2, theirs)


def test_two_automations_of_one_name_never_share_a_branch(dawnrun, upgrades, repo):
    first, second = upgrades(), upgrades()
    dawnrun.run_now(first)
    git(repo, "branch", "-D", BRANCH)

    dawnrun.run_now(second), dawnrun.run_now(first)

    assert [steps(repo, name) for name in (BRANCH, f"{BRANCH}-2")] == [1, 1]


def test_one_pull_request_gets_every_runs_commit(dawnrun, upgrades, repo, hub, widgets):
    dawnrun.ctx.settings = pointed_at(hub, dawnrun.ctx.settings)
    origin = put_on_github(repo, widgets)
    automation = upgrades(check_command="true", github_writes={"pull_request": True})

    runs = [dawnrun.run_now(automation) for _ in range(2)]

    [pull] = widgets.issues.values()
    assert [dawnrun.change(run).pull_request_url for run in runs] == [pull["html_url"]] * 2
    assert steps(origin) == 2


def test_it_cannot_discard_its_changes(upgrades):
    with pytest.raises(Invalid, match="lasting branch"):
        upgrades(keep_changes=False)
