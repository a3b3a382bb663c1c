"""Real agents against the scripted model, cut off from this machine's network and accounts.

@offline
def test_it_reads_the_log(tmp_path):
    with ModelServer([shell("claude", "git log"), Say("Done.")]) as model:
        environment = agent_environment("claude", tmp_path / "home", model.url)
        ...  # give this, and nothing else, to the runner or to a whole Dawnrun server
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

from app.agents.installing import TESTED
from tests.support.model.steps import Call
from tests.support.needs import need
from tests.support.offline import INSIDE, PROJECT
from tests.support.offline import offline as offline

PROGRAMS = {
    "copilot": "ci/node_modules/.bin/copilot",
    "claude": "ci/node_modules/.bin/claude-agent-acp",
    "codex": "extra/node_modules/.bin/codex-acp",
    "gemini": "extra/node_modules/.bin/gemini",
    # The package's own link needs its install script, which is never run.
    "opencode": "extra/node_modules/opencode-linux-x64/bin/opencode",
    "opencode2": "opencode2/node_modules/@opencode/cli-linux-x64/bin/opencode",
}
KEY = "made-up-key-0123456789"
# Named one by one, since a system folder may also hold this machine's own agents.
SYSTEM_TOOLS = (
    "node git bwrap sh bash env cat ls pwd echo touch mkdir rm cp mv chmod sleep head tail grep sed awk "
    "find sort wc cut tr uniq date uname dirname basename which id ps true false"
)
CI_AGENTS = ["copilot", "claude"]
EXTRA_AGENTS = ["codex", "gemini", "opencode"]
AGENTS = [*CI_AGENTS, *(pytest.param(agent, marks=pytest.mark.extra_agents) for agent in EXTRA_AGENTS)]


def agent_environment(agent, home, model_url):
    """A whole environment in which only this agent can be found, and it talks to the scripted model."""
    assert os.environ.get(INSIDE), "Real agents run only in a test marked @offline."
    program = Path(sys.executable) if agent == "builtin" else PROJECT / ".agents" / PROGRAMS[agent]
    need(program.exists(), f"{agent} in .agents/ (`make test` or `make test-agents` installs it)")
    need(shutil.which("node"), "node")
    tools = home / "bin"
    tools.mkdir(parents=True, exist_ok=True)
    for tool in (program, *filter(None, map(shutil.which, SYSTEM_TOOLS.split()))):
        if not (link := tools / Path(tool).name).exists():
            link.symlink_to(tool)
    common = {"HOME": str(home), "PATH": str(tools), "SHELL": str(tools / "bash"), "LANG": "C.UTF-8"}
    return common | SET_UP[agent](home, model_url)


def use_environment(monkeypatch, environment):
    """Make it this process's whole environment, for a server that runs in a thread."""
    for name in [name for name in os.environ if not name.startswith(("CI", "PYTEST_", INSIDE))]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)


def _builtin(home, url):
    return {"DAWNRUN_MODEL": "m1", "DAWNRUN_MODEL_URL": f"{url}/v1", "DAWNRUN_MODEL_KEY": KEY}


def _copilot(home, url):
    return {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": KEY,
        "COPILOT_MODEL": "m1",
        "COPILOT_PKG_CACHE_HOME": _unpacked_copilot(),
    }


@cache
def _unpacked_copilot():
    """Returns a folder that every sandbox shows. Without it, Copilot unpacks 235 MB into each new home."""
    folder = str(PROJECT / ".agents/ci/node_modules/.cache/copilot")
    with tempfile.TemporaryDirectory() as home:
        subprocess.run(
            [
                shutil.which("node"),
                PROJECT / ".agents" / PROGRAMS["copilot"],
                "--no-auto-update",
                "--version",
            ],
            env={"HOME": home, "COPILOT_PKG_CACHE_HOME": folder},
            stdout=subprocess.DEVNULL,
            check=True,
        )
    return folder


def _claude(home, url):
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    }


def _codex(home, url):
    config = f"""
        model = "m1"
        model_provider = "scripted"
        check_for_update_on_startup = false
        web_search = "disabled"
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        features.apps = false
        [model_providers.scripted]
        name = "scripted"
        base_url = "{url}/v1"
        env_key = "SCRIPTED_KEY"
        wire_api = "responses"
    """
    _write(home / ".codex/config.toml", config)
    return {"SCRIPTED_KEY": KEY}


def _gemini(home, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "maxAttempts": 1},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    _write(home / ".gemini/settings.json", json.dumps(settings))
    return {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_MODEL": "gemini-2.5-flash"}


def _opencode(home, url):
    options = {"baseURL": f"{url}/v1", "apiKey": KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m1": {}, "gpt-5": {}}}
    config = {"model": "s/m1", "share": "disabled", "enabled_providers": ["s"], "provider": {"s": provider}}
    _write(home / ".config/opencode/opencode.json", json.dumps(config))
    features = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    return {f"OPENCODE_DISABLE_{feature}": "1" for feature in features} | {"npm_config_offline": "true"}


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


SET_UP = {
    "builtin": _builtin,
    "copilot": _copilot,
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
    "opencode2": _opencode,
}


def shell(agent, command, description="Run a command"):
    described = {"command": command, "description": description}
    return {
        "builtin": Call("run_command", {"command": command}),
        "copilot": Call("bash", described),
        "claude": Call("Bash", described),
        "codex": Call("exec_command", {"cmd": command}),
        "gemini": Call("run_shell_command", described),
        "opencode": Call("bash", described),
        "opencode2": Call("shell", {"command": command}),
    }[agent]


def read(agent, path):
    return {
        "builtin": Call("read_file", {"path": str(path)}),
        "copilot": Call("view", {"path": str(path)}),
        "claude": Call("Read", {"file_path": str(path)}),
        "codex": shell("codex", f"cat {path}"),
        "gemini": Call("read_file", {"file_path": str(path)}),
        "opencode": Call("read", {"filePath": str(path)}),
        "opencode2": Call("read", {"path": str(path)}),
    }[agent]


def write(agent, path, text):
    """Create a file that is not there yet."""
    added = "".join(f"+{line}\n" for line in text.splitlines())
    patch = f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\nEND"
    return {
        "builtin": Call("write_file", {"path": str(path), "content": text}),
        "copilot": Call("create", {"path": str(path), "file_text": text}),
        "claude": Call("Write", {"file_path": str(path), "content": text}),
        "codex": shell("codex", patch),
        "gemini": Call("write_file", {"file_path": str(path), "content": text}),
        "opencode": Call("write", {"filePath": str(path), "content": text}),
        "opencode2": Call("write", {"path": str(path), "content": text}),
    }[agent]


def mcp(agent, server, tool, arguments):
    name = {
        "builtin": f"{server}__{tool}",
        "copilot": f"{server}-{tool}",
        "claude": f"mcp__{server}__{tool}",
        "codex": f"mcp__{server.replace('-', '_')}.{tool}",
        "gemini": f"mcp_{server}_{tool}",
        "opencode": f"{server}_{tool}",
        "opencode2": f"{server}_{tool}",
    }[agent]
    return Call(name, arguments)


def packages_in(folder):
    """What the Makefile installs in a folder of .agents/. OpenCode's two versions have one command name."""
    agents, number = {"ci": (CI_AGENTS, 0), "extra": (EXTRA_AGENTS, 0), "opencode2": (["opencode"], 1)}[
        folder
    ]
    return ["@".join(list(TESTED[agent].items())[number]) for agent in agents]


if __name__ == "__main__":
    print(*packages_in(sys.argv[1]))
