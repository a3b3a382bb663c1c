"""Runs the prompt as a script, with /bin/sh or the interpreter on its `#!` line."""

import tempfile
from pathlib import Path

from app.agents.launch import Launch, Supervisor
from app.agents.programs import DEFAULT_INTERPRETER, Script
from app.core.runs.session import Text
from app.core.runs.statuses import Reason, RunFailed
from app.core.text.formatting import describe_exit
from app.core.text.terminal import plain
from app.system.shell import run_program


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
