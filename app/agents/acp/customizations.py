"""Hands a run's MCP servers and skills to an agent."""

from collections.abc import Mapping, Sequence

from app.agents.acp.calls import Json
from app.core.mcp_servers import HttpServer, McpServer, Skill, StdioServer


def stdio_command(server: StdioServer) -> Json:
    """The server's command and arguments. The protocol has no field for a folder, so a shell enters it."""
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
    return {"name": server.name, **stdio_command(server), "env": _pairs(server.env)}


def skills_text(skills: Sequence[Skill]) -> str:
    lines = [f"- {skill.name}: {' '.join(skill.description.split())} ({skill.path})" for skill in skills]
    return (
        "\n".join(["Skills. When one fits the task, read its file and follow it.", *lines]) if lines else ""
    )


def _pairs(values: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]
