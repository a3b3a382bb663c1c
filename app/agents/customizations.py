"""Prepares a workspace's instruction files, and a run's skills and MCP servers, for an agent."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from app.core.limits import KIB
from app.core.mcp_servers import HttpServer, McpServer, Skill, StdioServer

INSTRUCTION_CHARACTERS = 64 * KIB


def read_instructions(workspace: Path, names: Sequence[str]) -> list[str]:
    """Returns each file's text under its name, with the most specific last and copies left out."""
    folders = folders_from_top(workspace)
    top, workspace = folders[0], folders[-1]
    files: dict[str, Path] = {}
    for file in (folder / name for folder in folders for name in names):
        if text := _read(file, top, workspace):
            files.setdefault(text, file)
    return [
        f"The workspace's instructions, from {os.path.relpath(file, workspace)}:\n\n{text}"
        for text, file in files.items()
    ]


def folders_from_top(workspace: Path) -> list[Path]:
    """Lists the folders from the repository's top to the workspace, or else the workspace alone."""
    upwards = [workspace := workspace.resolve(), *workspace.parents]
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (Path.home() raises without one)
    for depth, folder in enumerate(upwards):
        # A repository at the home folder holds dotfiles, and is not the project of all that lies below.
        if folder == home:
            break
        # A folder, or a file in a worktree or a submodule.
        if os.path.lexists(folder / ".git"):
            return upwards[depth::-1]
    return [workspace]


def _read(file: Path, top: Path, workspace: Path) -> str:
    with suppress(OSError):
        real = Path(os.path.realpath(file))
        # This is read without approval, so a link may leave the workspace only for the repository's Markdown.
        is_allowed = real.is_relative_to(workspace) or (real.is_relative_to(top) and real.suffix == ".md")
        if is_allowed and real.is_file():
            with real.open(encoding="utf-8-sig", errors="replace") as opened:
                return opened.read(INSTRUCTION_CHARACTERS).strip()
    return ""


def stdio_command(server: StdioServer) -> dict[str, Any]:
    """Returns the server's command. The protocol has no field for a folder, so a shell enters it."""
    if server.cwd is None:
        return {"command": server.command, "args": list(server.args)}
    return {
        "command": "/bin/sh",
        "args": ["-c", 'cd "$0" && exec "$@"', server.cwd, server.command, *server.args],
    }


def session_entry(server: McpServer) -> dict[str, Any]:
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


def _pairs(values: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"name": name, "value": value} for name, value in values.items()]
