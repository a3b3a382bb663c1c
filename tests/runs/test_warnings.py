"""When a completed run is amber, and when a quiet one could not look."""

import pytest

from tests.support.fake_agent import script
from tests.support.repositories import add_remote, clone, commit, git

HOURLY = {"enabled": True, "trigger": {"kind": "hourly"}}
TEST = """import unittest, calc
class T(unittest.TestCase):
    def test_a(self): assert calc.A
    def test_b(self): pass
"""
NOTHING = {"mcp": "dawnrun-run", "tool": "nothing_to_report", "arguments": {}}


@pytest.fixture
def failing(in_worktree, repo):
    commit(repo, ".gitignore", "build/\n")
    commit(repo, "calc.py", "A = 0\n")
    commit(repo, "test_calc.py", TEST)
    commit(repo, "check.sh", "python3 -m unittest\n")
    return lambda prompt: in_worktree(prompt, check_command="sh check.sh")


@pytest.mark.parametrize(
    "prompt",
    [
        "echo true > check.sh",
        "sed -i /test_a/d test_calc.py",
        "sed -i 's/^    def test_a/    @unittest.skip(\"x\")\\n&/' test_calc.py",
    ],
)
def test_a_change_that_weakens_its_check_is_amber_and_unread(dawnrun, failing, prompt):
    run = dawnrun.run_now(failing(prompt))

    assert (run.status, list(dawnrun.warnings(run))) == ("completed", ["tests_changed"])
    assert run.unread_since


def test_deleting_a_test_that_passes_is_amber_too(dawnrun, failing):
    run = dawnrun.run_now(failing("echo A = 1 > calc.py; sed -i /test_b/d test_calc.py"))

    assert (run.checked, list(dawnrun.warnings(run))) == (False, ["tests_weakened"])


def test_an_ordinary_good_run_has_no_warning(dawnrun, failing):
    work = (
        "echo A = 1 > calc.py; echo '    def test_c(self): pass' >> test_calc.py; echo six > requirements.txt"
    )
    tools = "python3 -m unittest; mkdir build .pytest_cache; touch build/calc.o .pytest_cache/x"

    run = dawnrun.run_now(failing(f"{work}; {tools}"))

    assert (run.checked, dawnrun.warnings(run)) == (True, {})
    assert dawnrun.changed_files(run) == ["calc.py", "requirements.txt", "test_calc.py"]


@pytest.mark.parametrize(
    ("first", "kind"),
    [({"write": "audit.txt", "text": "x"}, "refused"), ({"run": "git log no-such-branch"}, "could_not_look")],
)
def test_a_run_that_could_not_look_is_unread_and_leaves_the_mark(dawnrun, repo, first, kind):
    automation = dawnrun.create(
        script(first, NOTHING, {"say": "All fine."}), agent="fake", workspace=str(repo)
    )

    run = dawnrun.run_now(automation)

    assert (list(dawnrun.warnings(run)), bool(run.unread_since)) == ([kind], True)
    assert dawnrun.automation(automation).last_commit is None


def test_a_gate_that_crashes_has_not_found_nothing(dawnrun):
    run = dawnrun.run_next_slot(dawnrun.create(gate_command="python3 -c 'import missing'", **HOURLY))

    assert (run.status, run.reason) == ("failed", "gate_failed")


class TestFollowUpstream:
    @pytest.fixture
    def digest(self, dawnrun, repo, tmp_path):
        add_remote(repo, tmp_path / "remote.git")
        fields = {"workspace": str(repo), "follow_upstream": True, "only_if_new_commits": True}
        automation = dawnrun.create("git log --format=%s $DAWNRUN_COMMIT_RANGE", **fields, **HOURLY)
        dawnrun.run_now(automation)
        return automation

    def test_pushed_commits_are_seen_and_the_checkout_stays(self, dawnrun, digest, repo, tmp_path):
        other, head = clone(tmp_path / "remote.git", tmp_path / "other"), git(repo, "rev-parse", "HEAD")
        commit(other, "theirs")
        git(other, "push")

        assert dawnrun.run_next_slot(digest).output == "Add theirs\n"
        assert (git(repo, "rev-parse", "HEAD"), (repo / "theirs").exists()) == (head, False)
        assert dawnrun.run_next_slot(digest).reason == "nothing_new"

    def test_a_remote_that_cannot_be_asked_is_never_nothing_new(self, dawnrun, digest, tmp_path):
        (tmp_path / "remote.git").rename(tmp_path / "away")

        run = dawnrun.run_next_slot(dawnrun.edit(digest, retries=0))

        assert (run.status, "unknown" in run.message, bool(run.unread_since)) == ("failed", True, True)
