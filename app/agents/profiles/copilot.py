"""GitHub Copilot CLI."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from app.agents.acp.calls import Call, Json, action_by_convention, mcp_action, split_name, text_at
from app.agents.acp.profile import Account, AgentFolder, Profile, Setup, key_from
from app.agents.customizations import stdio_command
from app.agents.launch import Launch
from app.core.mcp_servers import HttpServer, McpServer
from app.core.permissions.actions import Action
from app.system.user_programs import keyring_secret, output_of

MODES = "https://agentclientprotocol.com/protocol/session-modes"
# In the order in which Copilot tries them.
TOKEN_VARIABLES = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
PROVIDER_KEYS = ("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN")
PROVIDER_HEADERS = "COPILOT_PROVIDER_HEADERS"
TELEMETRY_HOSTS = ("copilot-telemetry.githubusercontent.com", "collector.github.com", "default.exp-tas.com")


def _set_up(launch: Launch, folder: Path) -> Setup:
    # Copilot drops the stdio servers that a session names. A file keeps their keys out of `ps`.
    servers = folder / "mcp.json"
    servers.write_text(json.dumps({"mcpServers": {each.name: _entry(each) for each in launch.mcp_servers}}))
    arguments = ["--additional-mcp-config", f"@{servers}"]
    if launch.model:
        arguments.append(f"--model={launch.model}")
    has_unwanted_hooks = not (launch.workspace_hooks or launch.sandbox) and COPILOT.hooks_in(launch.cwd)
    notice = "Copilot runs the hooks in .github/hooks although hooks are off: only the sandbox stops that."
    environment = {"COPILOT_ALLOW_ALL": "false"} | (
        {"COPILOT_AUTO_UPDATE": "false"} if launch.sandbox else {}
    )
    return Setup(tuple(arguments), environment, notice=notice if has_unwanted_hooks else None)


def _prepare_account(account: Account) -> None:
    users, variables = account.users_variables, account.variables
    if command := users.pop("COPILOT_PROVIDER_API_KEY_COMMAND", None):
        users["COPILOT_PROVIDER_API_KEY"] = key_from(command)
    tokens = [users.pop(name, "") for name in TOKEN_VARIABLES]
    account.admit("COPILOT_*")
    # With the user's saved approvals it would not ask, and where it has trust it starts all that it finds.
    account.files["permissions-config.json"].clear()
    for name in () if account.launch.workspace_hooks else ("trustedFolders", "trusted_folders"):
        for file in ("config.json", "settings.json"):
            account.files[file].pop(name, None)
    # With a model provider of the user's own, it needs nothing from GitHub.
    if variables.get("COPILOT_PROVIDER_BASE_URL"):
        account.files["config.json"].pop("copilotTokens", None)
        account.relay_variables("COPILOT_PROVIDER_BASE_URL", *PROVIDER_KEYS, headers_name=PROVIDER_HEADERS)
        return
    host = users.get("COPILOT_GH_HOST") or users.get("GH_HOST") or "github.com"
    # Copilot passes over a classic token.
    token = next((each for each in tokens if each and not each.startswith("ghp_")), None)
    config = account.files["config.json"]
    user = config.get("lastLoggedInUser") or config.get("last_logged_in_user")
    if not token and user:
        host = user["host"].removeprefix("https://")
        if sys.platform == "darwin":
            account.keychain = "read"
        else:
            token = keyring_secret("copilot-cli", f"{user['host']}:{user['login']}")
    if not (token or account.keychain or config.get("copilotTokens") or config.get("copilot_tokens")):
        unset = dict.fromkeys(TOKEN_VARIABLES, "")
        token = output_of(["gh", "auth", "token", "--hostname", host], seconds=10, variables=unset).strip()
    if token and TOKEN_VARIABLES[0] not in variables:
        variables |= {TOKEN_VARIABLES[0]: token, "COPILOT_GH_HOST": host}
    account.hosts += [f"api.{host}", "*.githubcopilot.com" if host == "github.com" else f"copilot-api.{host}"]


def _entry(server: McpServer) -> Json:
    if isinstance(server, HttpServer):
        return {"type": server.transport, "url": server.url, "headers": dict(server.headers), "tools": ["*"]}
    return {**stdio_command(server), "env": dict(server.env), "tools": ["*"]}


def _action(call: Call, servers: Sequence[str]) -> Action:
    """Reads a call. One to MCP is announced as "server-tool", then asked about with the kind `other`."""
    name = text_at(call.announced, "title") or ""
    # Where the model describes a call, its words take the place of that name.
    if "description" in call.input or any(
        str(value).strip().startswith(name) for value in call.input.values()
    ):
        name = ""
    if not call.asked:
        known = split_name(name, {f"{server}-": server for server in servers})
        return mcp_action(call, *known) if known else action_by_convention(call)
    tool = text_at(call.asked, "title")
    if call.asked.get("kind") != "other":
        return action_by_convention(call, kind=text_at(call.asked, "kind"))
    if name.endswith(f"-{tool}"):
        return mcp_action(call, name.removesuffix(f"-{tool}"), tool)
    return mcp_action(call, None, tool)


COPILOT = Profile(
    id="copilot",
    name="Copilot",
    command=("copilot", "--acp"),
    resume_command=("copilot", "--resume"),
    sign_in="Run `copilot login`, or set COPILOT_GITHUB_TOKEN.",
    set_up=_set_up,
    action=_action,
    folders=(
        AgentFolder(
            ".copilot",
            "COPILOT_HOME",
            settings=(
                "settings.json",
                "mcp-config.json",
                "permissions-config.json",
                "hooks",
                "installed-plugins",
            ),
            sign_in=("config.json",),
        ),
    ),
    prepare_account=_prepare_account,
    optional_hosts=(*TELEMETRY_HOSTS, "copilot-telemetry-service.*.ghe.com"),
    asking_modes=(f"{MODES}#agent", f"{MODES}#plan"),
    model_in_session=False,
    mcp_in_session=False,
    notice=r"(Info|Warning): \S",
    failure=r"Error: \S",
    hooks_folder=".github/hooks",
    customization_note="Copilot always reads a workspace's instructions, and with no sandbox runs its hooks.",
)
