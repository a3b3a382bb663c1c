"""Each real agent goes on in its own conversation after the server is killed. Only the model is scripted."""

import json

import pytest

from tests.support.model.server import ModelServer
from tests.support.model.steps import Say
from tests.support.real_agents import AGENTS, agent_environment, offline, shell
from tests.support.servers import server_process
from tests.support.waiting import eventually


@pytest.mark.parametrize("agent", ["builtin", *AGENTS])
@offline
def test_a_killed_run_goes_on_with_its_files_and_its_memory(agent, tmp_path, repo):
    with ModelServer() as model:
        environment, home = agent_environment(agent, tmp_path / "home", model.url), tmp_path / "data"
        model.script(
            shell(agent, "echo once >> first; echo $((6 * 7))nd"),
            shell(agent, "echo once >> began; sleep 600"),
        )
        with server_process(home, environment=environment) as api:
            fields = {"workspace": str(repo), "isolation": "worktree", "permission": "auto", "resume": True}
            run = api.start(
                api.create("Mend the sundial", agent=agent, check_command="test -e second", **fields)
            )
            eventually(lambda: any(home.glob("worktrees/*/*/began")), seconds=120)
            # Agents write their conversation to disk a moment after each step.
            saved = "runs/*/**/*.db*" if agent == "opencode" else "runs/*/**/*.json*"
            eventually(lambda: any(b"sleep 600" in file.read_bytes() for file in home.glob(saved)))
            api.process.kill()

        model.script(shell(agent, "cat first began > second"), Say("Mended."))
        with server_process(home, environment=environment) as api:
            run = api.finish(run)
            turns = [turn["cause"] for turn in api.read(f"/runs/{run['id']}/turns")["items"]]
            patch = api.get(f"/runs/{run['id']}/diff").text

    assert (run["status"], run["output"], run["checked"]) == ("completed", "Mended.", True), run["message"]
    assert (turns, patch.count("+once")) == (["first", "resume"], 4)
    conversation = json.dumps(model.requests[-1])
    assert all(text in conversation for text in ("Mend the sundial", "42nd", "cut off by a restart"))
