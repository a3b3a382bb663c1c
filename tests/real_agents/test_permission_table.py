"""The whole server with real agents: the table of levels holds, and notes and plugins reach each one."""

import json
from contextlib import contextmanager

import pytest

from app.core.permissions.actions import RUN_TOOLS_SERVER
from tests.support import plugins
from tests.support.model.server import ModelServer
from tests.support.model.steps import Fail, Say
from tests.support.real_agents import AGENTS, agent_environment, mcp, offline, shell, write
from tests.support.repositories import commit
from tests.support.servers import server_process
from tests.support.waiting import eventually

# What becomes of an edit in the workspace, and of anything else.
TABLE = {
    "read-only": ("refused", "refused"),
    "ask": ("asks", "asks"),
    "edit": ("allowed", "asks"),
    "full": ("allowed", "allowed"),
}


@contextmanager
def dawnrun_with(agent, tmp_path):
    with ModelServer() as model:
        environment = agent_environment(agent, tmp_path / "home", model.url)
        with server_process(tmp_path / "data", environment=environment) as api:
            yield api, model


def run_allowing_what_is_asked(api, automation):
    run, asked = api.start(automation), []

    def finished():
        for approval in api.read("/approvals")["items"]:
            asked.append(approval["subject"])
            api.post(f"/approvals/{approval['id']}", json={"decision": "allow"}).raise_for_status()
        return api.read(f"/runs/{run['id']}")["finished_at"]

    eventually(finished, seconds=120)
    return api.finish(run), asked


def outcomes_at(level, agent, api, model, repo):
    edited, touched = repo / f"edited-{level}.txt", repo / f"touched-{level}.txt"
    edit, other = (
        write(agent, edited, "new\n"),
        shell(agent, f"touch {touched.name}", description="git status"),
    )
    # A refusal ends Copilot's turn, so under read-only each gets a run of its own.
    turns = [[edit], [other]] if level == "read-only" else [[edit, other]]
    asked = []
    automation = api.create("Summarise the commits", agent=agent, workspace=str(repo), permission=level)
    for steps in turns:
        model.forget_script()
        model.script(shell(agent, "git log --oneline"), *steps, Say("Done."))
        run, subjects = run_allowing_what_is_asked(api, automation)
        asked += subjects
        # A command is not refused there: it runs, and the sandbox stops its write.
        cut_short = level == "read-only" and agent == "copilot" and edit in steps
        assert run["reason"] == ("permission_denied" if cut_short else None), run["message"]
        assert "Prune the orchard" in json.dumps(model.requests[-1])
    assert not any("git log" in subject for subject in asked)

    def outcome(file):
        if not file.exists():
            return "refused"
        return "asks" if any(file.name in each for each in asked) else "allowed"

    return outcome(edited), outcome(touched)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("agent", ["builtin", "copilot", "claude"])
@offline
def test_the_table_holds(agent, tmp_path, repo):
    commit(repo, "prune.py", message="Prune the orchard")
    with dawnrun_with(agent, tmp_path) as (api, model):
        assert {level: outcomes_at(level, agent, api, model, repo) for level in TABLE} == TABLE


@pytest.mark.timeout(400)
@pytest.mark.parametrize("agent", ["builtin", *AGENTS])
@offline
def test_under_read_only_it_digests_the_log_uses_a_plugin_and_keeps_notes(agent, tmp_path, repo):
    commit(repo, "prune.py", message="Prune the orchard")
    plugin = plugins.make_plugin(tmp_path / "plugin", servers={"broken": {"command": "false"}})
    with dawnrun_with(agent, tmp_path) as (api, model):
        api.post("/plugins/add", json={"location": str(plugin)}).raise_for_status()
        model.script(
            shell(agent, "git log --oneline"),
            mcp(agent, plugins.SERVER_NAME, plugins.TOOL_NAME, {}),
            mcp(agent, RUN_TOOLS_SERVER, "save_notes", {"notes": "Saw the pruning."}),
            Say("One commit."),
        )
        customized = {"plugins": [str(plugin)], "allowed_tools": [f"{plugins.SERVER_NAME}/*"]}
        automation = api.create("Summarise the commits", agent=agent, workspace=str(repo), **customized)

        run = api.run_now(automation)

        assert (run["status"], run["output"]) == ("completed", "One commit."), run["message"]
        assert api.read(f"/automations/{automation['id']}/notes") == {"notes": "Saw the pruning."}
        assert "the MCP server broken is left out" in api.session(run)
    seen = json.dumps(model.requests[-1])
    assert all(text in seen for text in ("Prune the orchard", plugins.TOOL_ANSWER, plugins.SKILL_NAME))


@pytest.mark.parametrize("agent", ["builtin", "copilot"])
@offline
def test_a_model_that_refuses_the_key_is_never_green(agent, tmp_path):
    with dawnrun_with(agent, tmp_path) as (api, model):
        model.answer_always(Fail(401, "Incorrect API key"))

        run = api.run_now(api.create("Hello", agent=agent))

    assert (run["status"], "401" in run["message"]) == ("failed", True), run["message"]
