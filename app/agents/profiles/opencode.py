"""OpenCode, in its versions 1 and 2: its rules, its providers, and the database that 2 signs in with."""

import json
import os
import re
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from app.agents.acp.calls import Call, Json, action_by_convention, mcp_action, split_name, text_at
from app.agents.acp.profile import KEY_NAME, Account, AgentFolder, Profile, Setup, read_settings
from app.agents.launch import Launch
from app.core.limits import MIB
from app.core.permissions.actions import Action, ActionKind
from app.core.runs.statuses import Reason, RunFailed
from app.system.sandbox.network.gateway import free_port
from app.system.sandbox.sign_in import SignInCopy, parse_json
from app.system.user_programs import output_of

CONTENT = "OPENCODE_CONFIG_CONTENT"
# For a provider whose address the catalogue leaves to its library, or before there is a catalogue.
USUAL_URLS = {
    "anthropic": "https://api.anthropic.com/v1",
    "cerebras": "https://api.cerebras.ai/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "openai": "https://api.openai.com/v1",
    "opencode": "https://opencode.ai/zen/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "togetherai": "https://api.together.xyz/v1",
    "xai": "https://api.x.ai/v1",
}
USUAL_KEYS = {"google": "GOOGLE_GENERATIVE_AI_API_KEY"}
SIGN_IN_HOSTS = {
    "anthropic": ("console.anthropic.com",),
    "github-copilot": ("api.github.com", "*.githubcopilot.com"),
    "openai": ("auth.openai.com", "chatgpt.com"),
    "xai": ("auth.x.ai",),
}
# Each is named, since a user's rule for one tool would outrank "*".
TOOLS = ("*", "bash", "edit", "read", "grep", "glob", "list", "webfetch", "websearch", "external_directory")
# In version 2 the last rule that matches holds. `execute` would wrap MCP calls in a script.
ASK = {"action": "*", "resource": "*", "effect": "ask"}
NEVER = [ASK | {"action": action, "effect": "deny"} for action in ("execute", "question")]


