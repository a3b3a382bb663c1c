import shlex

import pytest

from app.agents.catalog import list_agents, profile_for
from app.agents.launch import Choice
from app.core.permissions.actions import ActionKind, Permission
from app.core.runs.statuses import Reason, RunFailed
from app.machine.agents import ask_choices
from app.system.settings import Settings
from tests.support import fake_agent
from tests.support.model.server import ModelServer
from tests.support.model.steps import Say
from tests.support.real_agents import shell
from tests.support.watcher import Watcher, launch_in, open_agent


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    """PATH holds only what a test installs."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, first_line="#!/bin/sh"):
        (tmp_path / name).write_text(f"{first_line}\n")
        (tmp_path / name).chmod(0o755)

    return install


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path, agents={"fake": {"command": fake_agent.COMMAND}})


def agents(settings):
    return {agent.id: agent for agent in list_agents(settings)}


def test_with_nothing_installed_script_is_ready_and_the_others_name_their_setup(settings):
    found = agents(settings)

    assert list(found) == [
        "builtin",
        "script",
        "updater",
        "copilot",
        "claude",
        "codex",
        "gemini",
        "opencode",
        "fake",
    ]
    assert [agent.id for agent in found.values() if agent.ready] == ["script", "updater", "fake"]
    assert "Settings" in found["builtin"].next_step
    assert "npm install -g @github/copilot" in found["copilot"].next_step


def test_a_missing_node_is_named(settings, install):
    install("gemini", "#!/usr/bin/env node")
    install("opencode")
    assert "`node` was not found" in agents(settings)["gemini"].next_step
    assert agents(settings)["opencode"].ready

    install("node")
    assert agents(settings)["gemini"].ready


@pytest.mark.parametrize(("agent", "fix"), [("nobody", r"\[agents.nobody\]"), ("codex", "npm install")])
def test_an_unknown_or_missing_agent_is_unavailable(settings, agent, fix):
    with pytest.raises(RunFailed, match=fix) as caught:
        profile_for(agent, settings)

    assert caught.value.reason is Reason.AGENT_UNAVAILABLE


@pytest.mark.parametrize(
    ("permission", "modes"), [(Permission.EDIT, ["default", "plan"]), (Permission.FULL, fake_agent.MODES)]
)
def test_only_the_modes_that_suit_the_level_are_offered(settings, tmp_path, permission, modes):
    choices = ask_choices("fake", settings, launch_in(tmp_path, permission=permission))

    assert choices.models == (Choice("small", "Small"), Choice("large", "Large"))
    assert [mode.id for mode in choices.modes] == modes


def test_the_built_in_agent_without_a_model_points_to_settings(settings, tmp_path):
    with (
        pytest.raises(RunFailed, match="Settings") as caught,
        open_agent("builtin", settings, launch_in(tmp_path), Watcher()),
    ):
        pass

    assert caught.value.reason is Reason.AGENT_UNAVAILABLE


def test_the_built_in_agent_gets_the_automations_model_and_the_key_from_settings(tmp_path):
    with ModelServer([shell("builtin", "echo hi"), Say("Done.")]) as model:
        settings = Settings(home=tmp_path, model="usual", model_url=f"{model.url}/v1", model_key="dummy")
        launch = launch_in(tmp_path, model="special")
        with open_agent("builtin", settings, launch, watcher := Watcher()) as conversation:
            assert conversation.send("Greet") == "Done."

    assert (model.requests[0]["model"], model.headers[0]["authorization"]) == ("special", "Bearer dummy")
    assert [(action.kind, action.command) for action in watcher.asked] == [(ActionKind.COMMAND, "echo hi")]


@pytest.mark.parametrize("first_line", ["#!/bin/sh", "#!/usr/bin/env node", "#!/usr/bin/env -S A=1 node -e"])
@pytest.mark.parametrize("is_relative", [False, True])
def test_an_agent_and_its_interpreter_come_from_the_servers_path(
    tmp_path, install, monkeypatch, first_line, is_relative
):
    install("mine", f"{first_line}\nexec {shlex.join(fake_agent.COMMAND)}")
    install("node", '#!/bin/sh\nexec /bin/sh "$@"')
    launch = launch_in(tmp_path, environment={"PATH": f"{tmp_path}/workspace:/usr/bin:/bin"})
    install("workspace/mine", "#!/bin/sh\nexit 9")
    install("workspace/node", "#!/bin/sh\nexit 9")
    install("workspace/own-tool", "#!/bin/sh\necho from the worktree")
    if is_relative:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("PATH", ".")
    settings = Settings(home=tmp_path, agents={"mine": {"command": ["mine"]}})

    with open_agent("mine", settings, launch, watcher := Watcher()) as conversation:
        conversation.send(fake_agent.script({"run": "own-tool"}))

    assert watcher.calls[0].output.strip() == "from the worktree"
