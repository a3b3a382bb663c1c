"""What becomes of an open change when its base moves."""

import pytest

from app.automations import preferences
from app.runs import queue
from app.runs.review import actions, changes
from app.runs.upkeep import Upkeep
from tests.support.parts_project import set_part
from tests.support.repositories import add_remote, clone, commit, git

RESOLVE = "printf 'mended and renamed\\n\\n\\n\\nend\\n' > parts/a"


def state(dawnrun, run):
    return dawnrun.change(run).state


@pytest.mark.parametrize("how", ["merge", "squash", "rebase", "hand"])
def test_a_change_that_the_base_has_is_merged_whatever_came_after(dawnrun, repo, fixer, how):
    run = dawnrun.run_now(fixer())
    commit(repo, "other")
    if how == "hand":
        set_part(repo, "a", "mended", "and more")
    else:
        branch = actions.keep_as_branch(dawnrun.ctx, run.id)
        commands = {"merge": ["merge"], "squash": ["merge", "--squash"], "rebase": ["cherry-pick"]}
        git(repo, *commands[how], branch)
        commit(repo, "another")
    set_part(repo, "a", "improved")

    dawnrun.do_upkeep()

    assert (state(dawnrun, run), dawnrun.causes(run)) == ("merged", ["first"])
    assert not dawnrun.worktree(run).exists()


def test_a_merge_that_is_taken_back_is_closed_and_not_offered_again(dawnrun, repo, fixer):
    run = dawnrun.run_now(automation := fixer())
    set_part(repo, "a", "mended")
    dawnrun.do_upkeep()
    git(repo, "revert", "--no-edit", "HEAD")

    again = dawnrun.run_now(automation)

    assert (state(dawnrun, run), dawnrun.change(again)) == ("closed", None)


def test_a_kept_change_whose_branch_is_deleted_is_closed(dawnrun, repo, fixer):
    run = dawnrun.run_now(fixer())
    git(repo, "branch", "-D", actions.keep_as_branch(dawnrun.ctx, run.id))

    dawnrun.do_upkeep()

    assert state(dawnrun, run) == "closed"


@pytest.mark.parametrize("lines", [("fine",), None], ids=["conflicting", "elsewhere"])
def test_a_fix_of_what_now_passes_is_obsolete_with_no_agent(dawnrun, repo, agents_fix, lines):
    run = agents_fix(RESOLVE)
    set_part(repo, "a", *lines) if lines else commit(repo, "check.sh", "true\n")

    dawnrun.do_upkeep()

    assert (state(dawnrun, run), dawnrun.causes(run)) == ("obsolete", ["first", "refresh"])
    assert b"+mended" in changes.patch_of(dawnrun.ctx, run.id)
    assert (dawnrun.run(run).unread_since, dawnrun.warnings(run)) == (None, {})


def test_edits_by_hand_are_never_thrown_away(dawnrun, repo, fixer):
    run = dawnrun.run_now(fixer())
    (dawnrun.worktree(run) / "mine").write_text("typed\n")
    commit(repo, "check.sh", "true\n")

    dawnrun.do_upkeep()

    assert (state(dawnrun, run), dawnrun.changed_files(run)) == ("awaiting_review", ["mine", "parts/a"])
    assert (dawnrun.worktree(run) / "mine").read_text() == "typed\n"


def test_a_change_is_moved_and_checked_once_for_each_base(dawnrun, repo, fixer):
    run = dawnrun.run_now(fixer())
    dawnrun.do_upkeep()
    tip = set_part(repo, "b", "broken")

    dawnrun.do_upkeep()
    dawnrun.do_upkeep()

    moved = dawnrun.run(run)
    assert (moved.base_commit, moved.checked, moved.evidence) == (
        tip,
        True,
        "Mends 1, breaks 0. 1 failed before.",
    )
    assert dawnrun.causes(run) == ["first", "refresh"]


def test_a_branch_of_its_own_commits_is_made_again_on_the_new_base(dawnrun, repo, fixer):
    branch = actions.keep_as_branch(dawnrun.ctx, (run := dawnrun.run_now(fixer())).id)
    tip = commit(repo, "other")

    dawnrun.do_upkeep()
    dawnrun.do_upkeep()

    assert git(repo, "rev-parse", f"{branch}^@") == tip
    assert (state(dawnrun, run), dawnrun.causes(run)) == ("kept", ["first", "refresh"])


def test_what_others_have_pushed_to_its_branch_is_built_on(dawnrun, repo, fixer, refresh, tmp_path):
    branch = actions.keep_as_branch(dawnrun.ctx, (run := dawnrun.run_now(fixer())).id)
    theirs = clone(add_remote(repo, tmp_path / "remote"), tmp_path / "theirs")
    git(repo, "push", "origin", branch)
    git(theirs, "pull", "origin", branch)
    their_commit, tip = commit(theirs, "theirs"), commit(repo, "other")
    git(theirs, "push", "origin", f"HEAD:{branch}")

    assert refresh(run).checked

    assert git(repo, "rev-parse", f"{branch}^@").split() == [their_commit, tip]
    assert (dawnrun.changed_files(run), dawnrun.change(run).by_hand) == (["parts/a", "theirs"], True)


@pytest.mark.parametrize("is_kept", [False, True])
def test_an_agent_resolves_a_conflict(dawnrun, repo, agents_fix, is_kept):
    run = agents_fix(f"grep -q '^<<<<<<<' parts/a && {RESOLVE}")
    branch = is_kept and actions.keep_as_branch(dawnrun.ctx, run.id)
    tip = set_part(repo, "a", "broken and renamed")

    dawnrun.do_upkeep()

    mended = dawnrun.run(run)
    assert (mended.base_commit, mended.checked, mended.warnings) == (tip, True, None)
    assert dawnrun.causes(run) == ["first", "refresh", "upkeep"]
    assert b"+mended and renamed" in dawnrun.change(run).patch
    assert not branch or git(repo, "show", f"{branch}:parts/a").startswith("mended and renamed")


