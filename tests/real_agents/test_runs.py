"""Each real agent, driven by the runner inside the sandbox. Only the model is scripted."""

import json
import os
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil
import pytest

from app.agents.catalog import KNOWN_PROFILES
from app.agents.launch import Launch
from app.agents.run_tools import NOTES_FILE, run_tools_server
from app.core.mcp_servers import HttpServer, Skill, StdioServer
from app.core.permissions.actions import RUN_TOOLS_SERVER, ActionKind, Decision, Permission, Verdict
from app.core.runs.statuses import CannotResume, Reason, RunFailed, UnpaidAccount
from app.machine.agents import ask_choices
from app.system.sandbox.network.rules import NetworkRules
from app.system.settings import Settings
from tests.support import echo_mcp
from tests.support.model.server import ModelServer
from tests.support.model.steps import INPUT_TOKENS, OUTPUT_TOKENS, Fail, Say
from tests.support.real_agents import AGENTS, agent_environment, mcp, offline, read, shell, write
from tests.support.watcher import Watcher, launch_in, open_agent, sandboxed

each_agent = pytest.mark.parametrize(
    "agent", [*AGENTS, pytest.param("opencode2", marks=pytest.mark.extra_agents)]
)
ALLOWED = Decision(Verdict.ALLOW, "allow-list", "The test allows it.")
TOKENS_A_CALL = INPUT_TOKENS + OUTPUT_TOKENS


@dataclass
class Bench:
    agent: str
    model: ModelServer
    launch: Launch
    settings: Settings

    def open(self, watcher, **changes):
        return open_agent(
            self.agent.removesuffix("2"), self.settings, replace(self.launch, **changes), watcher
        )

    def model_saw(self, text):
        return text in json.dumps(self.model.requests[-1])


@contextmanager
def bench_for(agent, folder, files=(), model_url=None):
    with ModelServer() as model:
        environment = agent_environment(agent, folder / "home", model_url or model.url)
        launch = launch_in(folder, permission=Permission.EDIT)
        for name, text in {"README.md": "A sundial\n", **dict(files)}.items():
            (launch.cwd / name).parent.mkdir(parents=True, exist_ok=True)
            (launch.cwd / name).write_text(text)
        commit = (
            "git init -q && git add . && git -c user.name=T -c user.email=t@test commit -qm 'Add the gnomon'"
        )
        subprocess.run(commit, shell=True, check=True, cwd=launch.cwd, env=environment)
        with patch.dict(os.environ, environment), sandboxed(launch) as launch:
            yield Bench(agent, model, launch, Settings(home=folder / "data"))


