import pytest


@pytest.fixture
def in_worktree(dawnrun, repo):
    """Makes an automation that may edit a worktree of `repo`."""
    target = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    return lambda prompt="echo fixed > fix.txt", **fields: dawnrun.create(prompt, **target | fields)
