"""Hands a run's MCP servers, skills and instructions to an agent."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from app.agents.acp.calls import Json
from app.core.limits import KIB
from app.core.mcp_servers import HttpServer, McpServer, Skill, StdioServer

INSTRUCTION_CHARACTERS = 64 * KIB


def command_of(server: StdioServer) -> Json:
    """The protocol has no field for a server's folder, so a shell goes there first."""
    if server.cwd is None:
        return {"command": server.command, "args": list(server.args)}
    return {
        "command": "/bin/sh",
        "args": ["-c", 'cd "$0" && exec "$@"', server.cwd, server.command, *server.args],
    }


def session_entry(server: McpServer) -> Json:
    if isinstance(server, HttpServer):
        return {
            "name": server.name,
            "type": server.transport,
            "url": server.url,
            "headers": _pairs(server.headers),
        }
    return {"name": server.name, **command_of(server), "env": _pairs(server.env)}


def skills_text(skills: Sequence[Skill]) -> str:
    lines = [f"- {skill.name}: {' '.join(skill.description.split())} ({skill.path})" for skill in skills]
    return (
        "\n".join(["Skills. When one fits the task, read its file and follow it.", *lines]) if lines else ""
    )


def instructions_text(workspace: Path, name: str) -> str:
    path = workspace / name
    # This is read outside the sandbox, so a link must not lead away from the workspace.
    if not (path.is_file() and path.resolve().is_relative_to(workspace.resolve())):
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return f"The workspace's instructions, from {name}:\n\n{file.read(INSTRUCTION_CHARACTERS)}"


def _pairs(values: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]