def test_an_agent_mends_a_change_that_now_fails(dawnrun, repo, agents_fix):
    run = agents_fix(
        "touch approved", lint_command="test ! -e rule || ! grep -q mended parts/a || test -e approved"
    )
    commit(repo, "rule")

    dawnrun.do_upkeep()

    assert (dawnrun.run(run).checked, dawnrun.changed_files(run)) == (True, ["approved", "parts/a"])


@pytest.mark.parametrize(("turns", "attempt"), [(0, RESOLVE), (2, "true"), (1, "echo broken > parts/a")])
def test_a_conflict_that_stays_is_told_once_and_spoils_nothing(dawnrun, repo, agents_fix, turns, attempt):
    run = agents_fix(attempt, upkeep_turns=turns)
    actions.keep_as_branch(dawnrun.ctx, run.id)
    patch = dawnrun.change(run).patch
    set_part(repo, "a", "broken and renamed")

    dawnrun.do_upkeep()
    told = dawnrun.run(run)
    dawnrun.clock.stay_awake(hours=1)
    commit(repo, "other")
    dawnrun.do_upkeep()

    assert (told.checked, told.unread_for, list(dawnrun.warnings(run))) == (
        False,
        "follow_up_failed",
        ["conflicts"],
    )
    assert dawnrun.run(run).unread_since == told.unread_since
    assert dawnrun.causes(run).count("upkeep") == turns
    assert (dawnrun.change(run).patch, dawnrun.run(run).base_commit) == (patch, run.base_commit)


def test_a_used_up_budget_gives_no_turn(dawnrun, repo, agents_fix):
    run = agents_fix(RESOLVE, budget={"tokens": 1})
    dawnrun.follow_up(run, '[{"tokens": 5}, {"say": "Spent."}]')
    set_part(repo, "a", "broken and renamed")

    dawnrun.do_upkeep()

    assert dawnrun.causes(run) == ["first", "follow_up", "refresh"]


@pytest.mark.parametrize("cause", ["paused", "old", "waiting"])
def test_upkeep_stops_or_gives_way(dawnrun, repo, fixer, cause):
    run = dawnrun.run_now(automation := fixer())
    commit(repo, "other")
    if cause == "waiting":
        queue.run_now(dawnrun.ctx, automation.id)
    preferences.change(dawnrun.ctx, paused=cause == "paused")
    dawnrun.clock.stay_awake(days=31 if cause == "old" else 0)

    Upkeep(dawnrun.ctx).tend()

    assert dawnrun.causes(run) == ["first"]


def test_a_lasting_branch_is_looked_after_as_a_whole(dawnrun, repo, in_worktree):
    automation = in_worktree("touch $DAWNRUN_RUN_ID", isolation="branch", check_command="true")
    runs = [dawnrun.run_now(automation) for _ in range(2)]
    branch, tip = dawnrun.change(runs[0]).branch, commit(repo, "other")

    dawnrun.do_upkeep()

    assert [dawnrun.causes(run) for run in runs] == [["first"], ["first", "refresh"]]
    assert git(repo, "merge-base", "main", branch) == tip

    git(repo, "merge", "--squash", branch)
    commit(repo, "another")
    dawnrun.do_upkeep()

    assert [state(dawnrun, run) for run in runs] == ["merged", "merged"]


@pytest.mark.parametrize("pin", ["1", "3"], ids=["reverted", "overtaken"])
def test_a_squashed_lasting_branch_keeps_only_its_later_work(dawnrun, repo, in_worktree, pin):
    commit(repo, "pin", "1\n")
    automation = in_worktree("test -e 1 || echo 2 > pin; touch $DAWNRUN_RUN_ID", isolation="branch")
    branch = dawnrun.change(dawnrun.run_now(automation)).branch
    git(repo, "merge", "--squash", branch)
    commit(repo, "other")
    dawnrun.clock.stay_awake(hours=1)
    git(repo, "switch", "--quiet", branch)
    commit(repo, "later")
    git(repo, "switch", "--quiet", "main")
    commit(repo, "pin", f"{pin}\n")

    assert dawnrun.run_now(automation).status == "completed"

    assert git(repo, "show", f"{branch}:pin") == pin
    assert git(repo, "diff", "--name-only", "main", branch).split() == ["2", "later"]


def test_a_lock_file_is_never_merged(dawnrun, repo, in_worktree, refresh):
    commit(repo, "uv.lock", "a 1\n\n\n\nb 1\n")
    run = dawnrun.run_now(in_worktree("sed -i 's/a 1/a 2/' uv.lock"))
    commit(repo, "uv.lock", "a 1\n\n\n\nb 2\n")

    assert (refresh(run).base_commit, list(dawnrun.warnings(run))) == (run.base_commit, ["conflicts"])


@pytest.mark.parametrize("local", ["is behind", "has diverged"])
def test_a_revert_on_the_remote_closes_it_whatever_the_local_branch_has(
    dawnrun, repo, fixer, merge, tmp_path, local
):
    merge(run := dawnrun.run_now(fixer()))
    theirs = clone(add_remote(repo, tmp_path / "remote"), tmp_path / "theirs")
    git(theirs, "revert", "--no-edit", "HEAD")
    git(theirs, "push")
    if local == "has diverged":
        commit(repo, "mine")

    dawnrun.do_upkeep()

    assert dawnrun.change(run).state == "closed"
