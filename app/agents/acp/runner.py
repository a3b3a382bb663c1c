"""Starts any agent that speaks the Agent Client Protocol."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from app.agents.acp.profile import Profile
from app.agents.child import started
from app.agents.runner import Launch, Supervisor
from app.system.sandbox.sandbox import Sandbox

if TYPE_CHECKING:
    from app.agents.acp.conversation import AcpConversation


@dataclass(frozen=True)
class AcpRunner:
    profile: Profile

    @contextmanager
    def open(self, launch: Launch, supervisor: Supervisor) -> Iterator["AcpConversation"]:
        with tempfile.TemporaryDirectory(prefix="dawnrun-agent-") as folder:
            setup = self.profile.set_up(launch, Path(folder))
            launch = replace(
                launch,
                environment={**launch.environment, **setup.environment},
                model=launch.model or setup.model,
                sandbox=self._sandbox(launch, Path(folder)),
            )
            argv = [*self.profile.command, *setup.arguments]
            with started(argv, launch, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
                # The SDK takes most of a second to import, which the agent spends starting up.
                from app.agents.acp.conversation import converse

                with converse(self.profile, setup, process, launch, supervisor) as conversation:
                    # The files may hold an MCP server's keys, which the model has no need to find.
                    shutil.rmtree(folder)
                    yield conversation

    def _sandbox(self, launch: Launch, setup_folder: Path) -> Sandbox | None:
        if launch.sandbox is None:
            return None
        writable, read_only = [launch.state], [setup_folder]
        for state in self.profile.state_folders:
            if folder := state.locate(launch.environment):
                writable.append(folder)
                read_only += [folder / name for name in state.settings]
        for folder in writable:
            # The sandbox can open only a folder that exists. If it can't be made, the agent will say so.
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        return replace(
            launch.sandbox,
            writable=(*launch.sandbox.writable, *writable),
            read_only=(*launch.sandbox.read_only, *read_only),
        )
