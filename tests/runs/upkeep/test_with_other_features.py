"""Upkeep and Merge where they meet follow-ups, groups, lasting branches, layouts and old data."""

import pytest

from app.automations import editing
from app.core.problems import Conflict
from app.runs import later_turns
from app.runs.review import actions
from app.runs.review.whereabouts import whereabouts_of
from app.store.tables import Change, Run, RunEvidence
from tests.support.fake_agent import script
from tests.support.parts_project import mend, set_part
from tests.support.repositories import clone, commit, git


def states(dawnrun, *runs):
    return [dawnrun.change(run).state for run in runs]


@pytest.mark.parametrize("before", [actions.keep_as_branch, actions.apply])
def test_a_follow_up_is_moved_and_merged_with_the_work_before_it(dawnrun, repo, agents_fix, merge, before):
    run = agents_fix("true")
    before(dawnrun.ctx, run.id)
    dawnrun.follow_up(run, script({"run": "touch more"}, {"say": "Add more"}))
    tip = commit(repo, "other")

    dawnrun.do_upkeep()

    assert (dawnrun.run(run).base_commit, dawnrun.run(run).checked) == (tip, True)
    assert merge(run) == "merged"
    assert git(repo, "diff", "--name-only", tip).split() == ["more", "parts/a"]
    assert git(repo, "status", "--porcelain") == ""


def test_a_follow_up_on_a_merged_change_is_merged_as_what_it_adds(dawnrun, repo, agents_fix, merge):
    merge(run := agents_fix("true"))
    dawnrun.follow_up(run, script({"run": "sed -i s/mended/better/ parts/a"}, {"say": "Better"}))

    assert merge(run) == "merged"

    assert (repo / "parts/a").read_text().startswith("better")


def test_one_failure_in_two_repositories_gets_a_fix_in_each(dawnrun, repo, fixer, tmp_path):
    first = dawnrun.run_now(fixer())
    twin = clone(repo, tmp_path / "twin")
    git(twin, "remote", "remove", "origin")

    second = dawnrun.run_now(fixer(workspace=str(twin)))
    set_part(twin, "a", "mended")
    dawnrun.do_upkeep()

    assert states(dawnrun, first, second) == ["awaiting_review", "merged"]


@pytest.mark.parametrize("how", ["squash", "merge"])
def test_a_lasting_branch_whose_runs_rewrote_each_other_is_merged_whole(dawnrun, repo, in_worktree, how):
    automation = in_worktree("echo $DAWNRUN_RUN_ID > latest", isolation="branch")
    runs = [dawnrun.run_now(automation) for _ in range(3)]
    git(repo, "merge", {"squash": "--squash", "merge": "--no-ff"}[how], dawnrun.change(runs[0]).branch)
    commit(repo, "other")

    dawnrun.do_upkeep()

    assert states(dawnrun, *runs) == ["merged"] * 3


def test_a_lasting_branch_is_not_merged_by_picking_its_last_commit(dawnrun, repo, in_worktree):
    automation = in_worktree("touch $DAWNRUN_RUN_ID", isolation="branch")
    runs = [dawnrun.run_now(automation) for _ in range(2)]
    git(repo, "cherry-pick", dawnrun.change(runs[0]).branch)

    dawnrun.do_upkeep()

    assert states(dawnrun, runs[0]) == ["kept"]


def test_a_change_in_a_subfolder_is_moved_and_merged(dawnrun, repo, in_worktree, merge):
    commit(repo, "api/code", "old\n")
    run = dawnrun.run_now(
        in_worktree("echo new > code", workspace=str(repo / "api"), check_command="grep new code")
    )
    commit(repo, "web/page")

    assert (merge(run), dawnrun.run(run).checked) == ("merged", True)
    assert ((repo / "api/code").read_text(), git(repo, "status", "--porcelain")) == ("new\n", "")


def test_in_a_bare_layout_an_applied_fix_is_not_made_again_and_merges(dawnrun, repo, fixer, merge, tmp_path):
    root = tmp_path / "layout"
    git(tmp_path, "clone", "--bare", repo, root / ".bare")
    (root / ".git").write_text("gitdir: ./.bare\n")
    git(root, "remote", "remove", "origin")
    git(root, "worktree", "add", "main", "main")
    run = dawnrun.run_now(automation := fixer(workspace=str(root)))
    actions.apply(dawnrun.ctx, run.id)
    commit(root / "main", "other")

    assert dawnrun.run_next_slot(automation).status == "skipped"
    assert (merge(run), git(root / "main", "status", "--porcelain")) == ("merged", "")


