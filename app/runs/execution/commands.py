"""Runs gate, setup and check commands, under the agent's sandbox and policy since they may run its code."""

from collections.abc import Mapping

from app.core.runs.statuses import Outage, Reason, RunFailed
from app.core.runs.steps import StepResult, says_offline
from app.core.runs.warnings import listed
from app.core.text.formatting import Excerpt
from app.runs.execution import authorize, network
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.system.shell import in_shell, run_program

# Of each end of the output that an agent can read in a file.
LOG_CHARACTERS = 2_000_000
REASONS = {"gate": Reason.GATE_FAILED, "setup": Reason.SETUP_FAILED}
# Keys that agents or Dawnrun itself use, and that these commands have no business with.
WITHHELD = {
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "COPILOT_GITHUB_TOKEN",
    "COPILOT_PROVIDER_API_KEY",
    "GEMINI_API_KEY",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_TOKEN",
    "OPENAI_API_KEY",
}


def run_step(
    turn: LiveTurn,
    step: str,
    command: str,
    directory: WorkingDirectory,
    *,
    seconds: int | None = None,
    has_open_network: bool = False,
    variables: Mapping[str, str] | None = None,
) -> StepResult:
    """Runs a command. With `seconds` it has a time limit of its own, and the run's stands still.

    One that fails while a host that it may reach is down raises an Outage.
    """
    authorize.require_command(turn, step, command, directory.cwd)
    turn.before_a_process()
    turn.transcript.show("step", {"step": step, "command": command})
    began, blocked_before = turn.ctx.clock.awake(), len(turn.walls.blocked)
    whole = Excerpt(each_end=LOG_CHARACTERS)

    def on_output(text: str) -> None:
        whole.add(text)
        turn.transcript.stream("output", text)

    with turn.control.step_limit(seconds) as halt:
        shell = run_program(
            in_shell(command),
            cwd=directory.cwd,
            environment={**_environment(turn, has_open_network=has_open_network), **(variables or {})},
            sandbox=directory.sandbox,
            processes=turn.control.processes,
            halt=halt,
            on_output=on_output,
        )
    network.report_hidden(turn, shell.output if shell.exit_code else "", directory.sandbox)
    turn.control.raise_if_interrupted()
    took = round(turn.ctx.clock.awake() - began, 1)
    turn.transcript.show("exit", {"step": step, "exit_code": shell.exit_code, "seconds": took})
    result = StepResult(
        step,
        shell.exit_code,
        turn.transcript.clean(shell.output),
        turn.transcript.readable(str(whole)) if shell.exit_code else "",
        seconds if halt.is_set() else None,
        tuple(refusal.subject for refusal in turn.walls.blocked[blocked_before:]),
    )
    if not result.passed and turn.walls.unreachable:
        raise as_outage_if_offline(
            turn, RunFailed(REASONS.get(step, Reason.CHECK_FAILED), result.in_words()), ""
        )
    return result


def _environment(turn: LiveTurn, *, has_open_network: bool) -> dict[str, str]:
    """Returns a command's variables: no agent's keys, and no secrets where it can reach any host."""
    named = set(turn.definition.secrets)
    withheld = (WITHHELD - turn.definition.env.keys()) - named | (named if has_open_network else set())
    return {name: value for name, value in turn.environment.items() if name not in withheld}


def as_outage_if_offline(turn: LiveTurn, failure: RunFailed, output: str) -> RunFailed:
    """Returns an Outage if the latest command failed for want of a host, and otherwise its own failure.

    In the sandbox the proxy knows. Without one, only the command's output tells.
    """
    if turn.walls.unreachable:
        return Outage(
            f"{listed(sorted(turn.walls.unreachable))} could not be reached. {failure}", failure.reason
        )
    is_offline = not turn.definition.is_sandboxed and says_offline(output)
    return Outage(str(failure), failure.reason) if is_offline else failure
