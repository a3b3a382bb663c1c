"""The same work is never paid for or offered twice."""

from datetime import timedelta

import pytest

from app.inbox import fixing
from app.runs import later_turns
from app.runs.review import actions
from app.store.changes import tally
from app.store.tables import Finding
from tests.support.fake_agent import script
from tests.support.parts_project import mend, set_part
from tests.support.repositories import add_remote, clone, commit, git


@pytest.mark.parametrize("action", [lambda *_: None, actions.keep_as_branch, actions.apply])
def test_only_a_failure_that_no_open_change_mends_starts_an_agent(dawnrun, repo, fixer, action):
    first = dawnrun.run_now(automation := fixer(mend()))
    action(dawnrun.ctx, first.id)

    quiet = dawnrun.run_next_slot(automation)
    set_part(repo, "b", "broken")
    second = dawnrun.run_next_slot(dawnrun.edit(automation, prompt=mend("b")))

    assert quiet.message == f"1 test passes, and 1 fails. A fix is ready in run {first.id}."
    assert (second.checked, dawnrun.changed_files(second)) == (True, ["parts/b"])
    assert dawnrun.all(Finding) == []


def test_a_fix_that_is_merged_but_not_pushed_is_not_made_again(dawnrun, repo, fixer, tmp_path):
    automation = fixer()
    theirs = clone(add_remote(repo, tmp_path / "remote"), tmp_path / "theirs")
    later_turns.merge(dawnrun.ctx, (run := dawnrun.run_now(automation)).id, wait_seconds=0)
    commit(theirs, "theirs")
    git(theirs, "push")

    assert dawnrun.run_next_slot(automation).status == "skipped"
    assert dawnrun.change(run).state == "merged"


def test_a_fix_that_was_applied_and_undone_is_made_again(dawnrun, repo, fixer):
    actions.apply(dawnrun.ctx, dawnrun.run_now(automation := fixer()).id)
    git(repo, "restore", ".")

    assert dawnrun.run_next_slot(automation).checked


def test_a_right_fix_replaces_a_wrong_one(dawnrun, fixer):
    wrong = dawnrun.run_now(automation := fixer(mend(to="broken still")))

    right = dawnrun.run_next_slot(dawnrun.edit(automation, prompt=mend()))

    assert (right.checked, dawnrun.change(wrong).state) == (True, "obsolete")


def test_a_refused_patch_is_told_of_and_neither_offered_nor_paid_for_again(dawnrun, repo, fixer):
    automation = fixer(script({"run": mend("a")}, {"say": "Done."}), agent="fake")
    actions.discard(dawnrun.ctx, dawnrun.run_now(automation).id, "It hides the <cause>.")
    set_part(repo, "a", "broken", "another end")

    again, third = dawnrun.run_next_slot(automation), dawnrun.run_next_slot(automation)

    assert r"It hides the \u003ccause>." in dawnrun.text(again, "context")
    assert (again.status, dawnrun.change(again), third.status) == ("completed", None, "skipped")
    assert "was refused. It hides the <cause>." in dawnrun.all(Finding)[0].body


def test_scheduled_runs_stop_at_the_limit_of_open_changes(dawnrun, in_worktree):
    automation = in_worktree(
        "touch $DAWNRUN_RUN_ID", trigger={"kind": "hourly"}, enabled=True, max_open_changes=1
    )
    actions.keep_as_branch(dawnrun.ctx, (kept := dawnrun.run_next_slot(automation)).id)

    assert dawnrun.run_next_slot(automation).reason == "awaiting_review"
    actions.discard(dawnrun.ctx, kept.id)
    assert dawnrun.run_next_slot(automation).status == "completed"


@pytest.mark.parametrize("fate", ["merged", "discarded"])
def test_a_finding_follows_its_fix(dawnrun, fixer, fate):
    dawnrun.run_now(fixer("true"))
    (finding,) = dawnrun.all(Finding)
    for_findings = fixer(only_if_check_fails=False, check_first=True)
    with dawnrun.ctx.db.write() as tx:
        tx.add(fixing.Fixer(automation_id=for_findings.id))
    fix = dawnrun.finish(fixing.start(dawnrun.ctx, finding.id).run)

    assert fix.summary.startswith("Fixes “Failing: ")
    assert fixing.start(dawnrun.ctx, finding.id).run.id == fix.id
    if fate == "merged":
        later_turns.merge(dawnrun.ctx, fix.id, wait_seconds=0)
    else:
        actions.discard(dawnrun.ctx, fix.id)

    (finding,) = dawnrun.all(Finding)
    assert (finding.state, bool(finding.unread_since)) == (
        ("resolved", False) if fate == "merged" else ("open", True)
    )


def test_an_automation_counts_what_became_of_its_changes(dawnrun, in_worktree, merge):
    automation = in_worktree(
        script({"run": "touch $DAWNRUN_RUN_ID"}, {"usd": 0.5}, {"say": "Done."}),
        agent="fake",
        permission="auto",
    )
    merged, refused, _ = (dawnrun.run_now(automation) for _ in range(3))
    merge(merged)
    actions.discard(dawnrun.ctx, refused.id)

    with dawnrun.ctx.db.read() as tx:
        now, later = (tally(tx, automation.id, now=dawnrun.clock.now() + timedelta(days)) for days in (0, 31))

    assert [(run_id, usd) for run_id, _, usd in now.merged] == [(merged.id, 0.5)]
    assert (now.refused, now.ignored, later.ignored) == (1, 0, 1)
