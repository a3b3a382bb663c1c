"""What a plugin's folder holds. Reading it runs none of its code."""

import os
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ValidationError

from app.core.blueprints import SUFFIX, Blueprint
from app.core.fields import StorableText, first_error
from app.core.frontmatter import decoded
from app.core.mcp_servers import HttpServer, McpServer, Skill, StdioServer
from app.core.problems import Invalid
from app.core.vscode_frontmatter import read_frontmatter
from app.library.files import cache_key, read_blueprint_file, read_bytes, require_file, require_inside
from app.library.manifest import BrokenFile, Manifest

_Text = Annotated[StorableText, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class _ServerEntry(BaseModel):
    """One server as a plugin declares it. Keys meant for other clients are ignored."""

    type: Literal["stdio", "local", "http", "streamable-http", "sse"] | None = None
    command: StorableText = ""
    args: tuple[_Text, ...] = ()
    env: dict[StorableText, _Text] = {}
    cwd: StorableText | None = None
    url: StorableText = ""
    headers: dict[StorableText, _Text] = {}


class Plugin:
    """Reading one never raises. Each broken file is listed in `problems`, and the others are still read."""

    def __init__(self, folder: Path) -> None:
        manifest = Manifest(folder)
        self.folder, self.layout = folder, manifest.layout
        self.name = manifest.text("name") or manifest.root.name
        self.description = manifest.text("description")
        self.templates = _templates(manifest)
        self.skills = read_skills(manifest)
        self.mcp_server_names = tuple(server.name for server in declared_servers(manifest))
        # Which of hooks, agents, commands and rules it has. None of them is passed on to a run.
        self.left_out = manifest.left_out()
        self.problems = tuple(dict.fromkeys(manifest.problems))


def read_skills(manifest: Manifest) -> tuple[Skill, ...]:
    skills: dict[str, Skill] = {}
    for place in manifest.paths_for("skills"):
        for folder in [place] if os.path.lexists(place / "SKILL.md") else manifest.children(place):
            with manifest.recording_problems(file := folder / "SKILL.md"):
                if os.path.lexists(require_inside(manifest.root, file)):
                    skill = _skill(file, cache_key(require_file(manifest.root, file)))
                    skills.setdefault(skill.name, skill)
    return tuple(skills.values())


def declared_servers(manifest: Manifest) -> tuple[McpServer, ...]:
    """Returns its MCP servers, with their placeholders still in them."""
    servers: dict[str, McpServer] = {}
    for file, declaration in manifest.mcp_declarations():
        # Claude's plugins often leave out the enclosing `mcpServers` key.
        if not isinstance(entries := declaration.get("mcpServers", declaration), dict):
            fix = "Give each server under its name."
            manifest.problems.append(manifest.broken(file, f"mcpServers must be an object. {fix}"))
            continue
        for name in (name for name in entries if name != "$schema"):
            with manifest.recording_problems(file):
                servers.setdefault(name, _server(name, entries[name]))
    return tuple(servers.values())


def _server(name: str, written: object) -> McpServer:
    if not isinstance(written, dict):
        raise Invalid(f"The MCP server {name[:80]!r} must be an object. Give it a command or a url.")
    try:
        entry = _ServerEntry.model_validate(written)
    except ValidationError as error:
        mistake = first_error(error)
        raise Invalid(f"Correct {mistake.field} of the MCP server {name[:80]!r}: {mistake}") from None
    if entry.command and entry.type in (None, "stdio", "local"):
        return StdioServer(name, entry.command, entry.args, entry.env, entry.cwd)
    if entry.url and entry.type not in ("stdio", "local"):
        return HttpServer(name, entry.url, "sse" if entry.type == "sse" else "http", entry.headers)
    raise Invalid(
        f"The MCP server {name[:80]!r} can't be reached. Give it a command, or a url, to suit its type."
    )


def misplaced_files(folder: Path) -> list[BrokenFile]:
    """Finds the files that look meant for the plugin, but are not where its layout puts them."""
    manifest = Manifest(folder)
    root, read = manifest.root, [file for file, _ in manifest.mcp_declarations()]
    expected = "mcp.json" if manifest.layout == "Agent Plugins" else ".mcp.json"
    found = [
        BrokenFile(name, f"A plugin of the {manifest.layout} layout declares MCP servers in {expected}.")
        for name in ("mcp.json", ".mcp.json")
        if name != expected and os.path.lexists(root / name) and root / name not in read
    ]
    if os.path.lexists(root / "SKILL.md") and root not in manifest.paths_for("skills"):
        found.append(BrokenFile("SKILL.md", "A skill goes in skills/<name>/SKILL.md."))
    places = manifest.paths_for("automations")
    found += [
        manifest.broken(file, "A template goes directly in automations/.")
        for place in (root, *manifest.children(root / "automations"))
        if place not in places
        for file in manifest.children(place)
        if file.name.lower().endswith(SUFFIX) and file not in places
    ]
    return found


def _templates(manifest: Manifest) -> tuple[Blueprint, ...]:
    files: dict[str, Path] = {}
    for place in manifest.paths_for("automations"):
        with manifest.recording_problems(place):
            for file in [place] if place.is_file() else manifest.children(place):
                # Of two with one name, the earlier folder's wins.
                files.setdefault(file.name, file)
    templates: dict[str, Blueprint] = {}
    for file in (files[name] for name in sorted(files) if name.lower().endswith(SUFFIX)):
        with manifest.recording_problems(file):
            template = _template(file, cache_key(require_file(manifest.root, file)))
            if template.id in templates:
                raise Invalid(f"Another template has the id {template.id!r}. Give this one its own.")
            templates[template.id] = template
    return tuple(sorted(templates.values(), key=lambda template: template.name.casefold()))


@lru_cache(maxsize=1024)
def _template(file: Path, _cache_key: Hashable) -> Blueprint:
    return read_blueprint_file(file)


@lru_cache(maxsize=1024)
def _skill(file: Path, _cache_key: Hashable) -> Skill:
    data = read_bytes(file)
    keys = read_frontmatter(data).keys if decoded(data).lstrip().startswith("---") else {}
    texts = {key: " ".join(value.split()) for key, value in keys.items() if isinstance(value, str)}
    return Skill(texts.get("name") or file.parent.name, texts.get("description", ""), str(file))
