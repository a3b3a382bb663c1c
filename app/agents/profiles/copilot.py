"""GitHub Copilot CLI."""

import json
from collections.abc import Sequence
from pathlib import Path

from app.agents.acp.calls import Call, Json, action_by_convention, mcp_action, split_name, text_at
from app.agents.acp.customizations import stdio_command
from app.agents.acp.profile import Profile, Setup, StateFolder
from app.agents.runner import Launch
from app.core.mcp_servers import HttpServer, McpServer
from app.core.permissions.actions import Action

MODES = "https://agentclientprotocol.com/protocol/session-modes"


def _set_up(launch: Launch, folder: Path) -> Setup:
    # Copilot drops the stdio servers that a session names. A file keeps their keys out of `ps`.
    servers = folder / "mcp.json"
    servers.write_text(json.dumps({"mcpServers": {each.name: _entry(each) for each in launch.mcp_servers}}))
    arguments = ["--additional-mcp-config", f"@{servers}"]
    if launch.model:
        arguments.append(f"--model={launch.model}")
    has_unwanted_hooks = not launch.workspace_hooks and (launch.cwd / ".github/hooks").is_dir()
    notice = "Copilot runs the hooks in .github/hooks although hooks are off: it has no switch for them."
    return Setup(
        tuple(arguments), {"COPILOT_ALLOW_ALL": "false"}, notice=notice if has_unwanted_hooks else None
    )


def _entry(server: McpServer) -> Json:
    if isinstance(server, HttpServer):
        return {"type": server.transport, "url": server.url, "headers": dict(server.headers), "tools": ["*"]}
    return {**stdio_command(server), "env": dict(server.env), "tools": ["*"]}


def _action(call: Call, servers: Sequence[str]) -> Action:
    """An MCP call is announced as "server-tool", then asked about as the tool, with the kind `other`."""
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
    name="Copilot",
    command=("copilot", "--acp"),
    install="Run `npm install -g @github/copilot`, then `copilot login`.",
    sign_in="Run `copilot login`.",
    set_up=_set_up,
    action=_action,
    state_folders=(
        StateFolder(
            ".copilot",
            "COPILOT_HOME",
            settings=(
                "settings.json",
                "mcp-config.json",
                "permissions-config.json",
                "hooks",
                "installed-plugins",
            ),
        ),
    ),
    asking_modes=(f"{MODES}#agent", f"{MODES}#plan"),
    model_in_session=False,
    mcp_in_session=False,
    tokens="process",
    notice=r"(Info|Warning): \S",
    failure=r"Error: \S",
    customization_note="Neither switch has any effect: Copilot always reads a workspace's instructions "
    "and runs its hooks, and decides for itself about its MCP servers.",
)
