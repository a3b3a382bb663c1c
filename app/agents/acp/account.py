"""What an agent gets of the user's variables, settings and sign-in inside the sandbox."""

import re
import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from app.agents.acp.calls import Json
from app.agents.launch import Launch
from app.core.permissions.network import Destination
from app.system.sandbox.network.rules import ModelKey
from app.system.sandbox.variables import matching
from app.system.user_programs import output_of

PLACEHOLDER = "dawnrun-placeholder-"
# The name of a variable, a setting or a header that holds a model's key.
KEY_NAME = r"(?i)authorization|.*(api[-_]?key|admin_key|(auth|bearer)_token)"
# The name of a header of the user's own, such as a gateway's, that may hold another credential.
SECRET_HEADER = r"(?i).*(auth|key|token|secret|passw|cookie).*"
HEADER_LINE = re.compile(r"([\w-]+) *: *(.*?)(?:\\n|\n|$)")


@dataclass
class Account:
    """One turn's copy of the agent's set-up. Its profile edits it, to keep each model's key outside."""

    launch: Launch
    # The server's variables. Only those that are admitted reach the agent.
    users_variables: dict[str, str]
    variables: dict[str, str]
    # Its JSON and TOML files by their names, each empty where the user has none.
    files: dict[str, Json]
    proxy_port: int
    # Files to make in the run's home folder.
    home_files: dict[str, Json] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    shown: list[Path] = field(default_factory=list)
    # What it must be able to do with the Keychain, on macOS.
    keychain: Literal["read", "write"] | None = None
    keys: dict[str, ModelKey] = field(default_factory=dict)

    def admit(self, *patterns: str) -> None:
        """Passes on the server's variables that match. A key passes only if it is named in full."""
        for name, value in matching(self.users_variables, patterns).items():
            if name in patterns or not re.fullmatch(KEY_NAME, name):
                self.variables.setdefault(name, value)

    def take(self, name: str) -> str | None:
        """Returns a variable's value, which the agent then does not get under that name."""
        self.variables.pop(name, None)
        return self.launch.environment.get(name) or self.users_variables.get(name)

    def relay(
        self,
        url: str,
        *tables: Json,
        headers: Json | None = None,
        names: str = KEY_NAME,
        is_signed_in: bool = False,
    ) -> str:
        """Replaces the keys in the tables with placeholders, and returns the base URL to use for `url`.

        With no key, that is `url` itself, whose host is then opened.
        """
        headers = headers or {}
        places = [(table, name) for table in tables for name in _names_in(table, names)]
        places += [(headers, name) for name in _names_in(headers, SECRET_HEADER)]
        for table, name in places:
            placeholder, header = PLACEHOLDER + secrets.token_hex(16), name if table is headers else ""
            self.keys[placeholder] = ModelKey(url, str(table[name]).strip(), header.lower(), is_signed_in)
            table[name] = placeholder
        if not (destination := Destination.of(url)):
            return url
        if places:
            return urlsplit(url)._replace(scheme="http", netloc=f"127.0.0.1:{self.proxy_port}").geturl()
        # Model servers often print 0.0.0.0 as their address.
        is_any = destination.host == "0.0.0.0"
        self.hosts.append(str(replace(destination, host="127.0.0.1") if is_any else destination))
        return url

    def relay_variables(
        self,
        url_name: str,
        *key_names: str,
        usual_url: str = "",
        headers_name: str = "",
        is_signed_in: bool = False,
    ) -> None:
        """Admits and relays the variables with a model's address, its keys and its `Name: value` headers."""
        if url_name in self.launch.environment:
            # The automation's own address opens no host, and gets none of the user's keys.
            for name in {*key_names, headers_name} - self.launch.environment.keys():
                self.variables.pop(name, None)
        elif url := self.users_variables.pop(url_name, None) or usual_url:
            self.admit(*key_names)
            headers = dict(HEADER_LINE.findall(self.variables.get(headers_name, "")))
            self.variables[url_name] = self.relay(
                url, self.variables, headers=headers, names="|".join(key_names), is_signed_in=is_signed_in
            )
            if headers:
                self.variables[headers_name] = "\n".join(map(": ".join, headers.items()))

    def relay_other_addresses(self) -> None:
        """Relays each admitted X_BASE_URL that is still the user's, with its X_API_KEY."""
        for name in self.variables.keys() & self.users_variables.keys():
            if found := re.fullmatch(r"(?i)(\w*)(BASE_?URL|MODEL_URL)", name):
                self.relay_variables(name, f"{found[1]}API_KEY")


def _names_in(table: Json, pattern: str) -> list[str]:
    return [name for name, value in table.items() if value and re.fullmatch(pattern, name)]


def key_from(command: str) -> str:
    """Runs a command from the user's own settings, outside the sandbox, for the key that it prints."""
    return output_of(["/bin/sh", "-c", command], seconds=30, cwd=Path.home(), check=True).strip()
