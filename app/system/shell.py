"""Runs a command with /bin/sh, and reads what a shell prints."""

import codecs
import os
import selectors
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from app.core.limits import KIB
from app.core.problems import Invalid
from app.core.text.excerpt import Excerpt
from app.system.process.tree import ProcessTree
from app.system.sandbox.sandbox import Sandbox

# Linux takes 128 KiB in one argument, and a character is up to four bytes.
ARGUMENT_CHARACTERS = 32_000
POLL_SECONDS = 0.1


@dataclass(frozen=True)
class ShellResult:
    # Negative where a signal ended the shell, as after `halt`.
    exit_code: int
    output: str


def run_shell(
    command: str,
    *,
    cwd: Path,
    environment: Mapping[str, str],
    sandbox: Sandbox | None,
    processes: ProcessTree,
    halt: Event,
    on_output: Callable[[str], None],
) -> ShellResult:
    """Runs the command to its end.

    `on_output` gets all of the output as it comes; the result keeps only its start and its end.
    """
    argv = sandbox.wrap(_shell_argv(command), cwd=cwd) if sandbox else _shell_argv(command)
    excerpt = Excerpt()
    with processes.spawn(
        argv, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as shell:
        try:
            for text in output_of(shell, processes, halt):
                excerpt.add(text)
                on_output(text)
        finally:
            processes.end(shell)
    return ShellResult(shell.returncode, str(excerpt))


def output_of(shell: subprocess.Popen[bytes], processes: ProcessTree, halt: Event) -> Iterator[str]:
    """Yields the shell's output as it comes, until it exits or `halt` is set.

    When the iterator ends, so has every process that the shell started.
    """
    return codecs.iterdecode(_output(shell, processes, halt), "utf-8", "replace")


def _shell_argv(command: str) -> list[str]:
    if "\0" in command:
        raise Invalid("The command contains a NUL character, which no shell accepts. Remove it.")
    if len(command) <= ARGUMENT_CHARACTERS:
        return ["/bin/sh", "-c", "--", command]
    pieces = [command[at : at + ARGUMENT_CHARACTERS] for at in range(0, len(command), ARGUMENT_CHARACTERS)]
    joined = "".join(f"${{{number}}}" for number in range(1, len(pieces) + 1))
    return ["/bin/sh", "-c", f'eval "set --; {joined}"', "/bin/sh", *pieces]


def _output(shell: subprocess.Popen[bytes], processes: ProcessTree, halt: Event) -> Iterator[bytes]:
    assert shell.stdout
    pipe = shell.stdout.fileno()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while shell.poll() is None and not halt.is_set():
            if selector.select(POLL_SECONDS):
                if not (chunk := os.read(pipe, 64 * KIB)):
                    break
                yield chunk
        # A command may close its output and carry on.
        while not halt.is_set() and not _exits_soon(shell):
            pass
        processes.end(shell)
        # One read empties the pipe. Reading to its end could block on a process that escaped.
        if selector.select(0):
            yield os.read(pipe, 1024 * KIB)


def _exits_soon(shell: subprocess.Popen[bytes]) -> bool:
    try:
        shell.wait(POLL_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return True
