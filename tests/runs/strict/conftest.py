import tempfile
from pathlib import Path

import pytest

from app.system.sandbox.availability import sandbox_status
from tests.support.fake_agent import script
from tests.support.needs import need
from tests.support.real_agents import PROJECT


@pytest.fixture(autouse=True)
def home(settings, monkeypatch):
    """A home folder of the test's own, outside the temporary space that the sandbox hides anyway."""
    need(sandbox_status().enforced and sandbox_status().can_mount, "bubblewrap with network namespaces")
    (parent := PROJECT / ".pytest_cache").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        monkeypatch.setenv("HOME", folder)
        yield Path(folder)


@pytest.fixture
def auto(dawnrun, repo):
    return lambda prompt="true", **fields: dawnrun.create(
        prompt, **{"workspace": str(repo), "isolation": "worktree", "permission": "auto"} | fields
    )


@pytest.fixture(params=["agent", "script", "check"])
def inside(request, dawnrun, auto):
    """Runs a command as the agent's, as a script or as the check. Returns the run and what it printed."""

    def inside(command, **fields):
        command = f"({command}) 2>&1"
        if request.param == "check":
            run = dawnrun.run_now(auto(check_command=command, **fields))
            return run, run.check_output
        if request.param == "script":
            run = dawnrun.run_now(auto(command, **fields))
            return run, run.output
        run = dawnrun.run_now(auto(script({"run": command}, {"say": "Done."}), agent="fake", **fields))
        return run, dawnrun.blocks(run, "tool")[-1].data["output"]

    return inside