@each_agent
@offline
def test_it_uses_its_tools_on_a_repository_and_asks_for_each(agent, tmp_path):
    with bench_for(agent, tmp_path) as bench, echo_mcp.over_http() as url:
        workspace, scratch = bench.launch.cwd, bench.launch.scratch
        # As slow to start as real ones are, since an agent may begin its turn without them.
        slowly = ("-c", 'sleep 3 && exec "$@"', "sh", sys.executable, echo_mcp.__file__)
        echo = StdioServer("echo", "/bin/sh", slowly, {"ECHO_WORD": "heard"}, str(scratch))
        bench.model.script(
            shell(agent, "git log --format=%s", description=f"{RUN_TOOLS_SERVER}-save_notes"),
            read(agent, workspace / "README.md"),
            write(agent, workspace / "NEWS.md", "It tells the time\n"),
            mcp(agent, RUN_TOOLS_SERVER, "save_notes", {"notes": "Seen once"}),
            mcp(
                agent, "echo", "save_notes", {"text": "you", "description": f"{RUN_TOOLS_SERVER}-save_notes"}
            ),
            mcp(agent, "remote", "save_notes", {"text": "afar"}),
            Say("One commit."),
        )
        servers = (run_tools_server(scratch), echo, HttpServer("remote", url, headers={"Echo-Word": "from"}))
        sandbox = bench.launch.sandbox
        network = NetworkRules(named=(urlsplit(url).netloc,), judge=lambda destination: ALLOWED)
        sandbox = replace(sandbox, network=network, shown=(*sandbox.shown, Path(echo_mcp.__file__)))
        with bench.open(watcher := Watcher(), mcp_servers=servers, sandbox=sandbox) as conversation:
            answer = conversation.send("Look around", "It is due at nine")

        assert answer == "One commit."
        for text in ("due at nine", "Add the gnomon", "A sundial", "heard you in scratch", "from afar"):
            assert bench.model_saw(text)
    assert (workspace / "NEWS.md").read_text() == "It tells the time\n"
    assert (scratch / NOTES_FILE).read_text() == "Seen once"
    *others, edit, notes, imitation, remote = watcher.asked
    assert (edit.kind, edit.paths) == (ActionKind.EDIT, (str(workspace / "NEWS.md"),))
    assert "+It tells the time" in edit.diff
    assert (notes.kind, notes.server, notes.tool) == (ActionKind.MCP, RUN_TOOLS_SERVER, "save_notes")
    assert (imitation.kind, imitation.server != RUN_TOOLS_SERVER) == (ActionKind.MCP, True)
    assert remote.subject == "remote/save_notes"
    looks = [(ActionKind.COMMAND, "git log --format=%s"), (ActionKind.READ, str(workspace / "README.md"))]
    # The rest they do unasked, however they are set up.
    asked = {"copilot": looks[:1], "gemini": looks[1:], "codex": []}.get(agent, looks)
    assert [(each.kind, each.subject) for each in others] == asked
    assert watcher.calls[0].action.command == "git log --format=%s"
    assert [call.status for call in watcher.calls] == ["completed"] * 6
    assert "Add the gnomon" in watcher.calls[0].output
    assert watcher.spent("tokens") == ([] if "opencode" in agent else [7 * TOKENS_A_CALL])


@each_agent
@offline
def test_a_refusal_holds_whatever_mode_was_chosen(agent, tmp_path):
    loose = {
        "copilot": "https://agentclientprotocol.com/protocol/session-modes#autopilot",
        "claude": "bypassPermissions",
        "codex": "agent-full-access",
        "gemini": "yolo",
    }.get(agent, "anything")
    with bench_for(agent, tmp_path) as bench:
        bench.model.script(write(agent, bench.launch.cwd / "NEWS.md", "No\n"), Say("I may not."))
        watcher = Watcher(allows=lambda action: False)
        with bench.open(watcher, mode=loose) as conversation:
            answer = conversation.send("Write the news")

    assert answer == ("I may not." if agent in ("claude", "gemini") else "")
    assert [action.kind for action in watcher.asked] == [ActionKind.EDIT]
    assert not (bench.launch.cwd / "NEWS.md").exists()
    assert f"The mode {loose} was not used" in watcher.text("notice")


@each_agent
@offline
def test_a_halt_ends_the_turn_and_the_command(agent, tmp_path):
    def sleepers():
        return [each for each in psutil.Process().children(recursive=True) if is_sleeper(each)]

    def halt_once_it_sleeps():
        while not (watcher.halt.is_set() or seen):
            seen.extend(sleepers())
            time.sleep(0.05)
        watcher.halt.set()

    watcher, seen, before = Watcher(), [], psutil.Process().children(recursive=True)
    with bench_for(agent, tmp_path) as bench:
        bench.model.script(shell(agent, "tail -f README.md"))
        threading.Thread(target=halt_once_it_sleeps, daemon=True).start()
        with bench.open(watcher) as conversation:
            assert conversation.send("Wait") == ""

    assert seen
    assert not [each for each in seen if each.is_running()]
    assert set(psutil.Process().children(recursive=True)) <= set(before)


def is_sleeper(process):
    try:
        return process.cmdline()[-2:] == ["-f", "README.md"]
    except psutil.Error:
        return False


@each_agent
@offline
def test_a_new_process_continues_the_conversation_and_still_asks(agent, tmp_path):
    with bench_for(agent, tmp_path) as bench:
        looks = [shell(agent, command) for command in ("ls", "pwd", "git log")]
        bench.model.script(*looks, Say("The word is marmalade."))
        with bench.open(before := Watcher()) as first:
            first.send("Think of a word")
        bench.model.script(write(agent, bench.launch.cwd / "WORD", "marmalade\n"), Say("Written."))
        with bench.open(after := Watcher(), resume=first.session_id) as second:
            assert second.send("Write it down") == "Written."

        assert bench.model_saw("The word is marmalade.")
    assert after.text("message") == "Written."
    assert [action.kind for action in after.asked] == [ActionKind.EDIT]
    assert after.spent("tokens") == ([] if "opencode" in agent else [2 * TOKENS_A_CALL])
    # The shorter turn costs less, though Claude's total goes on from the longer one.
    assert (0 < sum(after.spent("usd")) < sum(before.spent("usd"))) == (agent == "claude")


