"""The second session, which reads a change before the user does."""

import pytest

from app.core.permissions.actions import RUN_TOOLS_SERVER
from app.store.tables import Activity, ReviewComment, Turn
from tests.support.fake_agent import script
from tests.support.repositories import commit

OBJECTION = {"path": "answer", "line": 1, "why": "It is special-cased."}


@pytest.fixture
def reviewed(dawnrun, repo, in_worktree):
    def run(*steps, edit="echo 42 > answer"):
        commit(repo, "answer", "41\n")
        # The first session leaves the second its steps.
        commit(repo, "review", script(*steps))
        commit(repo, "steps", script({"run": f"{edit}; cp review steps"}, {"say": "Fixed."}))
        fields = {"check_command": "grep -q 42 answer", "env": {"FAKE_AGENT_STEPS": "steps"}}
        return dawnrun.run_now(
            in_worktree("Fix it.", agent="fake", permission="auto", review_turn=True, **fields)
        )

    return run


def test_an_objection_is_a_comment_and_a_warning(dawnrun, reviewed):
    run = reviewed(
        {"mcp": RUN_TOOLS_SERVER, "tool": "object_to_line", "arguments": OBJECTION}, {"say": "No."}
    )

    (comment,) = dawnrun.all(ReviewComment)
    assert (comment.path, comment.line, comment.text) == ("answer", 1, "The reviewer: It is special-cased.")
    assert "answer:1: It is special-cased" in dawnrun.warnings(run)["review_objects"]
    assert (run.status, run.output) == ("completed", "Fixed.")


def test_the_reviewer_is_fresh_and_can_neither_edit_nor_object_in_words(dawnrun, reviewed):
    run = reviewed({"tell": "session"}, {"run": "echo 0 > answer", "ask": False}, {"say": "I object."})

    assert (run.checked, run.warnings) == (True, None)
    assert '"loaded": false' in dawnrun.text(run)
    assert (dawnrun.worktree(run) / "answer").read_text() == "42\n"
    assert all(each in dawnrun.blocks(run, "context")[-1].text for each in ("Fix it.", "+42", run.evidence))


def test_what_the_reviewer_was_refused_is_not_offered_for_later_runs(dawnrun, reviewed):
    run = reviewed({"write": "answer", "text": "0"}, {"say": "Fine."})

    assert "refused" in [each.decision for each in dawnrun.all(Activity)]
    assert run.refusals is None


def test_a_review_that_fails_is_told(dawnrun, reviewed):
    run = reviewed({"exit": 1})

    assert (run.status, list(dawnrun.warnings(run))) == ("completed", ["not_reviewed"])


def test_a_change_that_fails_is_not_reviewed(dawnrun, reviewed):
    reviewed(edit="echo 43 > answer")

    assert [turn.cause for turn in dawnrun.all(Turn)] == ["first"]