def test_a_disabled_automation_starts_nothing_unasked(dawnrun, repo, agents_fix, refresh):
    run = agents_fix("echo mended > parts/a", enabled=False)
    set_part(repo, "a", "broken too")

    dawnrun.do_upkeep()

    assert dawnrun.causes(run) == ["first"]
    assert refresh(run).checked


def test_a_deleted_automations_change_is_left_as_a_branch(dawnrun, repo, fixer):
    dawnrun.run_now(automation := fixer())
    tip = commit(repo, "other")
    dawnrun.do_upkeep()

    editing.delete(dawnrun.ctx, automation.id)
    dawnrun.do_upkeep()

    assert git(repo, "for-each-ref", "--format=%(parent)", "refs/heads/dawnrun") == tip


@pytest.mark.parametrize("is_mended", [False, True])
def test_a_fix_stored_without_evidence_learns_what_it_mends(dawnrun, repo, fixer, is_mended):
    run = dawnrun.run_now(automation := fixer())
    with dawnrun.ctx.db.write() as tx:
        tx.get_one(Change, run.id).mends = tx.get_one(Run, run.id).evidence = None
        tx.delete(tx.get_one(RunEvidence, run.id))
    for baseline in dawnrun.ctx.folder.run(run.id).root.glob("base-*"):
        baseline.unlink()
    if is_mended:
        set_part(repo, "a", "fine")

    dawnrun.do_upkeep()

    assert states(dawnrun, run) == ["obsolete" if is_mended else "awaiting_review"]
    assert dawnrun.run_next_slot(automation).status == "skipped"


def test_a_fix_whose_upkeep_has_ended_is_replaced_by_a_new_one(dawnrun, fixer):
    old = dawnrun.run_now(automation := fixer())
    dawnrun.clock.stay_awake(days=31)

    new = dawnrun.run_now(dawnrun.edit(automation, prompt=mend("a", to="mended anew")))

    assert states(dawnrun, old, new) == ["obsolete", "awaiting_review"]


def test_a_conflict_that_merge_finds_goes_on_to_the_agent(dawnrun, repo, agents_fix, merge):
    run = agents_fix("echo mended > parts/a")
    set_part(repo, "a", "broken too")

    assert (merge(run), dawnrun.run(run).checked) == ("awaiting_review", False)
    dawnrun.do_upkeep()

    assert (dawnrun.causes(run), dawnrun.run(run).checked) == (["first", "merge", "refresh", "upkeep"], True)


def test_a_conflict_is_forgotten_when_the_base_is_reset(dawnrun, repo, fixer, refresh):
    run = dawnrun.run_now(fixer())
    set_part(repo, "a", "broken too")
    dawnrun.do_upkeep()
    git(repo, "reset", "--hard", "HEAD^")

    assert (refresh(run).checked, dawnrun.warnings(run)) == (True, {})


def test_a_part_that_was_applied_and_undone_is_forgotten(dawnrun, repo, fixer):
    run = dawnrun.run_now(fixer(f"{mend('a')}; touch note"))
    actions.apply(dawnrun.ctx, run.id, ["note"])
    dawnrun.do_upkeep()
    assert not dawnrun.run(run).checked
    (repo / "note").unlink()

    dawnrun.do_upkeep()

    assert (dawnrun.run(run).checked, dawnrun.causes(run)) == (True, ["first"])


def test_the_page_knows_of_a_squash_and_a_revert_before_upkeep_does(dawnrun, repo, fixer):
    run = dawnrun.run_now(fixer())
    commit(repo, "other")
    assert whereabouts_of(dawnrun.ctx, run.id).newer_commits == 1

    set_part(repo, "a", "mended")
    assert whereabouts_of(dawnrun.ctx, run.id).state == "merged"

    git(repo, "revert", "--no-edit", "HEAD")
    assert whereabouts_of(dawnrun.ctx, run.id).state == "closed"


def test_a_change_that_has_ended_is_not_checked_again(dawnrun, fixer, merge):
    merge(run := dawnrun.run_now(fixer()))

    with pytest.raises(Conflict, match="no change to check"):
        later_turns.check_again(dawnrun.ctx, run.id)
