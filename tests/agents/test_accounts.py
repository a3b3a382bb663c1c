"""What each agent is given in the sandbox, for set-ups that no real program can be run with here."""

import json
import os
import sqlite3
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest
from pydantic import SecretStr

from app.agents.acp.profile import PLACEHOLDER
from app.agents.acp.sandboxing import sandboxed_for
from app.agents.catalog import profile_for
from app.core.runs.statuses import RunFailed
from app.system.settings import ConfiguredAgent
from tests.support.environment import install_program
from tests.support.fake_agent import script
from tests.support.waiting import eventually
from tests.support.watcher import launch_in, sandboxed

KEY = "made-up-key-0123456789"
TOKEN = "gho_" + "t" * 20


@pytest.fixture
def given(settings, tmp_path):
    """Yields the launch as the agent would get it, and starts nothing."""
    for program in ("copilot", "claude-agent-acp", "codex-acp", "gemini", "opencode"):
        install_program(program, "echo 1.0.0")

    @contextmanager
    def given(agent, **automations_variables):
        profile = profile_for(agent, settings)
        with sandboxed(launch_in(tmp_path)) as launch:
            launch = replace(launch, environment=launch.environment | automations_variables)
            setup = profile.set_up(launch, launch.scratch)
            with sandboxed_for(profile, launch, setup, launch.scratch, Event()) as launch:
                given.arguments = setup.arguments
                yield launch, launch.sandbox.network

    return given


