"""Runs a program for the model, bounded in time and in output."""

import asyncio
import codecs
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, STDOUT

from app.agents.builtin.calls import OUTPUT_CHARACTERS, CallFailed
from app.core.text.formatting import Excerpt

COMMAND_SECONDS = 600
# Leaves room for the marker and the exit code.
_KEPT_AT_EACH_END = OUTPUT_CHARACTERS // 2 - 100
# After the program exits, how long its last output may take. Something that it left
# in the background can hold the pipe open for ever.
_DRAIN_SECONDS = 0.5


async def run(
    argv: Sequence[str], cwd: Path, environment: Mapping[str, str], seconds: float = COMMAND_SECONDS
) -> tuple[int | None, str]:
    """Runs a program, ends its process group, and returns its exit code and merged output."""
    transport, output = await asyncio.get_running_loop().subprocess_exec(
        _Output, *argv, cwd=cwd, env=environment, stdin=DEVNULL, stderr=STDOUT, start_new_session=True
    )
    try:
        await asyncio.wait([output.exited], timeout=seconds)
        if not output.exited.done():
            raise CallFailed(f"{output.text()}\n[Stopped at the limit of {seconds:g} seconds]")
        await asyncio.wait([output.closed], timeout=_DRAIN_SECONDS)
        return transport.get_returncode(), output.text()
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        await asyncio.wait([output.exited], timeout=_DRAIN_SECONDS)
        transport.close()


class _Output(asyncio.SubprocessProtocol):
    """Keeps the start and the end of what a program prints."""

    def __init__(self) -> None:
        self.exited = asyncio.get_running_loop().create_future()
        self.closed = asyncio.get_running_loop().create_future()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._kept = Excerpt(each_end=_KEPT_AT_EACH_END)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self._kept.add(self._decoder.decode(data))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def text(self) -> str:
        return f"{self._kept}{self._decoder.decode(b'', final=True)}"
