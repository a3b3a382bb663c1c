"""Claude, through its ACP adapter."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from app.agents.acp.calls import Call, action_by_convention, mcp_action, split_name, text_at
from app.agents.acp.profile import Account, AgentFolder, Profile, Setup, key_from
from app.agents.launch import Launch
from app.core.permissions.actions import Action, ActionKind
from app.system.sandbox.toolchains import matching

# These touch nothing outside the conversation. A subagent asks for each of its own calls.
INTERNAL_TOOLS = {"Agent", "ToolSearch", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"}
ACCOUNT_VARIABLES = ("ANTHROPIC_*", "CLAUDE_CODE_*")
KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
USUAL_URL = "https://api.anthropic.com"
HOSTS = ("api.anthropic.com", "platform.claude.com", "console.anthropic.com")
# The rest of .claude.json is about the user's other projects.
ACCOUNT_STATE = {"oauthAccount", "hasCompletedOnboarding"}


def _set_up(launch: Launch, folder: Path) -> Setup:
    options = {
        "settings": {
            # An `ask` rule outranks the user's own `allow` rules.
            "permissions": {"ask": ["*"]},
            # With its own sandbox on, Claude runs commands without asking.
            "sandbox": {"enabled": False},
        },
        "settingSources": ["user", "project", "local"] if launch.workspace_hooks else ["user"],
    }
    # A suggestion is one more model call, and nobody is there to read it.
    environment = {"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false"}
    if launch.sandbox:
        # Updates and telemetry would only be blocked.
        environment["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    if launch.workspace_hooks and not launch.workspace_instructions:
        environment["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
    unread = launch.workspace_instructions and not launch.workspace_hooks
    return Setup(
        environment=environment,
        meta={"claudeCode": {"options": options}},
        instructions=("CLAUDE.md", ".claude/CLAUDE.md") if unread else (),
    )


def _prepare_account(account: Account) -> None:
    settings, users, variables = account.files["settings.json"], account.users_variables, account.variables
    in_settings = settings.get("env") or {}
    users |= {name: str(in_settings.pop(name)) for name in matching(in_settings, ACCOUNT_VARIABLES)}
    account.admit(*ACCOUNT_VARIABLES, *KEYS, "DISABLE_*")
    moved, state = os.environ.get("CLAUDE_CONFIG_DIR"), dict[str, object]()
    with suppress(OSError, ValueError):
        state = json.loads(Path(moved or Path.home(), ".claude.json").read_bytes())
    account.home_files[".claude.json"] = {name: state[name] for name in state.keys() & ACCOUNT_STATE}
    helper, subscription = settings.pop("apiKeyHelper", None), account.files[".credentials.json"]
    has_token = variables.get(TOKEN) or users.get(TOKEN)
    # In the order in which Claude tries them.
    if helper and not any(map(variables.get, KEYS)):
        variables |= dict.fromkeys(KEYS, key_from(helper))
    elif state.get("primaryApiKey") and not (has_token or "claudeAiOauth" in subscription):
        variables.setdefault("ANTHROPIC_API_KEY", str(state["primaryApiKey"]))
    if any(map(variables.get, KEYS)):
        subscription.pop("claudeAiOauth", None)
        account.relay_variables("ANTHROPIC_BASE_URL", *KEYS, usual_url=USUAL_URL, headers_name=HEADERS)
        # It would ask Anthropic's host, which is now closed, before each fetch.
        settings["skipWebFetchPreflight"] = True
        return
    account.admit(TOKEN)
    account.hosts += HOSTS
    # Another provider, such as Bedrock, has an address of its own.
    if variables.get(HEADERS) and not matching(variables, ["CLAUDE_CODE_USE_*"]):
        account.relay_variables(
            "ANTHROPIC_BASE_URL", usual_url=USUAL_URL, headers_name=HEADERS, is_signed_in=True
        )
    if sys.platform == "darwin" and not has_token:
        # A refresh voids the old token, so one that could not be saved would sign the user out.
        account.keychain = "write"
        # The entry is named after the folder, if that was moved.
        variables |= {"CLAUDE_SECURESTORAGE_CONFIG_DIR": moved} if moved else {}


def _action(call: Call, servers: Sequence[str]) -> Action:
    name = text_at(call.meta, "claudeCode", "toolName") or text_at(call.latest, "name") or ""
    if name.startswith("mcp__"):
        server, _, tool = name.removeprefix("mcp__").partition("__")
        known = split_name(name, {f"mcp__{each}__": each for each in servers})
        server, tool = known or (server, tool)
        return mcp_action(
            call, text_at(call.asked, "_meta", "claudeCode", "mcpServer", "name") or server, tool
        )
    if name in INTERNAL_TOOLS and "isolation" not in call.input:
        return Action(ActionKind.READ, call.title, name)
    action = action_by_convention(call, tool=name)
    if name == "Glob" and (pattern := text_at(call.input, "pattern")):
        # The pattern may itself lead out of the folder.
        return replace(action, paths=(str(Path(text_at(call.input, "path") or "", pattern)),))
    return action


CLAUDE = Profile(
    id="claude",
    name="Claude",
    command=("claude-agent-acp",),
    resume_command=("claude-agent-acp", "--cli", "--resume"),
    sign_in="Run `claude-agent-acp --cli auth login`, or set ANTHROPIC_API_KEY.",
    set_up=_set_up,
    action=_action,
    folders=(
        AgentFolder(
            ".claude",
            "CLAUDE_CONFIG_DIR",
            settings=("settings.json", "CLAUDE.md", "hooks", "plugins", "agents", "commands", "skills"),
            sign_in=(".credentials.json",),
        ),
    ),
    prepare_account=_prepare_account,
    asking_modes=("default",),
    cost="session",
    customization_note="With hooks off, Claude gets each CLAUDE.md but not the files that they import.",
)
