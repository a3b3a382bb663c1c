"""What an agent or a script is started with, and the supervisor that it reports to."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Protocol

from app.core.mcp_servers import McpServer, Skill
from app.core.permissions.actions import Action, Permission
from app.core.runs.session import Report
from app.core.runs.statuses import Reason, RunFailed
from app.system.clock import Clock
from app.system.process.tree import ProcessTree
from app.system.sandbox.sandbox import Sandbox


@dataclass(frozen=True)
class Launch:
    cwd: Path
    # The run's own temporary folder, writable at every level.
    scratch: Path
    # Where an agent without a store of its own keeps the conversation, for follow-ups.
    state: Path
    processes: ProcessTree
    # The whole environment, free of Dawnrun's secrets. An agent's profile adds what it needs.
    environment: Mapping[str, str] = field(default_factory=dict)
    # None where the user has turned it off. An agent also gets to write its own state folders.
    sandbox: Sandbox | None = None
    permission: Permission = Permission.READ_ONLY
    # The sandbox alone holds it to its level, so it need not ask about anything.
    needs_no_judging: bool = False
    model: str | None = None
    mode: str | None = None
    mcp_servers: tuple[McpServer, ...] = ()
    skills: tuple[Skill, ...] = ()
    workspace_instructions: bool = True
    workspace_hooks: bool = False
    # The session to continue, for a follow-up.
    resume: str | None = None
    # For working out when a usage limit resets.
    clock: Clock = field(default_factory=Clock)
    # Is told of the agent's tokens, which must stay out of the record.
    mask: Callable[[Iterable[str]], None] = lambda secrets: None

    def could_not_start(self, program: str, error: Exception) -> RunFailed:
        message = f"{program} could not be started in {self.cwd} ({error}). Check that both are in place."
        return RunFailed(Reason.AGENT_UNAVAILABLE, message)


@dataclass(frozen=True)
class Choice:
    id: str
    name: str


@dataclass(frozen=True)
class Choices:
    models: tuple[Choice, ...] = ()
    modes: tuple[Choice, ...] = ()
    # Set if the agent that offers them has a version that was not tested.
    warning: str | None = None


class Supervisor(Protocol):
    # Set on Stop and at the time limit: end the turn at once.
    halt: Event

    def record(self, report: Report) -> None: ...

    def permit(self, action: Action) -> bool:
        """Decides on an action. It blocks while an approval waits, and returns soon after `halt`."""