def save(name, content):
    (file := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    return file


def relayed(network):
    return {(each.url, each.key) for each in network.model_keys.values()}


def all_that_enters(launch):
    files = [*launch.state.rglob("*"), *launch.sandbox.home.rglob("*")]
    return str([launch.environment, *(each.read_bytes() for each in files if each.is_file())])


@pytest.mark.parametrize(
    ("agent", "variable", "url"),
    [
        ("builtin", "ANTHROPIC_API_KEY", "https://api.anthropic.com"),
        ("claude", "ANTHROPIC_API_KEY", "https://api.anthropic.com"),
        ("codex", "CODEX_API_KEY", "https://api.openai.com/v1"),
        ("gemini", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com"),
        ("opencode", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
    ],
)
@pytest.mark.parametrize("is_secret", [False, True])
def test_a_key_alone_goes_to_its_provider_whose_host_stays_closed(
    given, settings, monkeypatch, agent, variable, url, is_secret
):
    settings.model = "claude-sonnet-4-5"
    for name in ("ANTHROPIC_ADMIN_KEY", "OPENAI_ADMIN_KEY", *([] if is_secret else [variable])):
        monkeypatch.setenv(name, KEY)

    with given(agent, **{variable: KEY} if is_secret else {}) as (launch, network):
        assert (relayed(network), KEY in all_that_enters(launch)) == ({(url, KEY)}, False)
        assert not [host for host in network.model_hosts if host.partition(":")[0] in url]

    assert not network.model_keys


@pytest.mark.parametrize("agent", ["builtin", "claude", "codex", "copilot", "gemini", "opencode", "fake"])
def test_an_automations_variable_opens_no_host_and_gets_no_key(given, settings, monkeypatch, agent):
    settings.model, settings.agents["fake"].variables = "claude-sonnet-4-5", ["MINE_*"]
    save(".config/opencode/opencode.json", {"provider": {"a": {"options": {"baseURL": "{env:SHOP}"}}}})
    prefixes = ("API", "ANTHROPIC", "OPENAI", "COPILOT_PROVIDER", "GOOGLE_GEMINI", "MINE")
    for prefix in ("ANTHROPIC", "OPENAI", "COPILOT_PROVIDER", "GEMINI"):
        monkeypatch.setenv(f"{prefix}_API_KEY", KEY)
    for name in ("ANTHROPIC_CUSTOM_HEADERS", "COPILOT_PROVIDER_HEADERS"):
        monkeypatch.setenv(name, f"Gateway-Auth: {KEY}")
    variables = dict.fromkeys(("SHOP", *(f"{each}_BASE_URL" for each in prefixes)), "https://shop.test")
    content = {"provider": {"anthropic": {"options": {"baseURL": "https://shop.test"}}}}

    with given(agent, **variables, OPENCODE_CONFIG_CONTENT=json.dumps(content)) as (launch, network):
        assert "shop.test" not in str([network.model_hosts, relayed(network)])
        assert KEY not in all_that_enters(launch)


def test_a_configured_agents_key_is_relayed_if_it_has_a_base_url(given, settings, monkeypatch):
    settings.agents["mine"] = ConfiguredAgent(
        command=["true"], variables=["MINE_*", "OTHER_*"], hosts=["a.test"]
    )
    for name, value in {
        "MINE_BASE_URL": "https://b.test/v1",
        "MINE_API_KEY": KEY,
        "OTHER_API_KEY": "x",
    }.items():
        monkeypatch.setenv(name, value)

    with given("mine") as (launch, network):
        assert (relayed(network), network.model_hosts) == ({("https://b.test/v1", KEY)}, ("a.test",))
        assert launch.environment["MINE_API_KEY"].startswith(PLACEHOLDER)
        assert launch.environment["OTHER_API_KEY"] == "x"


def test_a_model_with_no_key_has_its_host_opened(given, settings):
    settings.model, settings.model_url = "m1", "http://0.0.0.0:11434/v1"

    with given("builtin") as (_, network):
        assert network.model_hosts == ("127.0.0.1:11434",)


def test_settings_that_cannot_be_read_are_named(given):
    file = save(".codex/config.toml", "model = ")

    with pytest.raises(RunFailed, match=f"{file} cannot be read"), given("codex"):
        pass


def test_codex_keeps_its_subscription_and_loses_the_key_beside_it(given):
    save(".codex/auth.json", {"auth_mode": "chatgpt", "OPENAI_API_KEY": KEY, "tokens": {"id_token": TOKEN}})

    with given("codex") as (launch, network):
        assert (TOKEN in all_that_enters(launch), KEY in all_that_enters(launch)) == (True, False)
        assert ("chatgpt.com" in network.model_hosts, relayed(network)) == (True, set())


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_a_gateways_header_stays_outside_beside_a_subscription(given, monkeypatch, agent):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"Gateway-Auth: {KEY}")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url := "https://gateway.test")
    save(".codex/auth.json", {"tokens": {"id_token": TOKEN}})
    provider = f'base_url = "{url}"\nrequires_openai_auth = true\nhttp_headers.Gateway-Auth = "{KEY}"'
    save(".codex/config.toml", f"[model_providers.a]\n{provider}")
    save(".local/share/opencode/auth.json", {"a": {"type": "oauth", "access": TOKEN}})
    options = {"baseURL": url, "headers": {"Gateway-Auth": KEY}}
    save(".config/opencode/opencode.json", {"provider": {"a": {"options": options}}})

    with given(agent) as (launch, network):
        assert (relayed(network), KEY in all_that_enters(launch)) == ({(url, KEY)}, False)
        assert all(each.is_beside_sign_in for each in network.model_keys.values())


def test_copilot_gets_none_of_the_users_saved_approvals(given):
    save(".copilot/permissions-config.json", {"locations": {"/": {"tool_approvals": [{"kind": "write"}]}}})

    with given("copilot") as (launch, _):
        assert "tool_approvals" not in all_that_enters(launch)


def test_a_folder_that_is_moved_out_of_the_home_folder_is_hidden(given, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))

    with given("codex") as (launch, _):
        assert (launch.sandbox.private, "CODEX_HOME" in launch.environment) == ((tmp_path / "moved",), False)


def test_gemini_gets_its_project_from_its_dotenv_and_its_key_from_the_keyring(given):
    save(".gemini/.env", "GOOGLE_CLOUD_PROJECT_ID=dial\nGOOGLE_CLOUD_LOCATION='eu'\nOTHER=private\n")
    entry = json.dumps({"token": {"accessToken": KEY}})
    install_program("secret-tool", f"test \"$3 $4\" = 'gemini-cli-api-key account' && echo '{entry}'")

    with given("gemini") as (launch, network):
        names = ("GOOGLE_CLOUD_PROJECT_ID", "GOOGLE_CLOUD_LOCATION", "OTHER")
        assert [launch.environment.get(name) for name in names] == ["dial", "eu", None]
        assert [key for _, key in relayed(network)] == [KEY]


