"""What a repository's row says, and what Add Repository proposes and saves."""

import json
import sys
from datetime import timedelta

import pytest

from app.automations import adopting, groups, preferences
from app.core.problems import Conflict, Invalid
from app.core.runs.statuses import Cause, Reason, Status
from app.inbox import triage
from app.machine import folders
from app.runs import later_turns
from app.runs.review import actions
from app.store import repositories
from app.store.tables import Automation, Finding
from tests.support.repositories import commit, git, make_repository

TESTS = """import unittest
class Sums(unittest.TestCase):
    def test_one(self): pass
    def test_two(self): assert {}
"""
# The detected setup would download pytest.
UNITTEST = {"check_command": f"{sys.executable} -B -m unittest", "setup_command": None}
IN_A_WORKTREE = {"isolation": "worktree", "permission": "edit"}


def rows(dawnrun):
    with dawnrun.ctx.db.read() as tx:
        return repositories.listed(tx, now=dawnrun.clock.now(), zone=dawnrun.clock.zone())


def reporting(*keys):
    lines = (json.dumps({"key": key, "severity": "low", "title": key}) for key in keys)
    return "\n".join(f"echo '{line}' >> $DAWNRUN_FINDINGS_FILE" for line in lines)


def project(folder):
    commit(make_repository(folder), "Makefile", "test:\n\ttrue\n")
    return folder


def add(dawnrun, folder, *keys):
    return adopting.add(dawnrun.ctx, [str(folder)], keys or None, sandbox="strict")


def proposals(dawnrun, folder):
    found = adopting.propose(dawnrun.ctx, folders.projects_in(dawnrun.ctx, str(folder)))
    return {each.template.key: each.obstacle or each.ticked for each in found}


@pytest.fixture
def no_agent(settings):
    settings.agents.clear()


@pytest.mark.both_databases
def test_a_row_follows_the_bases_tests_from_night_to_night(dawnrun, repo):
    commit(repo, "test_sums.py", TESTS.format(False))
    nightly = dawnrun.from_template("nightly-tests", workspace=str(repo), **UNITTEST)
    assert rows(dawnrun)[0].tests is None

    failing = dawnrun.run_now(nightly)
    (row,) = rows(dawnrun)
    assert failing.status == "completed"
    assert (row.name, row.tests.summary, row.tests.passed) == ("repo", "1 test fails", False)
    assert (row.known_failures, row.findings) == (1, 0)

    dawnrun.clock.jump_to(dawnrun.clock.now() + timedelta(days=2))
    commit(repo, "test_sums.py", TESTS.format(True))
    passing = dawnrun.run_now(nightly)
    (row,) = rows(dawnrun)
    assert (row.tests.run_id, row.tests.summary, row.known_failures) == (passing.id, "Passing", 0)
    assert [(each.outcome, each.run_id) for each in row.nights] == [
        *[(None, None)] * 11,
        ("tests_failed", failing.id),
        (None, None),
        ("completed", passing.id),
    ]


def test_a_mended_base_counts_as_failing_until_it_is_checked_again(dawnrun, repo):
    commit(repo, "test_sums.py", TESTS.format("open('README.md').read() == 'mended\\n'"))
    fields = {"workspace": str(repo), **UNITTEST, "check_first": True}
    run = dawnrun.run_now(dawnrun.create("echo mended > README.md", **fields, **IN_A_WORKTREE))

    (row,) = rows(dawnrun)
    assert row.tests.summary == "1 test fails"
    assert ([(each.run_id, each.checked) for each in row.changes], row.updates) == ([(run.id, True)], [])

    actions.discard(dawnrun.ctx, run.id)
    assert rows(dawnrun)[0].changes == []


