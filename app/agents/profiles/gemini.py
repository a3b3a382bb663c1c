"""Gemini CLI."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from app.agents.acp.calls import Call, by_convention, list_at, mcp_action, split_name, text_at
from app.agents.acp.profile import Home, Profile, Setup
from app.agents.runner import Launch
from app.core.actions import Action, ActionKind

ASK_FOR_EVERYTHING = '[[rule]]\ntoolName = "*"\ndecision = "ask_user"\npriority = 999\n'
# These touch nothing outside the conversation.
BOOKKEEPING = {"update_topic", "write_todos"}


def _set_up(launch: Launch, folder: Path) -> Setup:
    policy, settings = folder / "ask.toml", folder / "settings.json"
    policy.write_text(ASK_FOR_EVERYTHING)
    arguments = ["--policy", str(policy)]
    overrides: dict[str, object] = {}
    if not launch.workspace_instructions:
        overrides["context"] = {"fileName": "no-instructions"}
    if not launch.workspace_hooks:
        overrides["hooksConfig"] = {"enabled": False}
        names = [server.name for server in launch.mcp_servers] or ["none"]
        arguments += [f"--allowed-mcp-server-names={name}" for name in names]
    settings.write_text(json.dumps(overrides))
    environment = {
        # In a folder that it doesn't trust, it starts no MCP server at all.
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_SYSTEM_SETTINGS_PATH": str(settings),
        "NO_BROWSER": "true",
    }
    return Setup(tuple(arguments), environment)


def _action(call: Call, servers: Sequence[str]) -> Action:
    """Gemini reports no input. A call's id begins with its tool, and Gemini itself writes the title."""
    name = call.id.partition("__")[0]
    if server := text_at(call.meta, "gemini-cli", "mcp", "server_name"):
        return mcp_action(call, server, text_at(call.meta, "gemini-cli", "mcp", "tool_name"))
    if not call.asked and (known := split_name(name, {f"mcp_{each}_": each for each in servers})):
        return mcp_action(call, *known)
    if name in BOOKKEEPING:
        return Action(ActionKind.READ, call.title, name)
    if name == "run_shell_command" and call.title:
        return Action(ActionKind.COMMAND, call.title, name, command=call.title, cwd=_folder_of(call))
    if name == "web_fetch":
        urls = re.findall(r"https?://\S+", call.title)
        is_sole = call.title.startswith("Fetching content from: ") and len(urls) == 1
        return Action(ActionKind.NETWORK, call.title, name, url=urls[0] if is_sole else None)
    if name == "google_web_search":
        return Action(ActionKind.NETWORK, call.title, name)
    return by_convention(call, tool=name)


def _folder_of(call: Call) -> str | None:
    for block in list_at(call.asked or call.announced, "content"):
        said = text_at(block, "content", "text") or ""
        if found := re.match(r"\[(?:current working directory|in) (.*?)\](?: \(| \[|$)", said):
            return found[1]
    return None


GEMINI = Profile(
    name="Gemini",
    command=("gemini", "--acp"),
    install="Run `npm install -g @google/gemini-cli`, then `gemini` to sign in.",
    sign_in="Run `gemini` and sign in, or set GEMINI_API_KEY.",
    set_up=_set_up,
    action=_action,
    homes=(Home(".gemini", "GEMINI_CLI_HOME", ".gemini", ("settings.json", "policies", "extensions")),),
    asking_modes=("default",),
    notice=r"\[MODE_UPDATE\] ",
    customization_note="Gemini always reads a workspace's .gemini/settings.json. "
    "Turning hooks off turns off your own hooks and MCP servers too.",
)
