"""The MCP servers that a plugin declares, with their placeholders still in them."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ValidationError

from app.core.fields import StorableText, first_error
from app.core.mcp_servers import HttpServer, McpServer, StdioServer
from app.core.problems import Invalid
from app.library.manifest import Manifest

_Text = Annotated[StorableText, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class _Entry(BaseModel):
    """One server as a plugin declares it. Keys meant for other clients are ignored."""

    type: Literal["stdio", "local", "http", "streamable-http", "sse"] | None = None
    command: StorableText = ""
    args: tuple[_Text, ...] = ()
    env: dict[StorableText, _Text] = {}
    cwd: StorableText | None = None
    url: StorableText = ""
    headers: dict[StorableText, _Text] = {}


def declared_servers(manifest: Manifest) -> tuple[McpServer, ...]:
    servers: dict[str, McpServer] = {}
    for file, declaration in manifest.mcp_declarations():
        with manifest.recording_problems(file):
            for name, entry in _entries(declaration).items():
                with manifest.recording_problems(file):
                    servers.setdefault(name, _server(name, entry))
    return tuple(servers.values())


def _entries(declaration: dict[str, object]) -> dict[str, object]:
    # Claude's plugins often leave out the enclosing `mcpServers` key.
    entries = declaration.get("mcpServers", declaration)
    if not isinstance(entries, dict):
        raise Invalid("mcpServers must be an object. Give each server under its name.")
    return {name: entry for name, entry in entries.items() if name != "$schema"}


def _server(name: str, written: object) -> McpServer:
    if not isinstance(written, dict):
        raise Invalid(f"The MCP server {name[:80]!r} must be an object. Give it a command or a url.")
    try:
        entry = _Entry.model_validate(written)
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
