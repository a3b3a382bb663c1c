"""OpenCode's providers: their keys, their hosts, and the database that version 2 signs in with."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from app.agents.acp.account import KEY_NAME, Account
from app.agents.acp.calls import Json, text_at
from app.agents.acp.profile import AgentFolder
from app.core.limits import MIB
from app.system.sandbox.sign_in import SignInCopy, parse_json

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
                    for (sql,) in users.execute(
                        "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"
                    ):
                        own.execute(sql)
                    own.executemany(
                        "INSERT INTO migration VALUES (?, 0)", users.execute("SELECT id FROM migration")
                    )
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
                Path(folder, f"db{suffix}").write_bytes(
                    self.folder.read(self.name + suffix, limit=256 * MIB) or b""
                )
            yield Path(folder, "db")


SETTINGS = AgentFolder(
    ".config/opencode",
    "XDG_CONFIG_HOME",
    "opencode",
    ("opencode.json", "opencode.jsonc", "AGENTS.md", "agents", "plugins", "tools"),
)
DATA = AgentFolder(".local/share/opencode", "XDG_DATA_HOME", "opencode", sign_in=("auth.json",))
DATABASE = replace(DATA, sign_in=("opencode.db",), copy_type=DatabaseCopy)
CACHE = AgentFolder(".cache/opencode", "XDG_CACHE_HOME", "opencode")


def prepare_account(account: Account) -> None:
    files, variables, is_version_2 = account.files, account.variables, "opencode.db" in account.files
    signed_in = files["opencode.db" if is_version_2 else "auth.json"]
    account.admit("OPENCODE_*")
    if in_variable := account.take("OPENCODE_AUTH_CONTENT"):
        signed_in.clear()
        signed_in = parse_json(in_variable)
    account.hosts += ["models.opencode.ai", "models.dev", "opencode.ai"]
    content = json.loads(variables[CONTENT])
    # An automation's own settings open no host.
    documents = [
        files["opencode.json"],
        files["opencode.jsonc"],
        *[content] * (CONTENT not in account.launch.environment),
    ]
    configured, catalogue = _take_providers(account, documents), _catalogue(account)
    group, field = ("providers", "settings") if is_version_2 else ("provider", "options")
    for name in {*USUAL_URLS, *catalogue, *configured, *signed_in}:
        options, credential, listed = (
            configured.get(name, {}),
            signed_in.get(name, {}),
            catalogue.get(name, {}),
        )
        names = [
            each
            for each in listed.get("env", [USUAL_KEYS.get(name, f"{name.upper()}_API_KEY")])
            if re.fullmatch(KEY_NAME, each)
        ]
        keys = [options.get("apiKey"), *map(account.take, names)]
        if credential.get("type") in ("api", "key"):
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
        catalogue = account.home_files[f"{CACHE.path}/models.json"] = json.loads(
            (cache / "models.json").read_bytes()
        )
        return dict(catalogue)
    return {}


def _listed_url(listed: Json) -> str | None:
    """Returns a provider's address in the catalogue, which in version 2 has one only for each model."""
    found = re.search(r'"base_url": "([^"]+)"', json.dumps(listed))
    url = text_at(listed, "api") or (found and found[1])
    return url if url and "${" not in url else None
