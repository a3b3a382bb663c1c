"""Runs the prompt as a script, with /bin/sh or the interpreter on its `#!` line."""

import subprocess
import tempfile
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from app.agents.programs import DEFAULT_INTERPRETER, Script, started
from app.agents.runner import Choices, Conversation, Launch, Supervisor
from app.core.runs.session import Text
from app.core.runs.statuses import Reason, RunFailed
from app.core.text.excerpt import Excerpt
from app.core.text.formatting import describe_exit
from app.core.text.terminal import plain
from app.system.shell import output_of


class ScriptRunner:
    def open(self, launch: Launch, supervisor: Supervisor) -> AbstractContextManager[Conversation]:
        return nullcontext(_ScriptConversation(launch, supervisor))


@dataclass
class _ScriptConversation:
    launch: Launch
    supervisor: Supervisor
    session_id: str | None = None
    model: str | None = None
    choices: Choices = field(default_factory=Choices)

    def send(self, prompt: str, context: str = "") -> str:
        """Run the prompt and return its output. The context is prose for a model, so it is ignored."""
        if self.supervisor.halt.is_set():
            return ""
        script, output = Script.parse(prompt), Excerpt()
        script.require_interpreter(self.launch.cwd, self.launch.environment)
        # Some interpreters, such as Node.js, choose a language by the suffix.
        suffix = ".sh" if script.interpreter == DEFAULT_INTERPRETER else ""
        # A file, because an argument holds only 128 KiB and the script's commands may read stdin.
        with tempfile.NamedTemporaryFile(dir=self.launch.scratch, prefix="script-", suffix=suffix) as file:
            file.write(script.text.encode())
            file.flush()

            argv = [*script.interpreter, file.name]
            with started(argv, self.launch, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT) as shell:
                for text in output_of(shell, self.launch.processes, self.supervisor.halt):
                    output.add(text)
                    self.supervisor.record(Text("output", text))
        if self.supervisor.halt.is_set():
            return ""
        if shell.returncode:
            raise RunFailed(Reason.AGENT_ERROR, _explain(shell.returncode, str(output)))
        return str(output)


def _explain(code: int, output: str) -> str:
    last_line = plain(output).rstrip().rpartition("\n")[2]
    # Whole or not at all: half of a secret would get past the mask.
    said = f" Its last line was: {last_line}" if 0 < len(last_line) <= 300 else ""
    return f"The script {describe_exit(code)}. Read its output, then fix the script.{said}"