@pytest.mark.parametrize("base_moves", [False, True])
def test_a_merged_fix_speaks_for_the_base_until_that_is_checked_again(dawnrun, repo, base_moves):
    commit(repo, "test_sums.py", TESTS.format("open('README.md').read() == 'mended\\n'"))
    fields = {"workspace": str(repo), **UNITTEST}
    fix = dawnrun.run_now(dawnrun.create("echo mended > README.md", **fields, **IN_A_WORKTREE))
    dawnrun.clock.stay_awake(hours=1)
    dawnrun.run_now(nightly := dawnrun.from_template("nightly-tests", **fields))
    assert rows(dawnrun)[0].tests.summary == "1 test fails"
    if base_moves:
        commit(repo, "other.txt")
    dawnrun.clock.stay_awake(hours=1)

    later_turns.merge(dawnrun.ctx, fix.id, wait_seconds=0)
    dawnrun.finish(fix)

    tests = rows(dawnrun)[0].tests
    assert (tests.run_id, tests.passed, tests.summary) == (fix.id, True, "Passing")
    commit(repo, "README.md", "broken again\n")
    dawnrun.clock.stay_awake(hours=1)
    again = dawnrun.run_now(nightly)
    assert (rows(dawnrun)[0].tests.run_id, rows(dawnrun)[0].tests.passed) == (again.id, False)


@pytest.mark.both_databases
def test_a_merged_fix_resolves_the_failures_that_others_found_on_its_branch(dawnrun, repo):
    tests = (
        TESTS.format("open('README.md').read() == 'mended\\n'") + "    def test_three(self): assert False\n"
    )
    commit(repo, "test_sums.py", tests)
    git(repo, "branch", "stable")
    fields = {"workspace": str(repo), **UNITTEST}
    nightly, stable = (
        dawnrun.from_template("nightly-tests", **fields, base_branch=b) for b in ("main", "stable")
    )
    dawnrun.run_now(nightly), dawnrun.run_now(stable)
    fix = dawnrun.run_now(dawnrun.create("echo mended > README.md", **fields, **IN_A_WORKTREE))

    assert actions.merge_if_current(dawnrun.ctx, fix.id)

    resolved = [(each.automation_id, each.key) for each in dawnrun.all(Finding) if each.state == "resolved"]
    assert (resolved, len(dawnrun.all(Finding))) == ([(nightly.id, "test:test_sums.Sums.test_two")], 4)
    assert rows(dawnrun)[0].tests.summary == "2 tests fail", "The last check was of `stable`."
    with dawnrun.ctx.db.write() as tx:
        tx.delete(tx.merge(stable))
    assert (rows(dawnrun)[0].tests.run_id, rows(dawnrun)[0].tests.summary) == (fix.id, "1 test fails")


def test_failing_lint_is_not_called_a_failing_test(dawnrun, repo):
    fields = {"workspace": str(repo), "check_command": "true", "lint_command": "false"}
    run = dawnrun.run_now(dawnrun.from_template("nightly-tests", **fields))

    (row,) = rows(dawnrun)
    assert (run.status, row.tests.summary, row.known_failures) == ("completed", "Lint or types fail", 1)


def test_a_check_at_an_events_commit_says_nothing_of_the_base(dawnrun, repo):
    run = dawnrun.run_now(dawnrun.from_template("nightly-tests", workspace=str(repo), check_command="false"))
    with dawnrun.ctx.db.write() as tx:
        tx.merge(run).cause = Cause.EVENT

    (row,) = rows(dawnrun)
    assert (row.tests, row.nights[-1].outcome) == (None, "completed")


def test_a_night_whose_check_passed_went_well_although_a_budget_skipped_the_agent(dawnrun, repo):
    fields = {"workspace": str(repo), "check_command": "true", "check_first": True}
    run = dawnrun.run_now(dawnrun.create(**fields, **IN_A_WORKTREE))
    with dawnrun.ctx.db.write() as tx:
        stored = tx.merge(run)
        stored.status, stored.reason = Status.SKIPPED, Reason.OVER_BUDGET

    assert (run.check_before, rows(dawnrun)[0].nights[-1].outcome) == ("passed", "completed")


def test_a_night_has_its_worst_run_and_chat_has_no_row(dawnrun, repo):
    failed, _ = (dawnrun.run_now(dawnrun.create(each, workspace=str(repo))) for each in ("false", "true"))
    dawnrun.run_now(dawnrun.create(reporting("a")))

    (row,) = rows(dawnrun)
    assert (row.nights[-1].outcome, row.nights[-1].run_id, row.automation_ids) == (
        "failed",
        failed.id,
        [1, 2],
    )


@pytest.mark.both_databases
def test_a_failure_that_its_automation_made_good_that_night_no_longer_stands(dawnrun, repo):
    automation = dawnrun.create("test -e ready", workspace=str(repo))
    assert dawnrun.run_now(automation).status == "failed"
    (repo / "ready").touch()

    cured = dawnrun.run_now(automation)

    night = rows(dawnrun)[0].last_night
    assert (night.outcome, night.run_id) == ("completed", cured.id)