@contextmanager
def _database(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise OSError(error) from None


def _credentials(database: sqlite3.Connection) -> Json:
    """Returns each provider's credential, in the shape of auth.json. Of several, the active one."""
    rows = database.execute("SELECT integration_id, id, value FROM credential ORDER BY active, time_created")
    return {provider: json.loads(value) | {"row": row} for provider, row, value in rows}


def _stored(credential: Json) -> tuple[str, str]:
    return json.dumps({name: value for name, value in credential.items() if name != "row"}), credential["row"]


@dataclass
class DatabaseCopy(SignInCopy):
    """The table `credential` of the user's database, and that of the run's own."""

    _is_in_use: bool = False

    def read_original(self) -> Json:
        with _database(self.original) as users:
            return _credentials(users)

    def write_original(self, content: Json) -> None:
        with _database(self.original) as users:
            users.executemany("UPDATE credential SET value = ? WHERE id = ?", map(_stored, content.values()))

    def read_copy(self) -> Json:
        with self._snapshot() as file, _database(file) as own:
            return _credentials(own)

    def write_copy(self) -> None:
        # The file cannot be replaced under a running OpenCode.
        if not self._is_in_use:
            self._is_in_use = True
            self._replace_credentials(self.given)

    def remove_copy(self) -> None:
        self._replace_credentials({})

    def _replace_credentials(self, credentials: Json) -> None:
        with self._snapshot() as file:
            with _database(file) as own, _database(self.original) as users:
                if not own.execute("SELECT 1 FROM sqlite_master").fetchone():
                    tables = users.execute("SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'")
                    own.executescript(";".join(sql for (sql,) in tables))
                    migrations = users.execute("SELECT id FROM migration")
                    own.executemany("INSERT INTO migration VALUES (?, 0)", migrations)
                own.execute("PRAGMA secure_delete = ON")
                own.execute("DELETE FROM credential")
                own.executemany(
                    "INSERT INTO credential (integration_id, value, id, label, active, time_created,"
                    " time_updated) VALUES (?, ?, ?, 'default', 1, 0, 0)",
                    [(provider, *_stored(each)) for provider, each in credentials.items()],
                )
            self.folder.write(self.name, file.read_bytes())
        for suffix in ("-wal", "-shm"):
            self.folder.remove(self.name + suffix)

    @contextmanager
    def _snapshot(self) -> Iterator[Path]:
        """Copies the run's database aside, since SQLite would follow a link in its place."""
        with TemporaryDirectory() as folder:
            for suffix in ("", "-wal"):
                content = self.folder.read(self.name + suffix, limit=256 * MIB)
                Path(folder, f"db{suffix}").write_bytes(content or b"")
            yield Path(folder, "db")


SETTINGS = AgentFolder(
    ".config/opencode",
    "XDG_CONFIG_HOME",
    "opencode",
    ("opencode.json", "opencode.jsonc", "AGENTS.md", "agents", "plugins", "tools"),
)
DATA = AgentFolder(".local/share/opencode", "XDG_DATA_HOME", "opencode", sign_in=("auth.json",))
DATABASE = replace(DATA, sign_in=("opencode.db",), copy_type=DatabaseCopy)
STATE = AgentFolder(".local/state/opencode", "XDG_STATE_HOME", "opencode")
CACHE = AgentFolder(".cache/opencode", "XDG_CACHE_HOME", "opencode")


def _prepare_account(account: Account) -> None:
    files, variables, is_version_2 = account.files, account.variables, "opencode.db" in account.files
    signed_in = files["opencode.db" if is_version_2 else "auth.json"]
    account.admit("OPENCODE_*")
    if in_variable := account.take("OPENCODE_AUTH_CONTENT"):
        signed_in.clear()
        signed_in = parse_json(in_variable)
    account.hosts += ["models.opencode.ai", "models.dev", "opencode.ai"]
    content = json.loads(variables[CONTENT])
    # An automation's own settings open no host.
    in_content = [] if CONTENT in account.launch.environment else [content]
    documents = [files["opencode.json"], files["opencode.jsonc"], *in_content]
    configured, catalogue = _take_providers(account, documents), _catalogue(account)
    group, field = ("providers", "settings") if is_version_2 else ("provider", "options")
    for name in {*USUAL_URLS, *catalogue, *configured, *signed_in}:
        options, listed = configured.get(name, {}), catalogue.get(name, {})
        usual = [USUAL_KEYS.get(name, f"{name.upper()}_API_KEY")]
        names = [each for each in listed.get("env", usual) if re.fullmatch(KEY_NAME, each)]
        keys = [options.get("apiKey"), *map(account.take, names)]
        if text_at(signed_in, name, "type") in ("api", "key"):
            keys.insert(1, signed_in.pop(name)["key"])
        url = options.get("baseURL") or _listed_url(listed) or USUAL_URLS.get(name)
        if name in signed_in:
            account.hosts += SIGN_IN_HOSTS.get(name, ())
        elif key := next(filter(None, keys), None):
            options["apiKey"] = key
        if url and (options or name in signed_in or name in configured):
            local = account.relay(
                url, options, headers=options.get("headers"), is_signed_in=name in signed_in
            )
            if local != url:
                options["baseURL"] = local
            content.setdefault(group, {}).setdefault(name, {})[field] = options
    variables[CONTENT] = json.dumps(content)
    variables |= {"OPENCODE_AUTH_CONTENT": json.dumps(signed_in)} if in_variable else {}
    account.admit(*re.findall(r"\{env:(\w+)\}", json.dumps(documents)))


def _take_providers(account: Account, documents: list[Json]) -> dict[str, Json]:
    """Takes each provider's options out of the settings, and returns them merged and filled in."""

    def filled_in(found: re.Match[str]) -> str:
        kind, name, value = found[1], found[2], ""
        if kind == "file":
            with suppress(OSError):
                value = ((SETTINGS.locate(os.environ) or Path("/")) / Path(name).expanduser()).read_text()
        elif "://" in (value := account.take(name) or ""):
            value = account.users_variables.get(name, "")
        return json.dumps(value.strip())[1:-1]

    providers: dict[str, Json] = {}
    for document in documents:
        for name, provider in [*document.get("provider", {}).items(), *document.get("providers", {}).items()]:
            options = {"baseURL": url} if (url := text_at(provider, "api")) else {}
            options |= provider.pop("options", {}) | provider.pop("settings", {})
            options |= {"headers": provider.pop("headers")} if "headers" in provider else {}
            text = re.sub(r"\{(env|file):([^}]+)\}", filled_in, json.dumps(options))
            providers[name] = providers.get(name, {}) | json.loads(text)
    return providers


def _catalogue(account: Account) -> Json:
    """Returns the providers that the user's OpenCode last downloaded, and gives the run its cache."""
    cache, data = (each.locate(os.environ) or Path("/") for each in (CACHE, DATA))
    if (cache / "bin").is_dir():
        # With no `rg` there or on PATH, it would download one.
        account.shown.append(cache / "bin")
        account.variables["PATH"] += f"{os.pathsep}{cache / 'bin'}"
    with suppress(OSError, ValueError, TypeError, KeyError), _database(data / "opencode.db") as users:
        (stored,) = users.execute("SELECT value FROM kv WHERE key = 'models-dev:v2:catalog'").fetchone()
        return dict(json.loads(json.loads(stored)["body"]))
    with suppress(OSError, ValueError):
        catalogue = dict(json.loads((cache / "models.json").read_bytes()))
        account.home_files[f"{CACHE.path}/models.json"] = catalogue
        return catalogue
    return {}


def _listed_url(listed: Json) -> str | None:
    """Returns a provider's address in the catalogue, which in version 2 has one only for each model."""
    found = re.search(r'"base_url": "([^"]+)"', json.dumps(listed))
    url = text_at(listed, "api") or (found and found[1])
    return url if url and "${" not in url else None


def _set_up(launch: Launch, folder: Path, *, version: int = 1) -> Setup:
    try:
        content = parse_json(launch.environment.get(CONTENT) or os.environ.get(CONTENT, ""))
    except (ValueError, TypeError) as error:
        raise RunFailed(Reason.AGENT_UNAVAILABLE, f"{CONTENT} is not JSON: {error}. Correct it.") from None
    older, newer = _users_rules(content)
    # Version 2 reads the older form too, so it asks even if it was taken for version 1.
    rules: Json = {"permission": {"*": "ask"}} if version == 1 else {"permissions": [ASK, *newer, *NEVER]}
    for mode in OPENCODE.asking_modes if older else ():
        # An agent's own rules outrank the rest.
        agent = content.setdefault("agent", {}).setdefault(mode, {})
        agent["permission"] = older | {rule["action"]: "deny" for rule in NEVER}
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


def _users_rules(content: Json) -> tuple[Json, list[Json]]:
    """Returns the user's permissions in the older form and the newer, each asking where it would allow."""
    folder, older, newer = SETTINGS.locate(os.environ) or Path("/"), dict[str, Json](), list[Json]()
    for document in (
        read_settings(folder / "opencode.json"),
        read_settings(folder / "opencode.jsonc"),
        content,
    ):
        asking = json.loads(json.dumps(document).replace('"allow"', '"ask"'))
        permission = asking.get("permission", {})
        older |= permission if isinstance(permission, dict) else {"*": permission}
        newer += asking.get("permissions", [])
    return older, newer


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
    prepare_account=_prepare_account,
    asking_modes=("build", "plan"),
    counts_tokens=False,
    customization_note="With hooks on, OpenCode always reads the workspace's instructions.",
)