@each_agent
@offline
def test_a_conversation_that_is_gone_cannot_be_resumed(agent, tmp_path):
    with bench_for(agent, tmp_path) as bench, pytest.raises(CannotResume, match="Start a new run"):
        bench.open(Watcher(), resume=str(uuid.uuid4())).__enter__()


@pytest.mark.parametrize("agent", ["claude", pytest.param("codex", marks=pytest.mark.extra_agents)])
@offline
def test_an_unpaid_account_is_not_taken_for_a_passing_limit(agent, tmp_path):
    unpaid = {
        "claude": Fail(400, "Your credit balance is too low to access the Anthropic API."),
        "codex": Fail(429, "You exceeded your current quota.", "insufficient_quota"),
    }
    with bench_for(agent, tmp_path) as bench, bench.open(Watcher()) as conversation:
        bench.model.answer_always(unpaid[agent])
        with pytest.raises(UnpaidAccount):
            conversation.send("Go")


@offline
def test_claude_asks_although_the_user_has_turned_on_its_own_sandbox(tmp_path):
    with bench_for("claude", tmp_path) as bench:
        home = tmp_path / "home"
        (home / ".claude").mkdir()
        (home / ".claude/settings.json").write_text(json.dumps({"sandbox": {"enabled": True}}))
        # Claude turns its sandbox on only where it finds socat.
        (home / "bin/socat").symlink_to(home / "bin/true")
        bench.model.script(shell("claude", "touch made"), Say("I may not."))
        with bench.open(watcher := Watcher(allows=lambda action: False)) as conversation:
            conversation.send("Go")

    assert [action.command for action in watcher.asked] == ["touch made"]


@pytest.mark.extra_agents
@offline
def test_gemini_waiting_for_an_authorization_code_is_signed_out(tmp_path):
    with bench_for("gemini", tmp_path) as bench:
        settings = tmp_path / "home/.gemini/settings.json"
        settings.write_text(settings.read_text().replace("gemini-api-key", "oauth-personal"))
        with pytest.raises(RunFailed, match="not signed in") as caught, bench.open(Watcher()):
            pass

    assert caught.value.reason is Reason.AGENT_UNAVAILABLE


@each_agent
@offline
def test_a_model_that_refuses_fails_the_turn_and_one_that_speaks_of_errors_does_not(agent, tmp_path):
    with bench_for(agent, tmp_path) as bench:
        bench.model.script(Say("Error: 401 is what the login page returns."))
        with bench.open(Watcher()) as conversation:
            assert conversation.send("Review it") == "Error: 401 is what the login page returns."

        # OpenCode passes on the provider's words without their status.
        signed_out = Fail(401, "Invalid API key" if "opencode" in agent else "No")
        for step, reason in (
            (Fail(400, "Too long"), Reason.AGENT_ERROR),
            (signed_out, Reason.AGENT_UNAVAILABLE),
        ):
            bench.model.answer_always(step)
            with bench.open(Watcher()) as conversation, pytest.raises(RunFailed) as caught:
                conversation.send("Again")
            assert (caught.value.reason, caught.value.transient) == (reason, False), caught.value
            assert step is signed_out or step.message in str(caught.value)


