"""Claude, through its ACP adapter."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from app.agents.acp.calls import Call, action_by_convention, mcp_action, split_name, text_at
from app.agents.acp.profile import Account, Profile, Setup, StateFolder
from app.agents.runner import Launch
from app.core.permissions.actions import Action, ActionKind

# These touch nothing outside the conversation. A subagent asks for each of its own calls.
INTERNAL_TOOLS = {"Agent", "ToolSearch", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"}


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


def _account(launch: Launch) -> Account:
    keys = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    return Account(
        variables=("ANTHROPIC_*", "CLAUDE_CODE_*", "DISABLE_*"),
        hosts=("api.anthropic.com", "platform.claude.com", "console.anthropic.com"),
        # A refresh voids the old token, so one that could not be saved would sign the user out.
        keychain=None if any(map(os.environ.get, keys)) else "write",
    )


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
    name="Claude",
    command=("claude-agent-acp",),
    resume_command=("claude-agent-acp", "--cli", "--resume"),
    install="Run `npm install -g @agentclientprotocol/claude-agent-acp`, then sign in with "
    "`claude-agent-acp --cli auth login`.",
    sign_in="Run `claude-agent-acp --cli auth login`, or set ANTHROPIC_API_KEY.",
    set_up=_set_up,
    action=_action,
    state_folders=(
        StateFolder(
            ".claude",
            "CLAUDE_CONFIG_DIR",
            settings=("settings.json", "CLAUDE.md", "hooks", "plugins", "agents", "commands", "skills"),
            sign_in=(".credentials.json",),
            account_files={".claude.json": ("oauthAccount", "primaryApiKey", "hasCompletedOnboarding")},
        ),
    ),
    account=_account,
    asking_modes=("default",),
    cost="session",
    customization_note="With hooks off, Claude gets each CLAUDE.md but not the files that they import.",
)
