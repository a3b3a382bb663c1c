"""Describes the MCP servers and skills that are given to an agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class StdioServer:
    name: str
    command: str
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None


@dataclass(frozen=True)
class HttpServer:
    name: str
    url: str
    transport: Literal["http", "sse"] = "http"
    headers: Mapping[str, str] = field(default_factory=dict)


McpServer = StdioServer | HttpServer


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    # The SKILL.md file, which the agent reads when the skill applies.
    path: str
