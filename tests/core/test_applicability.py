import pytest

from app.core.applicability import SCOPES, applying_only, condition_for, describe, require_consistent
from app.core.definition import Definition
from app.core.problems import Invalid

EVERYTHING = {
    "prompt": "Fix it",
    "agent": "claude",
    "trigger": {"kind": "github", "repository": "acme/widgets", "events": ["issue_opened"]},
    "workspace": "/project",
    "isolation": "worktree",
    "base_branch": "main",
    "only_if_new_commits": True,
    "check_command": "make test",
    "repair_turns": 1,
    "allowed_commands": ["make *"],
    "github_writes": {"comment": True, "pull_request": True},
}


def test_every_scope_names_real_fields():
    assert {name.partition(".")[0] for scope in SCOPES for name in scope.fields} <= set(
        Definition.model_fields
    )


@pytest.mark.parametrize(
    ("change", "dropped"),
    [
        ({}, set()),
        ({"agent": "script"}, {"repair_turns", "allowed_commands"}),
        ({"workspace": None}, {"isolation", "base_branch", "only_if_new_commits", "github_writes"}),
        ({"trigger": {"kind": "manual"}}, {"github_writes"}),
        (
            {"agent": "copilot-cloud"},
            {"isolation", "check_command", "repair_turns", "allowed_commands", "github_writes"},
        ),
    ],
)
def test_what_the_dialog_keeps_is_what_validation_accepts(change, dropped):
    typed, kept = Definition.read(EVERYTHING | change), Definition.read(applying_only(EVERYTHING | change))

    assert {name for name, value in typed if getattr(kept, name) != value} == dropped
    require_consistent(kept)
    if dropped:
        with pytest.raises(Invalid) as refused:
            require_consistent(typed)
        assert refused.value.field in dropped


def test_a_field_has_one_condition_for_the_dialog_and_words_for_the_api():
    assert condition_for("follow_upstream") == "cloud!=on target=folder isolation=folder"
    assert describe("follow_upstream") == "Applies only outside the cloud; in the workspace itself."
    assert (condition_for("name"), describe("name")) == ("", None)
