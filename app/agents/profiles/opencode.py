"""OpenCode, in its versions 1 and 2, which have one command name."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from app.agents.acp.calls import Call, Json, action_by_convention, mcp_action, split_name, text_at
from app.agents.acp.profile import AgentFolder, Profile, Setup
from app.agents.launch import Launch
from app.agents.profiles.opencode_account import CONTENT, DATA, DATABASE, SETTINGS, prepare_account
from app.core.permissions.actions import Action, ActionKind
from app.core.runs.statuses import Reason, RunFailed
from app.system.sandbox.network.gateway import free_port
from app.system.sandbox.sign_in import parse_json
from app.system.user_programs import output_of

# Each is named, since a user's rule for one tool would outrank "*".
TOOLS = ("*", "bash", "edit", "read", "grep", "glob", "list", "webfetch", "websearch", "external_directory")
# In version 2 the last rule that matches holds. `execute` would wrap MCP calls in a script.
RULES = [
    {"action": action, "resource": "*", "effect": effect}
    for action, effect in (("*", "ask"), ("execute", "deny"), ("question", "deny"))
]
STATE = AgentFolder(".local/state/opencode", "XDG_STATE_HOME", "opencode")


def _set_up(launch: Launch, folder: Path, *, version: int = 1) -> Setup:
    try:
        content = parse_json(launch.environment.get(CONTENT) or os.environ.get(CONTENT, ""))
    except (ValueError, TypeError) as error:
        raise RunFailed(Reason.AGENT_UNAVAILABLE, f"{CONTENT} is not JSON: {error}. Correct it.") from None
    # Version 2 reads the older form too, so it asks even if it was taken for version 1.
    rules: Json = {"permission": {"*": "ask"}} if version == 1 else {"permissions": RULES}
    environment = {
        "OPENCODE_PERMISSION": json.dumps(dict.fromkeys(TOOLS, "ask")),
        CONTENT: json.dumps(content | rules),
    }
    if not launch.workspace_hooks:
        environment["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
    unread = launch.workspace_instructions and not launch.workspace_hooks
    setup = Setup(environment=environment, instructions=("AGENTS.md",) if unread else ())
    if sys.platform == "darwin" and launch.sandbox and version == 1:
        # It drives its session through a server of its own, and there only named ports are open.
        return replace(
            setup, arguments=("--port", str(port := free_port())), own_servers=(f"127.0.0.1:{port}",)
        )
    return setup


def _for_program(profile: Profile) -> Profile:
    # Asked each time, since a version manager's shim stays the same through an upgrade.
    program = takewhile(lambda word: word != "acp", profile.command)
    if output_of([*program, "--version"], seconds=60, cwd=Path("/")).startswith(("0.", "1.")):
        return profile
    return replace(profile, set_up=partial(_set_up, version=2), folders=(SETTINGS, DATABASE, STATE))


def _action(call: Call, servers: Sequence[str]) -> Action:
    """Reads a call by the tool's name that it is announced under. Later titles and kinds say less."""
    name = text_at(call.announced, "title") or ""
    if known := split_name(name, {f"{server}_": server for server in servers}):
        return mcp_action(call, *known)
    if name == "todowrite":
        return Action(ActionKind.READ, call.title, name)
    return action_by_convention(call, kind=text_at(call.announced, "kind"), tool=name)


OPENCODE = Profile(
    id="opencode",
    name="OpenCode",
    command=("opencode", "acp"),
    resume_command=("opencode", "--session"),
    sign_in="Run `opencode auth login`.",
    for_program=_for_program,
    set_up=_set_up,
    action=_action,
    input_arrives_late=True,
    folders=(SETTINGS, DATA, STATE),
    prepare_account=prepare_account,
    asking_modes=("build", "plan"),
    tokens="last call",
    customization_note="With hooks on, OpenCode always reads the workspace's instructions.",
)
