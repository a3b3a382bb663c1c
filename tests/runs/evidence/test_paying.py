"""When an agent is started for a failure, what it is told, and what becomes of those that it leaves."""

import pytest

from app.core.permissions.actions import RUN_TOOLS_SERVER
from app.runs.checking.failures import TOLD_FAILURES
from app.store.tables import Finding, Turn
from tests.support.fake_agent import script
from tests.support.repositories import commit
from tests.support.small_projects import FIX, PYTHON, SPOIL

DONE = {"say": "Done."}
GIVE_UP = {"mcp": RUN_TOOLS_SERVER, "tool": "cannot_fix", "arguments": {"reason": "It needs a database."}}
KEY = "test:tests/test_calc.py::test_add"
FAILS_ONCE = "os.path.exists(mark := os.path.expanduser('~/ran')) or open(mark, 'w').close()"


def causes(dawnrun):
    return [turn.cause for turn in dawnrun.all(Turn) if turn.started_at]


def test_a_night_of_passing_tests_says_so(dawnrun, repo, fixer):
    PYTHON.commit_to(repo, is_broken=False)

    run = dawnrun.run_now(fixer(FIX))

    assert (run.status, run.message) == ("skipped", "2 tests pass. There is nothing to fix.")


def test_a_flake_is_a_finding_and_starts_no_agent(dawnrun, repo, fixer):
    PYTHON.commit_to(repo, is_broken=False, chance=FAILS_ONCE)

    run = dawnrun.run_now(fixer(FIX))

    assert (run.evidence, causes(dawnrun)) == ("3 tests pass. 1 flaky.", [])
    assert [each.title for each in dawnrun.all(Finding)] == ["Flaky: tests/test_calc.py::test_chance"]


def test_a_change_is_not_blamed_for_a_flake(dawnrun, repo, fixer):
    PYTHON.commit_to(repo, chance=f"add(1, 1) == 0 or {FAILS_ONCE}")

    run = dawnrun.run_now(fixer(FIX))

    assert (run.checked, run.evidence) == (True, "Mends 1, breaks 0. 1 flaky.")


def test_the_agent_is_told_each_failure_and_can_read_the_log(dawnrun, repo, fixer):
    PYTHON.commit_to(repo)
    read_log = {"run": f"cat {dawnrun.ctx.folder.root}/runs/1/logs/check.log"}

    run = dawnrun.run_now(fixer(script(read_log, {"run": FIX}, DONE), agent="fake", setup_command="true"))

    told = dawnrun.text(run, "context")
    assert all(
        each in told for each in ("### tests/test_calc.py::test_add", "-1 == 3", "`true`", "check.log")
    )
    assert not any(each in told for each in ("test_double", "approval", "Commits"))
    assert "1 failed, 1 passed" in dawnrun.blocks(run, "tool")[0].data["output"]


@pytest.mark.parametrize("steps", [[GIVE_UP], [{"run": SPOIL}, GIVE_UP], []], ids=["up", "edits", "idle"])
def test_what_an_agent_cannot_fix_is_paid_for_once(dawnrun, repo, fixer, steps):
    PYTHON.commit_to(repo)
    automation = fixer(script(*steps, DONE), agent="fake", repair_turns=2, enabled=True)

    dawnrun.run_next_slot(automation)
    again = dawnrun.run_next_slot(automation)

    (finding,) = dawnrun.all(Finding)
    assert (finding.key, finding.state, causes(dawnrun)) == (KEY, "open", ["first"])
    assert ("It needs a database." in finding.body) == bool(steps)
    assert again.message == "1 test passes, and 1 fails. Its failures are findings already."


def test_a_known_failure_resolves_itself_and_hides_no_new_one(dawnrun, repo, fixer):
    PYTHON.commit_to(repo)
    automation = fixer(script(GIVE_UP, DONE), agent="fake")
    dawnrun.run_now(automation)
    commit(repo, "tests/test_new.py", "def test_new(): assert False\n")

    assert f"Leave these, which are known: {KEY[5:]}" in dawnrun.text(dawnrun.run_now(automation), "context")

    commit(repo, "calc.py", PYTHON.files["calc.py"].replace("a - b", "a + b"))
    dawnrun.run_now(automation)

    assert [each.state for each in dawnrun.all(Finding)] == ["resolved", "open"]


def test_a_repair_is_told_only_what_the_change_broke(dawnrun, repo, fixer, tmp_path):
    PYTHON.commit_to(repo, service="False")

    run = dawnrun.run_now(fixer(script({"run": f"{FIX}; {SPOIL}"}, DONE), agent="fake", repair_turns=3))

    repair = dawnrun.blocks(run, "prompt")[-1].text
    assert "### tests/test_calc.py::test_double" in repair
    assert "test_service" not in repair
    # The repair changed nothing, so there is no second one.
    assert causes(dawnrun) == ["first", "repair"]


def test_a_repair_is_told_first_why_the_tests_are_missing(dawnrun, repo, fixer, evidence):
    PYTHON.commit_to(repo, **{f"n{number}": "True" for number in range(TOLD_FAILURES)})

    run = dawnrun.run_now(fixer(script({"run": "echo '(' >> calc.py"}, DONE), agent="fake", repair_turns=1))

    assert "SyntaxError" in dawnrun.blocks(run, "prompt")[-1].text.split("### ")[1]
    assert evidence(run).broken[0] == "tests/test_calc.py"


@pytest.mark.parametrize(("error", "is_work"), [("calc.py:2: bad type", True), ("no such package", False)])
def test_a_setup_that_fails_in_the_source_is_work_for_the_agent(dawnrun, repo, fixer, error, is_work):
    PYTHON.commit_to(repo)

    run = dawnrun.run_now(
        fixer(FIX, setup_command=f"grep -q 'a + b' calc.py || {{ echo '{error}'; false; }}")
    )

    expected = (None, "Mends the build. 2 tests pass.") if is_work else ("setup_failed", None)
    assert (run.reason, run.evidence) == expected
