import pytest

from app.runs import later_turns
from tests.support import parts_project
from tests.support.fake_agent import script


@pytest.fixture
def fixer(in_worktree, repo):
    """Makes an automation that mends the part `a`, which is broken."""
    parts_project.start(repo)
    parts_project.set_part(repo, "a", "broken")
    settings = parts_project.FIELDS | {"permission": "auto", "enabled": True}
    return lambda prompt=None, **fields: in_worktree(prompt or parts_project.mend("a"), **settings | fields)


@pytest.fixture
def agents_fix(dawnrun, fixer, tmp_path):
    """Runs an agent that mends `a`, and in any later turn runs the command."""

    def run(command, **fields):
        (steps := tmp_path / "steps.json").write_text(script({"run": command}, {"say": "Done."}))
        given = {"env": {"FAKE_AGENT_STEPS": str(steps)}, "allowed_paths": [str(steps)], "upkeep_turns": 2}
        prompt = script({"run": parts_project.mend("a")}, {"say": "Mend the first part"})
        return dawnrun.run_now(fixer(prompt, agent="fake", **given | fields))

    return run


@pytest.fixture
def refresh(dawnrun):
    def refresh(run):
        later_turns.refresh(dawnrun.ctx, run.id)
        return dawnrun.finish(run)

    return refresh


@pytest.fixture
def merge(dawnrun):
    def merge(run):
        later_turns.merge(dawnrun.ctx, run.id, wait_seconds=0)
        dawnrun.finish(run)
        return dawnrun.change(run).state

    return merge
