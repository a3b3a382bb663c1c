"""Green means checked: the check command, not the agent, decides the status."""

from app.core.excerpt import head_and_tail
from app.core.statuses import Reason, RunFailed
from app.runs.execution import commands
from app.runs.execution.agent_session import AgentSession
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import WorkingDirectory
from app.system.process.shell import ShellResult

REPAIR_CHARACTERS = 12_000
KEPT_CHARACTERS = 32_000


def check_and_repair(run: LiveRun, directory: WorkingDirectory, work: AgentSession) -> None:
    if not (command := run.definition.check_command):
        return
    result = _check(run, command, directory)
    for _ in range(run.definition.repair_turns):
        if result.exit_code == 0:
            break
        work.take_turn(_repair_prompt(command, result))
        result = _check(run, command, directory)
    if result.exit_code != 0:
        raise RunFailed(
            Reason.CHECK_FAILED,
            f"{commands.failure_of('check', result)} Read its output under Changes, and fix the cause.",
        )
    run.checked = True


def _check(run: LiveRun, command: str, directory: WorkingDirectory) -> ShellResult:
    with directory.littering():
        result = commands.run_step(run, "check", command, directory)
    run.remember(check_output=head_and_tail(result.output, KEPT_CHARACTERS))
    return result


def _repair_prompt(command: str, result: ShellResult) -> str:
    return (
        f"The check `{command}` failed with exit code {result.exit_code}. Fix the cause, without weakening "
        "the check, and say what you changed. "
        f"Its output:\n\n{head_and_tail(result.output, REPAIR_CHARACTERS)}"
    )
