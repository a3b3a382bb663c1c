"""Carries messages over an agent's pipes, and keeps whatever else it prints."""

import asyncio
import codecs
import json
import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Self

from app.agents.acp.calls import Json, value_at
from app.core.limits import KIB, MIB
from app.core.runs.session import Text
from app.core.text.excerpt import Excerpt

LONGEST_LINE = 32 * MIB
KEPT_AT_EACH_END = 64 * KIB


class Diagnostics:
    """Records stderr and non-protocol output: the start as it comes, and an excerpt of the rest later."""

    def __init__(self, record: Callable[[Text], None]) -> None:
        self._record = record
        self._room = KEPT_AT_EACH_END
        self._rest = Excerpt(each_end=KEPT_AT_EACH_END // 2)
        self.tail = ""

    def add(self, text: str) -> None:
        self.tail = (self.tail + text)[-600:]
        now, later = text[: self._room], text[self._room :]
        self._room -= len(now)
        self._rest.add(later)
        if now:
            self._record(Text("stderr", now))

    def flush(self) -> None:
        if rest := str(self._rest):
            self._record(Text("stderr", rest))


class PipeTransport:
    """A transport for the SDK's connection. Its own drops what is not JSON and has no longest line.

    Session updates go straight to `on_update`. They are nearly all that an agent sends, and the
    connection would start a task for each.
    """

    def __init__(self, diagnostics: Diagnostics, on_update: Callable[[Json], None]) -> None:
        self._diagnostics = diagnostics
        self._on_update = on_update
        self._pipes: list[asyncio.BaseTransport] = []

    async def connect(self, process: subprocess.Popen[bytes]) -> Self:
        self._stdout = await self._reader(process.stdout)
        self.draining = asyncio.create_task(self._drain(await self._reader(process.stderr)))
        self._stdin, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, process.stdin)
        return self

    async def send(self, message: Json) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> Json | None:
        # The handler of the last message begins first, so that no update overtakes it.
        await asyncio.sleep(0)
        while line := await self._line():
            if (message := _message_in(line)) is None:
                self._diagnostics.add(line)
            elif message.get("method") != "session/update":
                return message
            elif isinstance(update := value_at(message, "params", "update"), dict):
                self._on_update(update)
        return None

    def close_input(self) -> None:
        self._stdin.close()

    async def close(self) -> None:
        self.draining.cancel()
        if self._stdin.get_write_buffer_size():
            self._stdin.abort()
        for pipe in (self._stdin, *self._pipes):
            pipe.close()

    async def _line(self) -> str:
        try:
            return (await self._stdout.readline()).decode(errors="replace")
        except ValueError:
            return f"[A line of more than {LONGEST_LINE // MIB} MiB was dropped.]\n"

    async def _reader(self, pipe: IO[bytes] | None) -> asyncio.StreamReader:
        reader = asyncio.StreamReader(limit=LONGEST_LINE)
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
        self._pipes.append(transport)
        return reader

    async def _drain(self, stderr: asyncio.StreamReader) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        while data := await stderr.read(MIB):
            self._diagnostics.add(decoder.decode(data))


def _message_in(line: str) -> Json | None:
    with suppress(ValueError, RecursionError):
        message = json.loads(line)
        if isinstance(message, dict) and "jsonrpc" in message:
            return message
    return None
