"""Carries JSON-RPC messages over an agent's pipes, and records whatever else it prints."""

import codecs
import json
import os
import re
import selectors
import subprocess
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from app.agents.acp.calls import Json
from app.core.limits import KIB, MIB
from app.core.text.formatting import Excerpt

LONGEST_LINE = 32 * MIB
KEPT_AT_EACH_END = 64 * KIB
LAST_CHARACTERS = 600


class Pipes:
    """An agent's three streams.

    Of stderr and stray output, `on_stray` gets the start as it comes, and an excerpt of the rest last.
    """

    def __init__(self, process: subprocess.Popen[bytes], on_stray: Callable[[str], None]) -> None:
        assert process.stdin and process.stdout and process.stderr
        # An agent may be slow to read, so a thread writes. It alone closes that pipe.
        self._stdin, process.stdin = process.stdin, None
        self._writer = ThreadPoolExecutor(1, "agent-input")
        self._selector = selectors.PollSelector()
        self._selector.register(process.stdout, selectors.EVENT_READ, self._read_stdout)
        self._selector.register(process.stderr, selectors.EVENT_READ, self._read_stderr)
        self._stdout = process.stdout
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished_line = bytearray()
        self._lines: deque[bytearray] = deque()
        self._on_stray, self._room_for_stray = on_stray, KEPT_AT_EACH_END
        self._later_stray = Excerpt(each_end=KEPT_AT_EACH_END // 2)
        self._latest_stray = ""

    @property
    def last_words(self) -> str:
        """The end of the stray output. It starts at a whole word, as half a secret would pass the mask."""
        is_cut = len(self._latest_stray) == LAST_CHARACTERS
        return (re.sub(r"^\S*", "", self._latest_stray) if is_cut else self._latest_stray).strip()

    @property
    def has_output(self) -> bool:
        """Whether a message may still come."""
        return bool(self._lines) or self._stdout in self._selector.get_map()

    @property
    def is_drained(self) -> bool:
        return not (self._lines or self._selector.get_map())

    def send(self, **message: object) -> None:
        """Sends a message from any thread, without waiting. An agent that has gone never gets it."""
        with suppress(RuntimeError):
            self._writer.submit(self._stdin.write, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._writer.submit(self._stdin.flush)

    def receive(self, seconds: float) -> Json | None:
        """Returns the next message, or None if there is none yet. It waits for `seconds` at most."""
        for ready, _ in () if self._lines else self._selector.select(seconds):
            ready.data(data := os.read(ready.fd, 64 * KIB))
            if not data:
                self._selector.unregister(ready.fd)
        if not self._lines:
            return None
        line = self._lines.popleft().decode(errors="replace")
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(line), dict) and "jsonrpc" in message:
                return message
        self._record_stray(f"{line}\n")
        return None

    def close_input(self) -> None:
        self._writer.submit(self._stdin.close)
        self._writer.shutdown(wait=False)

    def flush_stray(self) -> None:
        if rest := str(self._later_stray):
            self._on_stray(rest)

    def _read_stdout(self, data: bytes) -> None:
        # The end of the output ends its last line.
        self._unfinished_line += (data := data or b"\n")
        if b"\n" in data:
            *lines, self._unfinished_line = self._unfinished_line.split(b"\n")
            self._lines += filter(None, lines)
        elif len(self._unfinished_line) > LONGEST_LINE:
            self._unfinished_line.clear()
            self._record_stray(f"[A line of more than {LONGEST_LINE // MIB} MiB was dropped.]\n")

    def _read_stderr(self, data: bytes) -> None:
        self._record_stray(self._decoder.decode(data))

    def _record_stray(self, text: str) -> None:
        self._latest_stray = (self._latest_stray + text)[-LAST_CHARACTERS:]
        now, later = text[: self._room_for_stray], text[self._room_for_stray :]
        self._room_for_stray -= len(now)
        self._later_stray.add(later)
        if now:
            self._on_stray(now)
