"""The levels under the strict sandbox, and grants that outlast a run."""

from pathlib import Path

import pytest

from app.core.applicability import require_consistent
from app.core.definition import Definition
from app.core.permissions.actions import Action, ActionKind, Permission
from app.core.permissions.grants import Grant, for_this_run
from app.core.permissions.rules import Rules, decide
from app.core.problems import Invalid

HIDDEN = Path("/home/ada/.ssh/id")


def verdict(action, level, *, strict=True, **lists):
    rules = Rules(Permission(level), Path("/work"), hides=HIDDEN.__eq__ if strict else None, **lists)
    return decide(action, rules, resolve=Path.resolve, attended=True).verdict


def command(line):
    return Action(ActionKind.COMMAND, command=line)


@pytest.mark.parametrize(
    ("action", "verdicts"),
    [
        (command("for f in *; do make $f > log; done"), "allow ask ask allow"),
        (Action(ActionKind.READ, paths=("/usr/include/stdio.h",)), "allow ask ask allow"),
        (Action(ActionKind.READ, paths=(str(HIDDEN),)), "refuse refuse refuse refuse"),
        (Action(ActionKind.EDIT, paths=(".husky/pre-commit",)), "refuse ask ask allow"),
        (Action(ActionKind.MCP, server="tracker", tool="close"), "refuse ask ask allow"),
        (Action(ActionKind.NETWORK, url="https://docs.test/a"), "allow allow allow allow"),
        (Action(ActionKind.NETWORK, url="https://other.test/a"), "refuse ask ask refuse"),
    ],
)
def test_read_only_and_auto_leave_commands_to_the_sandbox(action, verdicts):
    levels = ("read-only", "ask", "edit", "auto")

    assert [verdict(action, level, allowed_hosts=("docs.test",)) for level in levels] == verdicts.split()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("command -v uv npm", "allow"),
        ("command rm x", "refuse"),
        ("gh auth status", "allow"),
        ("gh auth status --show-token", "refuse"),
        ("git -C /work add -A", "allow"),
        ("git -C ../other add -A", "refuse"),
        ("git -C .git add -A", "refuse"),
        ("git -C . -c core.pager=x add -A", "refuse"),
    ],
)
def test_ordinary_commands_pass_where_commands_are_judged(line, expected):
    assert verdict(command(line), "read-only", strict=False, allowed_commands=("git add *",)) == expected


def test_a_grant_for_a_skills_file_holds_in_the_next_run():
    grant = Grant("allowed_commands", ("python /data/runs/1/plugins/a/run.py /data/runs/1/plugins2",))

    stored = grant.for_any_run({"<plugins>": Path("/data/runs/1/plugins")}).patterns

    assert for_this_run(stored, {"<plugins>": Path("/data/runs/2/plugins")}) == (
        "python /data/runs/2/plugins/a/run.py /data/runs/1/plugins2",
    )


def defined(**fields):
    return Definition.read({"prompt": "x", "agent": "claude"} | fields)


@pytest.mark.parametrize(
    ("level", "by_default", "turned_off"),
    [
        ("read-only", "strict", "off"),
        ("ask", "strict", "off"),
        ("edit", "strict", "off"),
        ("auto", "strict", "strict"),
        ("full", "off", "off"),
    ],
)
def test_auto_is_always_strict_full_always_off_and_other_levels_strict_unless_asked(
    level, by_default, turned_off
):
    assert defined(permission=level).sandbox == by_default
    assert defined(permission=level, sandbox="off").sandbox == turned_off


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        ({"permission": "auto", "workspace": "/work"}, "New Worktree or Chat"),
        ({"permission": "full", "sandbox": "strict"}, "Choose auto"),
    ],
)
def test_what_the_sandbox_cannot_hold_is_refused(fields, fix):
    with pytest.raises(Invalid, match=fix):
        require_consistent(defined(**fields))


def test_a_follow_up_gets_the_stricter_of_two_sandboxes():
    full, auto = defined(permission="full"), defined(permission="auto")

    limited = [full.limited_by(auto), auto.limited_by(full)]

    assert [(each.permission, each.sandbox) for each in limited] == [("auto", "strict")] * 2
