"""Gemini CLI."""

import hashlib
import json
import os
import pwd
import re
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dotenv import dotenv_values

from app.agents.acp.calls import Call, Json, action_by_convention, list_at, mcp_action, split_name, text_at
from app.agents.acp.profile import Account, AgentFolder, Profile, Setup, read_settings
from app.agents.launch import Launch
from app.core.permissions.actions import Action, ActionKind, Permission
from app.system.user_programs import keyring_secret

# Above what the user's settings allow, and below the rules of their own policies.
ASK_FOR_EVERYTHING = {"toolName": "*", "decision": "ask_user", "priority": 499}
NO_MCP = (
    "All MCP servers, notes included, were left out: Gemini starts them only along with the workspace's "
    ".gemini settings. Turn on the workspace's hooks to have both."
)
# These touch nothing outside the conversation.
INTERNAL_TOOLS = {"update_topic", "write_todos"}
FOLDER = AgentFolder(
    ".gemini",
    "GEMINI_CLI_HOME",
    ".gemini",
    ("settings.json", "policies", "extensions"),
    sign_in=("oauth_creds.json", "google_accounts.json"),
)
# The service and the account under which it saves a key.
SAVED_KEY = ("gemini-cli-api-key", "default-api-key")


def _set_up(launch: Launch, folder: Path) -> Setup:
    import tomlkit

    policy = folder / "ask.toml"
    policy.write_text(tomlkit.dumps({"rule": [ASK_FOR_EVERYTHING, *_users_rules()]}))
    # Trust is its only switch: for the workspace's settings and instructions, and for every MCP server.
    is_hidden = launch.sandbox is not None and sys.platform != "darwin"
    is_trusted = launch.workspace_hooks or is_hidden or not (launch.cwd / ".gemini").exists()
    return Setup(
        # Under `full`, the user's own policies may as well hold as they are.
        arguments=() if launch.permission is Permission.FULL else ("--policy", str(policy)),
        environment={"GEMINI_CLI_TRUST_WORKSPACE": str(is_trusted).lower(), "NO_BROWSER": "true"},
        instructions=("GEMINI.md",) if launch.workspace_instructions and not is_trusted else (),
        notice=None if is_trusted else NO_MCP,
    )


def _users_rules() -> Iterator[Json]:
    """Yields the rules of the user's own policies in their order, each asking where it would allow."""
    for file in (FOLDER.locate(os.environ) or Path("/")).glob("policies/*.toml"):
        for rule in read_settings(file).get("rule", ()):
            decision = "deny" if rule.get("decision") == "deny" else "ask_user"
            yield rule | {"decision": decision, "priority": 500 + rule.get("priority", 0) // 2}


def _prepare_account(account: Account) -> None:
    folder = FOLDER.locate(os.environ) or Path("/")
    # It reads only the first of these, and a variable outranks it.
    dotenv = next(filter(Path.is_file, (folder / ".env", folder.parent / ".env")), os.devnull)
    for name, value in dotenv_values(dotenv, encoding="utf-8-sig").items():
        account.users_variables.setdefault(name, value or "")
    account.admit("GEMINI_*", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", "GOOGLE_CLOUD_LOCATION")
    auth = account.files["settings.json"].setdefault("security", {}).setdefault("auth", {})
    # Left to choose, it would take the address that it is given for a gateway's.
    if (method := auth.setdefault("selectedType", "gemini-api-key")) == "oauth-personal":
        account.hosts += ["cloudcode-pa.googleapis.com", "oauth2.googleapis.com"]
        return
    account.files["oauth_creds.json"].clear()
    if method == "vertex-ai":
        usual = "https://aiplatform.googleapis.com"
        account.relay_variables("GOOGLE_VERTEX_BASE_URL", "GOOGLE_API_KEY", usual_url=usual)
        return
    account.variables["GEMINI_API_KEY"] = account.take("GEMINI_API_KEY") or _saved_key(folder)
    usual = "https://generativelanguage.googleapis.com"
    account.relay_variables("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", usual_url=usual)


def _saved_key(folder: Path) -> str:
    """Reads the key that was typed into Gemini: from the keyring, or else from the file that it encrypts."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    with suppress(OSError, ValueError, KeyError, InvalidTag):
        if not (entry := keyring_secret(*SAVED_KEY)):
            nonce, tag, data = map(bytes.fromhex, (folder / "gemini-credentials.json").read_text().split(":"))
            salt = f"{socket.gethostname()}-{pwd.getpwuid(os.getuid()).pw_name}-gemini-cli"
            secret = hashlib.scrypt(b"gemini-cli-oauth", salt=salt.encode(), n=2**14, r=8, p=1, dklen=32)
            entry = json.loads(AESGCM(secret).decrypt(nonce, data + tag, None))[SAVED_KEY[0]][SAVED_KEY[1]]
        return str(json.loads(entry)["token"]["accessToken"])
    return ""


def _action(call: Call, servers: Sequence[str]) -> Action:
    """Reads a call from its id, which begins with its tool, and its title, which Gemini itself writes."""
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
    id="gemini",
    name="Gemini",
    command=("gemini", "--acp"),
    resume_command=("gemini", "--resume"),
    sign_in="Run `gemini` and sign in, or set GEMINI_API_KEY.",
    set_up=_set_up,
    action=_action,
    folders=(FOLDER,),
    prepare_account=_prepare_account,
    optional_hosts=("play.googleapis.com",),
    meaningless_code=500,
    asking_modes=("default",),
    notice=r"\[MODE_UPDATE\] ",
    # The prompt itself has no line end, so the line before it may be all that arrives.
    sign_in_prompt=r"Enter the authorization code|visit the following URL to authorize",
    hooks_folder=".gemini",
    customization_note="Gemini's instructions cannot be turned off. With hooks off, on macOS or with no "
    "sandbox, a workspace that has a .gemini folder gets no MCP servers at all.",
)