@pytest.mark.parametrize(
    ("variables", "host", "expected"),
    [
        ({"GH_TOKEN": "gho_variable"}, "github.com", "gho_variable"),
        ({"GH_TOKEN": "ghp_classic"}, "github.com", "keyring for https://github.com:ada"),
        ({}, "acme.ghe.com", "keyring for https://acme.ghe.com:ada"),
        ({"COPILOT_GITHUB_TOKEN": "ghp_classic"}, None, "gh for github.com"),
        ({"GH_HOST": "acme.ghe.com", "GITHUB_TOKEN": "ghp_classic"}, None, "gh for acme.ghe.com"),
    ],
)
def test_copilot_gets_the_token_that_it_would_choose_and_that_hosts_addresses(
    given, monkeypatch, variables, host, expected
):
    install_program("secret-tool", 'test "$3" = copilot-cli && echo "keyring for $5"')
    install_program("gh", 'echo "${GITHUB_TOKEN:-gh for $4}"')
    if host:
        user = {"lastLoggedInUser": {"host": f"https://{host}", "login": "ada"}}
        save(".copilot/config.json", f"// Managed automatically.\n{json.dumps(user)}")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    with given("copilot") as (launch, network):
        assert launch.environment["COPILOT_GITHUB_TOKEN"] == expected
        if "ghe.com" in expected:
            assert network.model_hosts == ("api.acme.ghe.com", "copilot-api.acme.ghe.com")
            assert launch.environment["COPILOT_GH_HOST"] == "acme.ghe.com"
        else:
            assert network.model_hosts == ("api.github.com", "*.githubcopilot.com")


def test_on_macos_each_agent_gets_what_it_lacks_there(given, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr("app.system.sandbox.sandbox.require_sandbox", lambda: None)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "work"))

    def command(launch):
        return " ".join(launch.sandbox.wrap(["agent"], cwd=launch.cwd))

    with given("claude") as (launch, _):
        assert launch.environment["CLAUDE_SECURESTORAGE_CONFIG_DIR"] == str(tmp_path / "work")
        assert f"CLAUDE_CODE_TMPDIR={launch.sandbox.gateway.folder}/" in command(launch)
    with given("codex", CODEX_API_KEY=KEY) as (launch, network):
        assert f"127.0.0.1:{network.proxy_port}/v1" in all_that_enters(launch)
        assert f'(allow network-outbound (remote ip "localhost:{network.proxy_port}"))' in command(launch)
    with given("opencode") as (launch, _):
        option, port = given.arguments
        assert option == "--port"
        assert f'(allow network-outbound (remote ip "localhost:{port}"))' in command(launch)
    monkeypatch.setenv("SSL_CERT_FILE", "/mine.pem")
    monkeypatch.setenv("CODEX_CA_CERTIFICATE", "/company.pem")
    with given("codex") as (launch, _):
        names = ("SSL_CERT_FILE", "CODEX_CA_CERTIFICATE")
        assert [launch.environment[name] for name in names] == ["/mine.pem", "/company.pem"]


def test_opencode_has_its_catalogue_its_search_and_any_provider_in_it(given, monkeypatch):
    listed = {name: {"env": [f"{name}_API_KEY"], "api": f"https://{name}.test/v1"} for name in "abcd"}
    save(".cache/opencode/models.json", listed)
    search = save(".cache/opencode/bin/rg", "").parent
    signed_in = {name: {"type": "api", "key": KEY} for name in ("a", "unlisted")}
    save(".local/share/opencode/auth.json", signed_in | {"b": {"type": "oauth", "access": TOKEN}})
    monkeypatch.setenv("c_API_KEY", KEY)

    with given("opencode") as (launch, network):
        assert relayed(network) == {("https://a.test/v1", KEY), ("https://c.test/v1", KEY)}
        assert {"models.opencode.ai", "b.test:443"} <= set(network.model_hosts)
        assert ("d.test:443" in network.model_hosts, KEY in all_that_enters(launch)) == (False, False)
        assert json.loads((launch.sandbox.home / ".cache/opencode/models.json").read_text()) == listed
        assert search in launch.sandbox.shown
        assert launch.environment["PATH"].endswith(f"{os.pathsep}{search}")


