"""What an agent asks to do and the answer that it gets, in terms that are the same for every agent."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

# The MCP server that Dawnrun gives each run, for its notes and "nothing to report".
RUN_TOOLS_SERVER = "dawnrun-run"


class Permission(StrEnum):
    READ_ONLY = "read-only"
    ASK = "ask"
    EDIT = "edit"
    AUTO = "auto"
    FULL = "full"


class SandboxKind(StrEnum):
    STRICT = "strict"
    OFF = "off"


class ActionKind(StrEnum):
    READ = "read"
    EDIT = "edit"
    COMMAND = "command"
    NETWORK = "network"
    MCP = "mcp"
    OTHER = "other"


@dataclass(frozen=True)
class Action:
    kind: ActionKind
    # The agent's own description. It is shown to the user, and never used to decide.
    title: str = ""
    # The agent's name for its tool; for MCP, the name without its server.
    tool: str | None = None
    server: str | None = None
    command: str | None = None
    cwd: str | None = None
    paths: tuple[str, ...] = ()
    url: str | None = None
    diff: str | None = None
    # An MCP tool's arguments, as JSON.
    arguments: str | None = None

    @property
    def tool_name(self) -> str | None:
        """The tool as allow-lists and the policy name it."""
        has_server = self.kind is ActionKind.MCP and self.server and self.tool
        return f"{self.server}/{self.tool}" if has_server else self.tool

    @property
    def subject(self) -> str:
        """The command, address, tool or files that the action is about, in preference to its title."""
        with_server = self.tool_name != self.tool and self.tool_name
        return with_server or self.command or self.url or ", ".join(self.paths) or self.tool or self.title


class Verdict(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    REFUSE = "refuse"


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    by: Literal["level", "allow-list", "policy", "sandbox"]
    why: str


def strictest(*decisions: Decision) -> Decision:
    """Returns the strictest decision, or the first of several that are equally strict."""
    return max(decisions, key=lambda decision: list(Verdict).index(decision.verdict))
