"""The skills and MCP servers that a plugin's copy gives to a run."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from app.core.mcp_servers import HttpServer, McpServer, Skill, StdioServer
from app.core.problems import Unavailable
from app.library.files import is_inside
from app.library.manifest import Manifest
from app.library.plugins import declared_servers, read_skills

_PLACEHOLDER = re.compile(r"\$\{(?:env:)?(?P<name>[^{}]+?)(?::-(?P<default>[^{}]*+))?\}")


@dataclass(frozen=True)
class Contributions:
    mcp_servers: tuple[McpServer, ...]
    skills: tuple[Skill, ...]
    # What was left out and why, for the session. Never holds a variable's value.
    notes: tuple[str, ...]


def contributions_of(copy: Path, *, data: Path, environment: Mapping[str, str]) -> Contributions:
    """Returns the servers and skills of a plugin's copy, ready to use.

    `data` is the folder that the plugin keeps from run to run, and is created if need be.
    """
    manifest = Manifest(copy)
    data.mkdir(parents=True, exist_ok=True)
    resolver = _ServerResolver(manifest.root, data.absolute(), environment)
    servers, notes = [], []
    for declared in declared_servers(manifest):
        try:
            servers.append(resolver.resolve(declared))
        except Unavailable as reason:
            notes.append(f"The MCP server {declared.name!r} was left out: {reason}")
    skills = read_skills(manifest)
    notes += [f"{broken.path} was not used in full: {broken.message}" for broken in manifest.problems]
    if kinds := manifest.left_out():
        notes.append(f"Not passed on from the plugin: {', '.join(kinds)}.")
    return Contributions(tuple(servers), skills, tuple(notes))


@dataclass(frozen=True)
class _ServerResolver:
    """Expands the placeholders in a declared MCP server, and finds its program and folder."""

    root: Path
    data: Path
    environment: Mapping[str, str]

    def resolve(self, server: McpServer) -> McpServer:
        if isinstance(server, HttpServer):
            return replace(server, url=self._expand(server.url), headers=self._expand_all(server.headers))
        env = self._expand_all(server.env) | self._plugin_variables()
        return StdioServer(
            name=server.name,
            command=self._program(server.command, env.get("PATH", self.environment.get("PATH", os.defpath))),
            args=tuple(map(self._expand, server.args)),
            env=env,
            cwd=str(self._working_folder(server.cwd or ".")),
        )

    def _program(self, written: str, search_path: str) -> str:
        command = self._expand(written)
        if "/" in command:
            command = str(self.root / command)
            # An absolute path may name any installed program, but a path that starts in the plugin must stay
            # in it.
            if Path(command).is_relative_to(self.root) and not is_inside(self.root, Path(command)):
                raise Unavailable(f"its command {written!r} leads outside the plugin. Correct the path.")
        if not (program := shutil.which(command, path=search_path)):
            raise Unavailable(f"its program {written!r} is missing or not executable. Install it.")
        return program

    def _working_folder(self, written: str) -> Path:
        folder = self.root / self._expand(written)
        if not (
            (is_inside(self.root, folder) or is_inside(self.data, folder)) and os.access(folder, os.X_OK)
        ):
            raise Unavailable(f"its cwd {written!r} is not a folder of the plugin. Correct the path.")
        return folder

    def _plugin_variables(self) -> dict[str, str]:
        own = {"PLUGIN_ROOT": str(self.root), "PLUGIN_DATA": str(self.data)}
        return own | {f"CLAUDE_{name}": value for name, value in own.items()}

    def _expand_all(self, texts: Mapping[str, str]) -> dict[str, str]:
        return {name: self._expand(text) for name, text in texts.items()}

    def _expand(self, text: str) -> str:
        return _PLACEHOLDER.sub(self._value, text)

    def _value(self, placeholder: re.Match[str]) -> str:
        name, default = placeholder["name"], placeholder["default"]
        if name.startswith("input:"):
            raise Unavailable(f"it asks for {placeholder[0]}, and a run can't ask. Use a variable instead.")
        if value := self._plugin_variables().get(name) or self.environment.get(name):
            return value
        if default is None:
            raise Unavailable(f"it needs the variable {name}. Set it where Dawnrun starts.")
        return default
