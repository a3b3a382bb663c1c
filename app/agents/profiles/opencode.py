"""OpenCode."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from app.agents.acp.calls import Call, action_by_convention, mcp_action, split_name, text_at
from app.agents.acp.profile import Account, Profile, Setup, StateFolder
from app.agents.runner import Launch
from app.core.permissions.actions import Action, ActionKind

# Each is named, since a user's rule for one tool would outrank "*".
TOOLS = ("*", "bash", "edit", "read", "grep", "glob", "list", "webfetch", "websearch", "external_directory")
SETTINGS = ("opencode.json", "opencode.jsonc", "AGENTS.md", "agents", "plugins", "tools")
DATA = StateFolder(".local/share/opencode", "XDG_DATA_HOME", "opencode", sign_in=("auth.json",))
# By the name that auth.json has for it: a provider's key variable, and its hosts.
PROVIDERS = {
    "anthropic": ("ANTHROPIC_API_KEY", ("api.anthropic.com", "console.anthropic.com")),
    "github-copilot": ("", ("api.github.com", "*.githubcopilot.com")),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", ("generativelanguage.googleapis.com",)),
    "openai": ("OPENAI_API_KEY", ("api.openai.com", "auth.openai.com", "chatgpt.com")),
    "openrouter": ("OPENROUTER_API_KEY", ("openrouter.ai",)),
}


def _set_up(launch: Launch, folder: Path) -> Setup:
    environment = {"OPENCODE_PERMISSION": json.dumps(dict.fromkeys(TOOLS, "ask"))}
    if launch.workspace_hooks:
        return Setup(environment=environment)
    environment["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
    return Setup(
        environment=environment, instructions=("AGENTS.md",) if launch.workspace_instructions else ()
    )


def _account(launch: Launch) -> Account:
    signed_in = os.environ.get("OPENCODE_AUTH_CONTENT", "")
    if not signed_in and (folder := DATA.locate(os.environ)):
        with suppress(OSError):
            signed_in = (folder / "auth.json").read_text(errors="replace")
    used = [each for name, each in PROVIDERS.items() if f'"{name}"' in signed_in or os.environ.get(each[0])]
    return Account(
        variables=("OPENCODE_*", *(variable for variable, _ in used)),
        hosts=("models.dev", "opencode.ai", *(host for _, hosts in used for host in hosts)),
    )


def _action(call: Call, servers: Sequence[str]) -> Action:
    """A call is announced under its tool's name. Later titles, and a request's kind, say less."""
    name = text_at(call.announced, "title") or ""
    if known := split_name(name, {f"{server}_": server for server in servers}):
        return mcp_action(call, *known)
    if name == "todowrite":
        return Action(ActionKind.READ, call.title, name)
    return action_by_convention(call, kind=text_at(call.announced, "kind"), tool=name)


OPENCODE = Profile(
    name="OpenCode",
    command=("opencode", "acp"),
    resume_command=("opencode", "--session"),
    install="Run `npm install -g opencode-ai`, then `opencode auth login`.",
    sign_in="Run `opencode auth login`.",
    set_up=_set_up,
    action=_action,
    input_arrives_late=True,
    state_folders=(
        StateFolder(".config/opencode", "XDG_CONFIG_HOME", "opencode", SETTINGS),
        DATA,
        StateFolder(".local/state/opencode", "XDG_STATE_HOME", "opencode"),
    ),
    account=_account,
    asking_modes=("build", "plan"),
    tokens="last call",
    customization_note="With hooks on, OpenCode always reads the workspace's instructions.",
)
