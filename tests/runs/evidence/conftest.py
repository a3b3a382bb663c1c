import pytest

from app.store.tables import RunEvidence
from tests.support.small_projects import PYTHON


@pytest.fixture
def fixer(in_worktree):
    """Makes an automation that works as Nightly fix does."""

    def make(prompt, project=PYTHON, **fields):
        settings = {"permission": "auto", "only_if_check_fails": True, "trigger": {"kind": "hourly"}}
        return in_worktree(prompt, **settings | project.fields | fields)

    return make


@pytest.fixture
def evidence(dawnrun):
    return lambda run: dawnrun.all(RunEvidence, RunEvidence.run_id == run.id)[0].evidence
