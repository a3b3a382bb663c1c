"""What a new automation gets for the fields that it leaves out, whichever way it comes in."""

from tests.support.repositories import commit

WITH_COMMANDS = {"sandbox": "strict", "resume": True, "follow_upstream": True, "check_command": "make test"}


def may_edit(repo):
    """Gives the repository a check to detect, and returns the fields of an automation that edits it."""
    commit(repo, "Makefile", "test:\n\ttrue\n")
    target = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    return {"name": "Fix", "prompt": "Fix it", "agent": "fake"} | target


def of(automation):
    return {name: automation[name] for name in WITH_COMMANDS}
