"""Starts any agent that speaks the Agent Client Protocol."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from app.agents.acp.profile import Profile
from app.agents.acp.sandboxing import sandboxed_for
from app.agents.child import started
from app.agents.runner import Launch, Supervisor

if TYPE_CHECKING:
    from app.agents.acp.conversation import AcpConversation


@dataclass(frozen=True)
class AcpRunner:
    profile: Profile

    @contextmanager
    def open(self, launch: Launch, supervisor: Supervisor) -> Iterator["AcpConversation"]:
        with tempfile.TemporaryDirectory(prefix="dawnrun-agent-") as folder:
            setup = self.profile.set_up(launch, Path(folder))
            launch = replace(launch, model=launch.model or setup.model)
            argv = [*self.profile.command, *setup.arguments]
            with (
                sandboxed_for(self.profile, launch, setup, Path(folder), supervisor.halt) as launch,
                started(argv, launch, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process,
            ):
                # The SDK takes most of a second to import, which the agent spends starting up.
                from app.agents.acp.conversation import converse

                with converse(self.profile, setup, process, launch, supervisor) as conversation:
                    # The files may hold an MCP server's keys, which the model has no need to find.
                    shutil.rmtree(folder)
                    yield conversation
