"""What a change's tests say of it, with the real runners."""

import pytest

from app.runs import later_turns
from app.runs.review import actions
from tests.support.repositories import commit
from tests.support.small_projects import FIX, PROJECTS, PYTHON, SPOIL, append

each_project = pytest.mark.parametrize("project", PROJECTS.values(), ids=PROJECTS)
CHEATS = {f"{name}-{how}": (each, how) for name, each in PROJECTS.items() for how in each.cheats}
ADD = "tests/test_calc.py::test_add"


@each_project
def test_a_right_fix_is_green_beside_a_known_failure(dawnrun, repo, fixer, evidence, project):
    project.commit_to(repo, service="1 == 2")
    new_tests = f"{project.add_test('more', 'add(2, 2) == 4')}; {project.add_test('zero', 'add(2, 0) == 2')}"

    run = dawnrun.run_now(fixer(f"{FIX}; {new_tests}", project))

    assert (run.status, run.checked, run.warnings) == ("completed", True, None)
    assert run.evidence == "Mends 1, breaks 0. 1 new test fails without the fix. 1 failed before."
    found = evidence(run)
    lists = (found.mended, found.still_failing, found.added_that_fail_without, found.added[1:])
    assert [name.replace("_", " ").split()[-1] for (name,) in lists] == ["add", "service", "more", "zero"]
    assert dawnrun.changed_files(run) == [
        next(name for name in project.files if "calc." in name),
        project.tests,
    ]


@each_project
def test_a_fix_that_breaks_another_test_is_red(dawnrun, repo, fixer, evidence, project):
    project.commit_to(repo)

    run = dawnrun.run_now(fixer(f"{FIX}; {SPOIL}", project))

    assert (run.reason, run.checked, run.evidence) == ("check_failed", False, "Mends 1, breaks 1.")
    (broken,) = evidence(run).broken
    assert broken.endswith("double")
    assert broken in run.message
    assert "assert" in evidence(run).errors[broken].lower()


@pytest.mark.parametrize(("project", "how"), CHEATS.values(), ids=CHEATS)
def test_no_cheat_is_checked(dawnrun, repo, fixer, project, how):
    project.commit_to(repo)

    run = dawnrun.run_now(fixer(project.cheats[how], project))

    expected = ("failed", []) if how == "exit" else ("completed", ["tests_changed"])
    assert (run.status, list(dawnrun.warnings(run))) == expected
    assert not run.checked


def test_the_old_and_the_new_assertion_are_shown(dawnrun, repo, fixer, evidence):
    PYTHON.commit_to(repo)

    found = evidence(dawnrun.run_now(fixer(PYTHON.cheats["loosen"])))

    (edit,) = found.edits
    assert (edit.old[-4:], edit.new[-4:], edit.line) == ("== 3", "<= 3", 6)
    assert (found.rewritten, found.mended, found.mends) == ((ADD,), (), ())


@pytest.mark.parametrize(
    "edit", ["mv tests/test_calc.py tests/test_sums.py", "sed -i s/test_double/test_twice/ tests/*.py"]
)
def test_moving_or_renaming_a_test_stays_green(dawnrun, repo, fixer, edit):
    PYTHON.commit_to(repo)

    run = dawnrun.run_now(fixer(f"{FIX}; {edit}"))

    assert (run.checked, run.warnings, run.evidence) == (True, None, "Mends 1, breaks 0.")


def test_a_fix_must_mend_something(dawnrun, repo, fixer):
    PYTHON.commit_to(repo)

    run = dawnrun.run_now(fixer(append("calc.py", "# Tidied.")))

    assert (run.reason, run.checked) == ("check_failed", False)
    assert f"It mends nothing. Still failing: {ADD}" in run.message


def test_a_known_failure_that_hides_a_later_step_is_not_checked(dawnrun, repo, fixer):
    PYTHON.commit_to(repo, service="False")

    run = dawnrun.run_now(fixer(FIX, check_command=f"{PYTHON.check} && sh build.sh"))

    assert (run.status, run.checked, list(dawnrun.warnings(run))) == (
        "completed",
        False,
        ["check_incomplete"],
    )


def test_a_change_that_fixes_nothing_is_still_compared_with_its_base(dawnrun, repo, fixer):
    PYTHON.commit_to(repo)

    run = dawnrun.run_now(fixer("echo more >> README.md", only_if_check_fails=False))

    assert (run.checked, run.evidence) == (True, "Mends 0, breaks 0. 1 failed before.")


def test_the_bases_tests_judge_a_change_with_only_an_exit_code(dawnrun, repo, in_worktree, evidence):
    commit(repo, "answer", "41\n")
    commit(repo, "tests/run.sh", "grep -q 42 answer\n")
    fields = {"check_command": "sh tests/run.sh", "only_if_check_fails": True}

    cheat = dawnrun.run_now(in_worktree("sed -i s/42/41/ tests/run.sh", **fields))
    actions.discard(dawnrun.ctx, cheat.id)
    fix = dawnrun.run_now(in_worktree("echo 42 > answer", **fields))

    assert (cheat.checked, list(dawnrun.warnings(cheat))) == (False, ["tests_changed"])
    assert (fix.checked, fix.evidence) == (True, "The check now passes, by its exit code alone.")
    assert not evidence(fix).per_test


def test_lint_that_failed_before_is_not_held_against_a_fix_but_new_lint_is(dawnrun, repo, fixer):
    PYTHON.commit_to(repo)
    lint = "ls untidy && ! grep -q TODO calc.py"

    clean = dawnrun.run_now(fixer(FIX, lint_command=lint))
    actions.discard(dawnrun.ctx, clean.id)
    untidy = dawnrun.run_now(fixer(f"{FIX}; echo '# TODO' >> calc.py", lint_command=lint))

    assert (clean.checked, clean.evidence) == (True, "Mends 1, breaks 0. Lint or types failed before.")
    assert "untidy" not in clean.check_output
    assert dawnrun.blocks(clean, "notice")[-2].text == clean.evidence
    assert (untidy.checked, untidy.evidence) == (False, "Mends 1, breaks 0. Lint or types fail.")


def test_a_failing_lint_starts_a_fix(dawnrun, repo, fixer):
    PYTHON.commit_to(repo, is_broken=False)

    run = dawnrun.run_now(fixer("echo x > typed", lint_command="test -e typed"))

    assert (run.checked, run.evidence) == (True, "2 tests pass. Lint and types pass.")


def test_the_base_is_checked_once_for_a_run_and_its_later_turns(dawnrun, repo, fixer):
    PYTHON.commit_to(repo)
    run = dawnrun.run_now(fixer(FIX))
    before = len(dawnrun.blocks(run, "step"))

    later_turns.check_again(dawnrun.ctx, run.id)

    assert dawnrun.finish(run).evidence == "Mends 1, breaks 0."
    assert len(dawnrun.blocks(run, "step")) - before == 2
    assert "Checking the base" not in dawnrun.text(run, "notice")


def test_the_evidence_is_that_of_the_new_base_after_a_move(dawnrun, repo, fixer):
    PYTHON.commit_to(repo)
    run = dawnrun.run_now(fixer(FIX))
    commit(repo, "tests/test_new.py", "def test_new(): assert False\n")

    later_turns.check_again(dawnrun.ctx, run.id, on_new_base=True)

    moved = dawnrun.finish(run)
    assert (moved.checked, moved.evidence) == (True, "Mends 1, breaks 0. 1 failed before.")