@pytest.mark.both_databases
def test_findings_count_by_kind_and_once_and_a_dismissed_failure_is_still_known(dawnrun, repo):
    keys = ("test:a", "lint:b", "flaky:c", "update:d@2", "testing", "other")
    for _ in range(2):
        dawnrun.run_now(dawnrun.create(reporting(*keys), workspace=str(repo)))
    dismissed = [each.id for each in dawnrun.all(Finding) if each.key in ("test:a", "other")]
    triage.act(dawnrun.ctx, triage.Action.DISMISS, [f"finding:{each}" for each in dismissed])

    (row,) = rows(dawnrun)
    assert (row.known_failures, row.flakes, row.updates_held_back, row.findings) == (2, 1, 1, 1)


def test_failing_repositories_come_first_and_two_of_one_name_are_told_apart(dawnrun, tmp_path):
    for path, check in (("old/api", "true"), ("new/api", "true"), ("web", "false")):
        folder = str(make_repository(tmp_path / path))
        dawnrun.run_now(dawnrun.from_template("nightly-tests", workspace=folder, check_command=check))

    assert [each.name for each in rows(dawnrun)] == ["web", "new/api", "old/api"]


def test_with_no_agent_only_what_needs_none_is_ticked(no_agent, dawnrun, tmp_path):
    found = proposals(dawnrun, project(tmp_path / "api"))

    assert found["nightly-tests"] is True
    assert (found["dependency-updates"], found["nightly-fix"]) == (
        "Found no lock file.",
        "It needs an agent.",
    )


def test_with_an_agent_the_fix_is_saved_and_no_model_is_started(dawnrun, tmp_path):
    (added,) = add(dawnrun, project(tmp_path / "api"))

    assert (added.name, added.enabled, added.definition.agent) == ("Nightly fix (api)", True, "fake")
    assert dawnrun.runs() == []


def test_a_folder_of_repositories_gives_a_group_of_those_that_it_suits(no_agent, dawnrun, tmp_path):
    api, _ = (project(tmp_path / "code" / name) for name in ("api", "web"))
    git(api, "switch", "--quiet", "--create", "feature")
    git(api, "worktree", "add", "--quiet", "../copy")
    make_repository(tmp_path / "code/no-tests")
    make_repository(tmp_path / "code/no-commit", empty=True)
    (tmp_path / "code/notes").mkdir()

    added = add(dawnrun, tmp_path / "code")

    assert [each.name for each in added] == ["Nightly tests (api)", "Nightly tests (web)"]
    assert {(each.definition.base_branch, each.definition.check_command) for each in added} == {
        ("main", "make test")
    }
    assert not any(groups.find(dawnrun.ctx, added[0].group_id).own_fields().values())
    assert [each.automation_id for each in dawnrun.runs()] == [each.id for each in added]


def test_a_later_repository_joins_the_group_unless_that_was_edited(no_agent, dawnrun, tmp_path):
    (api,), (web,) = (add(dawnrun, project(tmp_path / name)) for name in ("api", "web"))
    groups.edit(dawnrun.ctx, api.group_id, {"check_command": "make own"})
    (cli,) = add(dawnrun, project(tmp_path / "cli"))

    assert api.group_id == web.group_id != cli.group_id
    assert (web.name, cli.definition.check_command) == ("Nightly tests (web)", "make test")


def test_nothing_is_added_twice_and_a_pause_holds_the_first_run(no_agent, dawnrun, tmp_path):
    preferences.change(dawnrun.ctx, paused=True)
    add(dawnrun, api := project(tmp_path / "api"))

    with pytest.raises(Conflict, match="Nightly tests: It is there already"):
        add(dawnrun, api, "nightly-tests")
    assert (len(dawnrun.all(Automation)), dawnrun.runs()) == (1, [])


def test_a_folder_that_is_no_repository_or_an_unknown_template_saves_nothing(dawnrun, repo, tmp_path):
    (plain := tmp_path / "plain").mkdir()

    with pytest.raises(Invalid, match="is not a git repository, and has none directly inside it"):
        add(dawnrun, plain)
    with pytest.raises(Invalid, match="'digest' is not proposed"):
        add(dawnrun, repo, "bug-hunt", "digest")
    assert dawnrun.all(Automation) == []
