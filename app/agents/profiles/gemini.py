"""Gemini CLI."""

import re
from collections.abc import Sequence
from pathlib import Path

from app.agents.acp.calls import Call, action_by_convention, list_at, mcp_action, split_name, text_at
from app.agents.acp.profile import Account, Profile, Setup, StateFolder
from app.agents.runner import Launch
from app.core.permissions.actions import Action, ActionKind, Permission

ASK_FOR_EVERYTHING = '[[rule]]\ntoolName = "*"\ndecision = "ask_user"\npriority = 999\n'
NO_MCP = (
    "All MCP servers, notes included, were left out: Gemini starts them only along with the workspace's "
    ".gemini settings. Turn on the workspace's hooks to have both."
)
# These touch nothing outside the conversation.
INTERNAL_TOOLS = {"update_topic", "write_todos"}
ACCOUNT = Account(
    variables=("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_GEMINI_BASE_URL"),
    hosts=tuple(f"{name}.googleapis.com" for name in ("cloudcode-pa", "generativelanguage", "oauth2")),
    telemetry_hosts=("play.googleapis.com",),
)


def _set_up(launch: Launch, folder: Path) -> Setup:
    policy = folder / "ask.toml"
    policy.write_text(ASK_FOR_EVERYTHING)
    # Trust is its only switch: for the workspace's settings and instructions, and for every MCP server.
    is_trusted = launch.workspace_hooks or not (launch.cwd / ".gemini").exists()
    return Setup(
        # This takes the place of the user's own policies, which under `full` may as well hold.
        arguments=() if launch.permission is Permission.FULL else ("--policy", str(policy)),
        environment={"GEMINI_CLI_TRUST_WORKSPACE": str(is_trusted).lower(), "NO_BROWSER": "true"},
        instructions=("GEMINI.md",) if launch.workspace_instructions and not is_trusted else (),
        notice=None if is_trusted else NO_MCP,
    )


def _action(call: Call, servers: Sequence[str]) -> Action:
    """Gemini reports no input. A call's id begins with its tool, and Gemini itself writes the title."""
    name = call.id.partition("__")[0]
    if server := text_at(call.meta, "gemini-cli", "mcp", "server_name"):
        return mcp_action(call, server, text_at(call.meta, "gemini-cli", "mcp", "tool_name"))
    if not call.asked and (known := split_name(name, {f"mcp_{each}_": each for each in servers})):
        return mcp_action(call, *known)
    if name in INTERNAL_TOOLS:
        return Action(ActionKind.READ, call.title, name)
    if name == "run_shell_command" and call.title:
        return Action(ActionKind.COMMAND, call.title, name, command=call.title, cwd=_folder_of(call))
    if name == "web_fetch":
        urls = re.findall(r"https?://\S+", call.title)
        is_sole = call.title.startswith("Fetching content from: ") and len(urls) == 1
        return Action(ActionKind.NETWORK, call.title, name, url=urls[0] if is_sole else None)
    if name == "google_web_search":
        return Action(ActionKind.NETWORK, call.title, name)
    return action_by_convention(call, tool=name)


def _folder_of(call: Call) -> str | None:
    for block in list_at(call.asked or call.announced, "content"):
        said = text_at(block, "content", "text") or ""
        if found := re.match(r"\[(?:current working directory|in) (.*?)\](?: \(| \[|$)", said):
            return found[1]
    return None


GEMINI = Profile(
    name="Gemini",
    command=("gemini", "--acp"),
    resume_command=("gemini", "--resume"),
    install="Run `npm install -g @google/gemini-cli`, then `gemini` to sign in.",
    sign_in="Run `gemini` and sign in, or set GEMINI_API_KEY.",
    set_up=_set_up,
    action=_action,
    state_folders=(
        StateFolder(
            ".gemini",
            "GEMINI_CLI_HOME",
            ".gemini",
            ("settings.json", "policies", "extensions"),
            sign_in=("oauth_creds.json", "google_accounts.json"),
        ),
    ),
    account=lambda launch: ACCOUNT,
    asking_modes=("default",),
    notice=r"\[MODE_UPDATE\] ",
    # The prompt itself has no line end, so the line before it may be all that arrives.
    sign_in_prompt=r"Enter the authorization code|visit the following URL to authorize",
    customization_note="Gemini's instructions cannot be turned off. With hooks off, "
    "a workspace that has a .gemini folder gets no MCP servers at all.",
)