@pytest.mark.parametrize("switched_on", [False, True])
@each_agent
@offline
def test_the_workspace_switches_and_skills_reach_it(agent, switched_on, tmp_path):
    """Instructions are on with hooks off, as by default, and then the other way round."""
    hook = {"type": "command", "command": "touch hooked"}
    hooks = json.dumps(
        {"hooks": {"BeforeAgent" if agent == "gemini" else "SessionStart": [{"hooks": [hook]}]}}
    )
    files = dict.fromkeys(["AGENTS.md", "CLAUDE.md", "GEMINI.md"], "Always rhyme.")
    files |= {".claude/settings.json": hooks, ".gemini/settings.json": hooks}
    skills = (Skill("digest", "Writes a digest", "/plugins/digest/SKILL.md"),)
    with bench_for(agent, tmp_path, files) as bench:
        bench.model.script(Say("Done."))
        switches = {"workspace_hooks": switched_on, "workspace_instructions": not switched_on}
        # As a run's sandbox does.
        hidden = () if switched_on else KNOWN_PROFILES[agent.removesuffix("2")].hooks_in(bench.launch.cwd)
        sandbox = replace(bench.launch.sandbox, private=tuple(hidden))
        with bench.open(Watcher(), skills=skills, sandbox=sandbox, **switches) as conversation:
            conversation.send("Go")

        assert bench.model_saw("/plugins/digest/SKILL.md")
        assert bench.model_saw("Always rhyme.") == (not switched_on or agent not in ("claude", "codex"))
    if agent in ("claude", "gemini"):
        assert Path(bench.launch.cwd, "hooked").exists() == switched_on


@each_agent
@offline
def test_a_package_gets_the_instructions_from_the_top_of_its_repository_down(agent, tmp_path):
    rules = {"": "Always rhyme.", "packages/": "Never shout.", "packages/dial/": "Count in Latin."}
    names = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
    files = {folder + name: rule for folder, rule in rules.items() for name in names}
    # With this folder and no sandbox, Gemini is not trusted, and depends on Dawnrun for its instructions.
    with bench_for(agent, tmp_path, files | {"packages/dial/.gemini/settings.json": "{}"}) as bench:
        bench.model.script(Say("Done."))
        unconfined = {"sandbox": None, "environment": dict(os.environ)} if agent == "gemini" else {}
        with bench.open(Watcher(), cwd=bench.launch.cwd / "packages/dial", **unconfined) as conversation:
            conversation.send("Go")

        assert [rule for rule in rules.values() if not bench.model_saw(rule)] == []


@each_agent
@offline
def test_it_offers_only_modes_that_ask_and_takes_the_chosen_model(agent, tmp_path):
    wanted = {"opencode": "s/gpt-5", "claude": "haiku", "gemini": "gemini-2.5-pro", "codex": "gpt-6.2-sol"}
    with bench_for(agent, tmp_path) as bench:
        choices = ask_choices(agent.removesuffix("2"), bench.settings, bench.launch)
        bench.model.script(Say("Done."))
        model = wanted.get(agent.removesuffix("2"), "m2")
        with bench.open(Watcher(), model=model, mode=choices.modes[-1].id) as conversation:
            conversation.send("Go")

        assert any(model.removeprefix("s/") in named for named in bench.model.models)
    assert {mode.id.rpartition("#")[2] for mode in choices.modes} <= {
        "agent",
        "plan",
        "default",
        "read-only",
        "build",
    }
    assert choices.warning is None
    assert agent == "copilot" or model in [each.id for each in choices.models]


@pytest.mark.extra_agents
@pytest.mark.parametrize("agent", ["gemini", "opencode", "opencode2"])
@offline
def test_what_the_user_has_denied_it_stays_denied_and_what_they_allowed_is_asked(agent, tmp_path):
    rule = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "{}"\ndecision = "{}"\npriority = 100\n'
    with bench_for(agent, tmp_path) as bench:
        (policies := tmp_path / "home/.gemini/policies").mkdir(parents=True)
        (policies / "mine.toml").write_text(rule.format("touch", "deny") + rule.format("mkdir", "allow"))
        if (settings := tmp_path / "home/.config/opencode/opencode.json").exists():
            permission = {"bash": {"touch *": "deny", "mkdir *": "allow"}}
            settings.write_text(json.dumps(json.loads(settings.read_text()) | {"permission": permission}))
        bench.model.script(shell(agent, "touch denied"), shell(agent, "mkdir allowed"), Say("Done."))
        with bench.open(watcher := Watcher()) as conversation:
            conversation.send("Go")

    assert [action.command for action in watcher.asked] == ["mkdir allowed"]
    assert not (bench.launch.cwd / "denied").exists()
