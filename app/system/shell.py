"""Runs a program or a shell command to its end, and passes on what it prints."""

import codecs
import os
import selectors
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen, TimeoutExpired
from threading import Event
from typing import TYPE_CHECKING

from app.core.limits import KIB
from app.core.problems import Invalid
from app.core.text.formatting import Excerpt
from app.system.cancellation import POLL_SECONDS
from app.system.process.tree import ProcessTree

if TYPE_CHECKING:
    from app.system.sandbox.sandbox import Sandbox


@dataclass(frozen=True)
class ShellResult:
    # Negative where a signal ended the shell, as after `halt`.
    exit_code: int
    output: str


def run_program(
    argv: Sequence[str],
    *,
    cwd: Path,
    environment: Mapping[str, str],
    sandbox: "Sandbox | None" = None,
    processes: ProcessTree | None = None,
    halt: Event | None = None,
    on_output: Callable[[str], None] = lambda text: None,
) -> ShellResult:
    """Runs a program until it exits or `halt` is set, and then ends every process that it started.

    `on_output` gets all of the output as it comes; the result keeps only its start and its end.
    """
    argv, excerpt = sandbox.wrap(argv, cwd=cwd) if sandbox else argv, Excerpt()
    processes, halt = processes or ProcessTree(), halt or Event()
    with processes.spawn(argv, cwd=cwd, env=environment, stdout=PIPE, stderr=STDOUT) as process:
        try:
            for text in codecs.iterdecode(_output(process, processes, halt), "utf-8", "replace"):
                excerpt.add(text)
                on_output(text)
        finally:
            processes.end(process)
    return ShellResult(process.returncode, str(excerpt))


def in_shell(command: str) -> list[str]:
    """Returns the arguments that run a command with /bin/sh."""
    if "\0" in command:
        raise Invalid("The command contains a NUL character, which no shell accepts. Remove it.")
    return ["/bin/sh", "-c", "--", command]


def _output(process: Popen[bytes], processes: ProcessTree, halt: Event) -> Iterator[bytes]:
    assert process.stdout
    pipe = process.stdout.fileno()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while process.poll() is None and not halt.is_set():
            if not selector.select(POLL_SECONDS):
                continue
            if chunk := os.read(pipe, 64 * KIB):
                yield chunk
            else:
                # A command may close its output and carry on.
                with suppress(TimeoutExpired):
                    process.wait(POLL_SECONDS)
        processes.end(process)
        # One read empties the pipe. Reading to its end could block on a process that escaped.
        if selector.select(0):
            yield os.read(pipe, 1024 * KIB)
