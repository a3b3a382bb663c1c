"""Finds an agent's program on the server's PATH. A run's own PATH starts with folders in its worktree."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from app.agents.shebang import Script, is_env
from app.core.runs.statuses import RunFailed


class ProgramMissing(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(f"`{name}` was not found.")
        self.name = name


def resolve_command(command: Sequence[str]) -> tuple[str, ...]:
    """The command with absolute paths for its program and for the interpreter on its `#!` line."""
    program = _find(command[0])
    # Left to itself, `#!/usr/bin/env node` would take a `node` from the worktree.
    env = _env_command(Path(program))
    for index, word in enumerate(env[1:], 1):
        if not re.match(r"-|\w+=", word):
            return (*env[:index], _find(word), *env[index + 1 :], program, *command[1:])
    return (program, *command[1:])


def _find(name: str) -> str:
    if (found := shutil.which(name)) is None:
        raise ProgramMissing(name)
    # Links stay as they are: a virtual environment's Python is known by the place of its link.
    return str(Path(found).absolute())


def _env_command(program: Path) -> tuple[str, ...]:
    """The words of the program's `#!` line if it starts with `env`, or else none."""
    try:
        with program.open("rb") as file:
            first_line = file.readline(512).decode()
        words = Script.parse(first_line).interpreter
    except (OSError, UnicodeDecodeError, RunFailed):
        return ()
    return words if is_env(words) else ()
