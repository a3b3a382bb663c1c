"""Codex, through its ACP adapter."""

import json
from collections.abc import Sequence
from pathlib import Path

from app.agents.acp.calls import Call, action_by_convention, enveloped_mcp_action
from app.agents.acp.profile import Account, AgentFolder, Profile, Setup
from app.agents.launch import Launch
from app.core.permissions.actions import Action
from app.system.sandbox.availability import can_nest

NO_NESTING = (
    "Codex's own sandbox cannot start inside Dawnrun's on this machine, so its commands may fail. "
    "Dawnrun's stays. Choose the level auto or read-only."
)
HOSTS = ("chatgpt.com", "auth.openai.com", "api.openai.com")
OPENAI_URL = "https://api.openai.com/v1"


def _set_up(launch: Launch, folder: Path) -> Setup:
    # By default it begins a turn without the MCP servers that take over a second to start. 0 waits for them.
    config: dict[str, object] = {"mcp_optional_startup_grace_ms": 0}
    if not launch.workspace_instructions:
        config["project_doc_max_bytes"] = 0
    if not launch.workspace_hooks:
        config["features.hooks"] = False
    if launch.needs_no_judging:
        # Without its own sandbox it would have its provider open any page, past the allowed hosts.
        config["web_search"] = "disabled"
    environment = {"NO_BROWSER": "1", "INITIAL_AGENT_MODE": "read-only", "CODEX_CONFIG": json.dumps(config)}
    is_nested = launch.sandbox and not launch.needs_no_judging
    return Setup(environment=environment, notice=NO_NESTING if is_nested and not can_nest() else None)


def _prepare_account(account: Account) -> None:
    config, auth, users = account.files["config.toml"], account.files["auth.json"], account.users_variables
    saved_key = auth.pop("OPENAI_API_KEY", None)
    key = None
    if auth.get("tokens") and (auth.get("auth_mode") == "chatgpt" or not saved_key):
        account.hosts += HOSTS
        for name in config.keys() & {"chatgpt_base_url", "openai_base_url"}:
            account.relay(config[name])
    elif key := saved_key or account.take("CODEX_API_KEY") or account.take("OPENAI_API_KEY"):
        auth.clear()
        auth["OPENAI_API_KEY"] = key
        url = config.get("openai_base_url") or users.get("OPENAI_BASE_URL") or OPENAI_URL
        config["openai_base_url"] = account.relay(url, auth)
    for provider in (config.get("model_providers") or {}).values():
        own_key = account.take(provider.get("env_key", ""))
        if own_key := own_key or (provider.get("requires_openai_auth") and key):
            provider.pop("env_key", None)
            provider["experimental_bearer_token"] = own_key
        headers = provider.setdefault("http_headers", {})
        for header, name in provider.pop("env_http_headers", {}).items():
            headers |= {header: value} if (value := account.take(name)) else {}
        is_signed_in = bool(provider.get("requires_openai_auth") and not own_key)
        if url := provider.get("base_url") or (own_key and OPENAI_URL):
            provider["base_url"] = account.relay(url, provider, headers=headers, is_signed_in=is_signed_in)
    account.admit("OPENAI_ORGANIZATION", "OPENAI_PROJECT")


def _action(call: Call, servers: Sequence[str]) -> Action:
    return enveloped_mcp_action(call) if call.meta.get("is_mcp_tool_call") else action_by_convention(call)


CODEX = Profile(
    id="codex",
    name="Codex",
    command=("codex-acp",),
    resume_command=("codex", "resume"),
    sign_in="Run `codex login`.",
    set_up=_set_up,
    action=_action,
    folders=(
        AgentFolder(
            ".codex",
            "CODEX_HOME",
            settings=("config.toml", "hooks.json", "AGENTS.md", "rules"),
            sign_in=("auth.json",),
        ),
    ),
    prepare_account=_prepare_account,
    optional_hosts=("chatgpt.com", "ab.chatgpt.com"),
    asking_modes=("read-only",),
    # Its other modes keep commands in a sandbox of its own.
    full_mode="agent-full-access",
    # All that the model says carries a message id, so the rest is a notice or a failure.
    notice=r"(Warning|Config warning): |\*.+\*\s*$",
    failure=r"\S",
    hooks_folder=".codex",
    customization_note="With no sandbox, Codex always starts the MCP servers in a workspace's .codex folder. "
    "Turning hooks off turns off your own too.",
)
