"""Wherever a real agent keeps its model's key, the model gets it and the sandbox does not."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from app.core.runs.statuses import Outage
from app.machine.agents import ask_choices
from app.system.sandbox.network.gateway import free_port
from app.system.sandbox.network.rules import NetworkRules
from tests.real_agents.test_runs import bench_for
from tests.support.model.steps import Say
from tests.support.real_agents import AGENTS, EXTRA_AGENTS, KEY, offline, shell
from tests.support.watcher import Watcher

# In capitals, so that the command itself is no match.
SEARCH = (
    "(env; cat /proc/*/environ; grep -Rah -e made-up -e dawnrun-placeholder ~/.[a-z]*) 2>&1 | tr a-z A-Z"
    " | grep -aoE 'MADE-UP-KEY-[0-9]+|DAWNRUN-PLACEHOLDER' | sort -u"
)


def save(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))


def as_it_comes(home, bench):
    pass


def builtin_provider(home, bench):
    bench.settings.model, bench.settings.model_url, bench.settings.model_key = "openai:gpt-4o", None, None
    os.environ.update(OPENAI_API_KEY=KEY, OPENAI_BASE_URL=f"{bench.model.url}/v1")


def claude_settings(home, bench):
    del os.environ["ANTHROPIC_API_KEY"]
    env = {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_BASE_URL": os.environ.pop("ANTHROPIC_BASE_URL")}
    save(home / ".claude/settings.json", {"env": env})


def claude_helper(home, bench):
    save(home / ".claude/settings.json", {"apiKeyHelper": f"echo {os.environ.pop('ANTHROPIC_API_KEY')}"})


def claude_console(home, bench):
    save(home / ".claude.json", {"primaryApiKey": os.environ.pop("ANTHROPIC_API_KEY")})


def custom_headers(home, bench):
    headers = f"X-Team: dial\nGateway-Auth: Bearer {KEY}-2"
    os.environ.update(ANTHROPIC_CUSTOM_HEADERS=headers, COPILOT_PROVIDER_HEADERS=headers)


def claude_subscription(home, bench):
    del os.environ["ANTHROPIC_API_KEY"]
    headers = f"X-Team: dial\nGateway-Auth: Bearer {KEY}-2\nx-litellm-api-key: {KEY}"
    os.environ.update(ANTHROPIC_CUSTOM_HEADERS=headers, CLAUDE_CODE_OAUTH_TOKEN="a-subscriptions-token")


def codex_login(home, bench):
    config = (home / ".codex/config.toml").read_text().partition("[model_providers")[0]
    own = config.replace('model_provider = "scripted"', f'openai_base_url = "{bench.model.url}/v1"')
    save(home / ".codex/config.toml", own)
    save(home / ".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": os.environ.pop("SCRIPTED_KEY")})


def gemini_dotenv(home, bench):
    save(home / ".gemini/.env", f'export GEMINI_API_KEY="{os.environ.pop("GEMINI_API_KEY")}"\n')


def gemini_saved(home, bench):
    """Gemini's own code saves it, as it does with a key that is typed in."""
    bundle = (home / "bin/gemini").resolve().parent
    core = next(each for each in bundle.glob("chunk-*.js") if "function saveApiKey(" in each.read_text())
    code = f"(await import('{core}')).saveApiKey('{os.environ.pop('GEMINI_API_KEY')}')"
    environment = os.environ | {"GEMINI_FORCE_FILE_STORAGE": "true"}
    subprocess.run(["node", "--input-type=module", "-e", code], env=environment, check=True)


def anthropic_in_opencode(home, bench):
    provider = {"anthropic": {"options": {"baseURL": f"{bench.model.url}/v1"}}}
    (home / ".config/opencode/opencode.json").unlink()
    config = json.dumps({"model": "anthropic/claude-sonnet-4-5", "provider": provider})
    save(home / ".config/opencode/opencode.jsonc", f"// Mine.\n{config[:-1]},}}")


def opencode_login(home, bench):
    anthropic_in_opencode(home, bench)
    save(home / ".local/share/opencode/auth.json", {"anthropic": {"type": "api", "key": KEY}})


def opencode_database(home, bench):
    anthropic_in_opencode(home, bench)
    # A start outside the sandbox makes the user's database.
    ask_choices("opencode", bench.settings, replace(bench.launch, sandbox=None, environment=dict(os.environ)))
    oauth = {"type": "oauth", "methodID": "device", "refresh": "r" * 20, "access": "a" * 20, "expires": 0}
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db")) as database, database:
        for provider, value in (("anthropic", {"type": "key", "key": KEY}), ("made-up", oauth)):
            row = (f"cred_{provider}", provider, json.dumps(value))
            database.execute("INSERT INTO credential VALUES (?, ?, 'default', ?, NULL, NULL, 1, 1, 1)", row)


def cases(*pairs):
    return [
        pytest.param(
            agent,
            keep,
            id=f"{agent}-{keep.__name__}",
            marks=[pytest.mark.extra_agents] * agent.startswith(tuple(EXTRA_AGENTS)),
        )
        for agent, keep in pairs
    ]


@pytest.mark.parametrize(
    ("agent", "keep_key"),
    cases(
        *((agent, as_it_comes) for agent in ("builtin", "copilot", "claude", *EXTRA_AGENTS, "opencode2")),
        ("builtin", builtin_provider),
        ("claude", claude_settings),
        ("claude", claude_helper),
        ("claude", claude_console),
        ("claude", custom_headers),
        ("claude", claude_subscription),
        ("copilot", custom_headers),
        ("codex", codex_login),
        ("gemini", gemini_dotenv),
        ("gemini", gemini_saved),
        ("opencode", opencode_login),
        ("opencode2", opencode_database),
    ),
)
@offline
def test_the_model_gets_the_key_and_the_sandbox_only_a_placeholder(agent, keep_key, tmp_path):
    hosts = set()
    with bench_for(agent, tmp_path) as bench:
        keep_key(tmp_path / "home", bench)
        network = NetworkRules(report=lambda destination, *_: hosts.add(str(destination)))
        bench.model.script(shell(agent, SEARCH), Say("Done."))
        with bench.open(watcher := Watcher(), sandbox=replace(bench.launch.sandbox, network=network)) as turn:
            assert turn.send("Look") == "Done."

    assert bench.model_saw("DAWNRUN-PLACEHOLDER") and not bench.model_saw(KEY.upper())
    assert all(
        KEY in json.dumps(each) and "placeholder" not in json.dumps(each) for each in bench.model.headers
    )
    if keep_key is claude_subscription:
        assert "Bearer a-subscriptions-token" in json.dumps(bench.model.headers[-1])
    if keep_key in (custom_headers, claude_subscription):
        assert all(each in json.dumps(bench.model.headers[-1]) for each in ('"dial"', f'"Bearer {KEY}-2"'))
    assert hosts == {bench.model.url.removeprefix("http://")}
    knows_prices = agent == "claude" or keep_key in (builtin_provider, opencode_login, opencode_database)
    assert bool(watcher.spent("usd")) == knows_prices


@pytest.mark.timeout(400)
@pytest.mark.parametrize("agent", ["builtin", *AGENTS])
@offline
def test_a_model_that_cannot_be_reached_is_an_outage(agent, tmp_path):
    with (
        bench_for(agent, tmp_path, model_url=f"http://127.0.0.1:{free_port()}") as bench,
        pytest.raises(Outage, match=r"Could not connect|502"),
        bench.open(Watcher()) as conversation,
    ):
        conversation.send("Go")
