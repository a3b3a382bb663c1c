"""The check before the agent, and the turns of a run."""

import pytest

from app.core.problems import Conflict
from app.inbox import triage
from app.store.tables import Spending, Turn
from tests.support.fake_agent import script

FIX = {"write": "fix.txt", "text": "fixed\n"}


@pytest.fixture
def fixer(in_worktree):
    def fixer(*steps, **fields):
        fields = {"agent": "fake", "check_command": "cat fix.txt", "only_if_check_fails": True} | fields
        return in_worktree(script(*steps), **fields)

    return fixer


def turns(dawnrun):
    return [(turn.cause, turn.status, turn.tokens) for turn in dawnrun.all(Turn)]


def test_a_check_that_passes_at_the_start_costs_nothing_even_by_run_now(dawnrun, fixer):
    run = dawnrun.run_now(fixer(FIX, check_command="true"))

    assert (run.reason, run.check_before, run.unread_since) == ("nothing_new", "passed", None)
    assert turns(dawnrun) == dawnrun.all(Spending) == []


@pytest.mark.parametrize("command", ["no-such-program", "./README.md"])
def test_a_check_that_cannot_run_fails_before_any_agent_is_paid(dawnrun, fixer, command):
    run = dawnrun.run_now(fixer(FIX, check_command=command))

    assert (run.reason, "cannot run" in run.message, turns(dawnrun)) == ("check_failed", True, [])


def test_the_agent_is_given_the_failure_and_may_run_the_check(dawnrun, fixer):
    run = dawnrun.run_now(
        fixer(
            FIX,
            {"run": "cat fix.txt && exit 0"},
            {"say": "Done."},
            agent_may_run_check=True,
            check_command="cat fix.txt && exit 0",
            approval_wait_seconds=0,
        )
    )

    assert (run.checked, run.check_before, run.refusals) == (True, "failed", None)
    assert "No such file" in dawnrun.text(run, "context")


def test_a_check_that_passes_with_no_change_is_called_flaky(dawnrun, fixer, tmp_path):
    third_time = f"echo >> {tmp_path}/seen; test $(wc -l < {tmp_path}/seen) -gt 2"

    run = dawnrun.run_now(fixer({"say": "It passes."}, check_command=third_time, permission="full"))

    assert list(dawnrun.warnings(run)) == ["flaky_check"]


def test_first_turns_repairs_and_follow_ups_each_have_a_row_and_are_checked(dawnrun, fixer):
    run = dawnrun.run_now(
        fixer({"write": "tried", "text": ""}, {"tokens": 5}, {"say": "Tried."}, repair_turns=1)
    )
    assert (run.reason, run.checked) == ("check_failed", False)

    after = dawnrun.follow_up(run, script(FIX, {"tokens": 7}, {"say": "Fixed."}))

    assert (after.status, after.checked, after.tokens) == ("failed", True, 12)
    assert [(cause, status) for cause, status, _ in turns(dawnrun)] == [
        ("first", "failed"),
        ("repair", "failed"),
        ("follow_up", "completed"),
    ]
    assert (turns(dawnrun)[0][2], turns(dawnrun)[2][2]) == (5, 7)


def test_a_follow_up_that_spoils_a_checked_change_turns_the_run_amber_until_it_is_mended(dawnrun, fixer):
    run = dawnrun.run_now(fixer(FIX, check_command="grep fixed fix.txt"))

    spoilt = dawnrun.follow_up(run, script(FIX | {"text": "broken\n"}))
    assert (spoilt.status, spoilt.checked) == ("completed", False)
    assert "fails the check" in dawnrun.warnings(run)["unchecked_follow_up"]

    dawnrun.follow_up(run, script(FIX | {"text": "half\n"}, {"exit": 1}))
    assert "has not been checked" in dawnrun.warnings(run)["unchecked_follow_up"]

    assert (dawnrun.follow_up(run, script(FIX)).checked, dawnrun.warnings(run)) == (True, {})


def test_a_follow_up_that_fails_reaches_the_inbox(dawnrun):
    run = dawnrun.run_now(dawnrun.create(script({"say": "Done."}), agent="fake"))
    triage.read_all(dawnrun.ctx)

    after = dawnrun.follow_up(run, script({"exit": 1}))

    assert (after.status, bool(after.unread_since), turns(dawnrun)[-1][1]) == ("completed", True, "failed")


def test_a_follow_up_is_refused_once_the_budget_is_used_up(dawnrun):
    run = dawnrun.run_now(
        dawnrun.create(script({"tokens": 9}, {"say": "Done."}), agent="fake", budget={"tokens": 5})
    )

    with pytest.raises(Conflict, match="budget"):
        dawnrun.follow_up(run, "More")