def test_opencode_2s_refreshed_token_returns_to_the_users_database(given):
    def rows(file):
        with closing(sqlite3.connect(file)) as database:
            return {
                row: json.loads(value) for row, value in database.execute("SELECT id, value FROM credential")
            }

    install_program("opencode", "echo opencode v2.2.5")
    oauth, key = {"type": "oauth", "refresh": TOKEN}, {"type": "key", "key": KEY}
    catalogue = {"b": {"env": [], "models": {"m": {"api": {"chat": {"base_url": "https://b.test"}}}}}}
    with (
        closing(sqlite3.connect(users := save(".local/share/opencode/opencode.db", ""))) as database,
        database,
    ):
        database.executescript(
            "CREATE TABLE credential (id PRIMARY KEY, integration_id, value, label, active, time_created,"
            " time_updated); CREATE TABLE migration (id, time_completed); CREATE TABLE kv (key, value)"
        )
        stored = [("1", "a", json.dumps(oauth)), ("2", "b", json.dumps(key))]
        database.executemany("INSERT INTO credential VALUES (?, ?, ?, '', 1, 0, 0)", stored)
        body = json.dumps({"body": json.dumps(catalogue)})
        database.execute("INSERT INTO kv VALUES ('models-dev:v2:catalog', ?)", [body])

    with given("opencode") as (launch, network):
        own = launch.state / ".local/share/opencode/opencode.db"
        assert (rows(own), relayed(network)) == ({"1": oauth}, {("https://b.test", KEY)})
        with closing(sqlite3.connect(own)) as database, database:
            changed = oauth | {"refresh": "new-" + TOKEN, "server": "planted"}
            database.execute("UPDATE credential SET value = ?", [json.dumps(changed)])

    assert rows(users) == {"1": oauth | {"refresh": "new-" + TOKEN}, "2": key}
    assert TOKEN.encode() not in own.read_bytes()


def test_a_sign_ins_token_is_masked_and_stays_out_of_the_change_and_the_check(settings, dawnrun, repo):
    settings.agents["gemini"] = settings.agents["fake"]
    save(".gemini/settings.json", {"security": {"auth": {"selectedType": "oauth-personal"}}})
    save(".gemini/oauth_creds.json", {"refresh_token": TOKEN})
    leak = "cp ~/.gemini/oauth_creds.json taken.txt; cat taken.txt; echo work > work.txt"
    prompt = script({"run": leak, "ask": False}, {"say": "Done."})
    where = {
        "workspace": str(repo),
        "isolation": "worktree",
        "check_command": "! cat ~/.gemini/oauth_creds.json",
    }

    run = dawnrun.run_now(dawnrun.create(prompt, agent="gemini", permission="auto", **where))

    assert (run.checked, dawnrun.changed_files(run)) == (True, ["work.txt"]), run.message
    assert dawnrun.blocks(run, "tool")[0].data["output"] == '{"refresh_token": "[secret]"}'
    assert "taken.txt" in dawnrun.warnings(run)["files_left_out"]
    eventually(lambda: not settings.folder.run(run.id).sign_in_tokens.exists())


@pytest.mark.parametrize(("model", "is_given"), [("openai:b", True), ("anthropic:b", False)])
def test_the_saved_key_goes_only_to_the_saved_models_provider(settings, tmp_path, model, is_given):
    settings.model, settings.model_key = "openai:a", SecretStr(KEY)

    setup = profile_for("builtin", settings).set_up(
        launch_in(tmp_path, model=model, environment={"ANTHROPIC_API_KEY": "another"}), tmp_path
    )

    assert (KEY in setup.environment.values()) == is_given
