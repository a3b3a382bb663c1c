"""Runs the prompt as a script, by its `#!` line or with /bin/sh, and finds an agent's program likewise."""

import errno
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.agents.launch import Launch, Supervisor
from app.core.runs.session import Text
from app.core.runs.statuses import Reason, RunFailed
from app.core.text.formatting import describe_exit
from app.core.text.terminal import plain
from app.system.shell import run_program

# Pasted text often begins with a byte order mark or with blank lines.
SHEBANG = re.compile(r"\ufeff?\s*(?P<script>#!(?P<line>[^\n]*).*)", re.DOTALL)
DEFAULT_INTERPRETER = ("/bin/sh",)


def run_script(prompt: str, launch: Launch, supervisor: Supervisor) -> str:
    """Returns the script's output, or nothing after a halt. Raises RunFailed if the script fails."""
    if supervisor.halt.is_set():
        return ""
    script = Script.parse(prompt)
    script.require_interpreter(launch.cwd, launch.environment)
    # Some interpreters, such as Node.js, choose a language by the suffix.
    suffix = ".sh" if script.interpreter == DEFAULT_INTERPRETER else ""
    # A file, because an argument holds only 128 KiB and the script's commands may read stdin.
    with tempfile.NamedTemporaryFile(dir=launch.scratch, prefix="script-", suffix=suffix) as file:
        Path(file.name).write_bytes(script.text.encode())
        try:
            result = run_program(
                [*script.interpreter, file.name],
                cwd=launch.cwd,
                environment=launch.environment,
                sandbox=launch.sandbox,
                processes=launch.processes,
                halt=supervisor.halt,
                on_output=lambda text: supervisor.record(Text("output", text)),
            )
        except (OSError, ValueError) as error:
            raise launch.could_not_start(script.interpreter[0], error) from error
    if supervisor.halt.is_set():
        return ""
    if result.exit_code:
        raise RunFailed(Reason.AGENT_ERROR, _explain(result.exit_code, result.output))
    return result.output


def _explain(code: int, output: str) -> str:
    last_line = plain(output).rstrip().rpartition("\n")[2]
    # Whole or not at all: half of a secret would get past the mask.
    said = f" Its last line was: {last_line}" if 0 < len(last_line) <= 300 else ""
    return f"The script {describe_exit(code)}. Read its output, then fix the script.{said}"


def resolve_command(command: Sequence[str]) -> tuple[str, ...]:
    """Finds the program and its interpreter on the server's PATH: a run's own starts in its worktree."""
    program = _find(command[0])
    # Left to itself, `#!/usr/bin/env node` would take a `node` from the worktree.
    env = _env_command(Path(program))
    for index, word in enumerate(env[1:], 1):
        if not re.match(r"-|\w+=", word):
            return (*env[:index], _find(word), *env[index + 1 :], program, *command[1:])
    return (program, *command[1:])


def _find(name: str) -> str:
    if (found := shutil.which(name)) is None:
        raise FileNotFoundError(errno.ENOENT, "Not on PATH", name)
    # Links stay as they are: a virtual environment's Python is known by the place of its link.
    return str(Path(found).absolute())


def _env_command(program: Path) -> tuple[str, ...]:
    """Returns the words of the program's `#!` line if it starts with `env`, or else none."""
    try:
        with program.open("rb") as file:
            first_line = file.readline(512).decode()
        words = Script.parse(first_line).interpreter
    except (OSError, UnicodeDecodeError, RunFailed):
        return ()
    return words if _is_env(words) else ()


@dataclass(frozen=True)
class Script:
    """A script and its `#!` line. Dawnrun starts the interpreter, since temporary space may be noexec."""

    # The program and its arguments. The script's file goes after them.
    interpreter: tuple[str, ...]
    text: str

    @classmethod
    def parse(cls, prompt: str) -> "Script":
        if not (found := SHEBANG.match(prompt)):
            return cls(DEFAULT_INTERPRETER, prompt)
        text, line = found["script"], found["line"]
        if line.endswith("\r"):
            text = text.replace("\r\n", "\n")
        try:
            words = shlex.split(line)
        except ValueError as error:
            message = f"The script's #! line cannot be read: {str(error).lower()}. Correct its quotes."
            raise RunFailed(Reason.AGENT_ERROR, message) from None
        # The line is already split into words, and not every `env` has this option.
        if _is_env(words) and words[1] == "-S":
            del words[1]
        return cls(tuple(words) or DEFAULT_INTERPRETER, text)

    def require_interpreter(self, cwd: Path, environment: Mapping[str, str]) -> None:
        """Raises RunFailed if the interpreter is missing, which an exit code alone would not show."""
        words = self.interpreter
        # Options and variables can change where `env` looks, so with them it reports for itself.
        names_program = _is_env(words) and not re.match(r"-|\w+=", words[1])
        path = os.pathsep.join(str(cwd / folder) for folder in os.get_exec_path(environment))
        for program in words[: 2 if names_program else 1]:
            if not shutil.which(cwd / program if "/" in program else program, path=path):
                problem = "is missing or not executable" if "/" in program else "is not on PATH"
                cause = f"The script's #! line names `{program}`, which {problem}."
                raise RunFailed(Reason.AGENT_ERROR, f"{cause} Install it, or correct the line.")


def _is_env(words: Sequence[str]) -> bool:
    return len(words) > 1 and Path(words[0]).name == "env"
