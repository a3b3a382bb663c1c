"""Gate, setup and check commands. They may run an agent's code, so they get its sandbox and policy."""

from dataclasses import dataclass
from functools import partial

from app.core.permissions.actions import Action, ActionKind
from app.core.runs.offline import says_offline
from app.core.runs.statuses import Outage, Reason, RunFailed
from app.core.runs.warnings import listed
from app.core.text.formatting import describe_exit, shorten, span, summary_line
from app.runs.execution import authorize
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory, after_command
from app.system.shell import run_shell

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


@dataclass(frozen=True)
class StepResult:
    step: str
    exit_code: int
    output: str
    # The step's own time limit, where that ended it.
    timed_out_after: int | None = None
    # The hosts and files that the strict sandbox kept from it.
    blocked: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and self.timed_out_after is None

    @property
    def sandbox_failed(self) -> bool:
        """bubblewrap exits with 1 too, without having started the command."""
        return self.exit_code == 1 and self.output.startswith("bwrap: ")

    def in_words(self) -> str:
        if self.timed_out_after:
            return f"The {self.step} command was ended at its time limit of {span(self.timed_out_after)}."
        last_line = shorten(summary_line(self.output), 200)
        return (
            f"The {self.step} command {describe_exit(self.exit_code)}"
            + (f": {last_line.rstrip('.')}." if last_line else ".")
            + (f" The sandbox blocked {listed(self.blocked)}." if self.blocked else "")
        )


def run_step(
    turn: LiveTurn,
    step: str,
    command: str,
    directory: WorkingDirectory,
    *,
    seconds: int | None = None,
    has_open_network: bool = False,
) -> StepResult:
    """With `seconds`, the step has a time limit of its own, and the run's stands still."""
    require_policy_allows(turn, step, command, directory)
    turn.before_a_process()
    turn.transcript.show("step", {"step": step, "command": command})
    began, blocked_before = turn.ctx.clock.awake(), len(turn.walls.blocked)
    with turn.control.step_limit(seconds) as halt:
        result = run_shell(
            command,
            cwd=directory.cwd,
            environment=_environment(turn, has_open_network=has_open_network),
            sandbox=directory.sandbox,
            processes=turn.control.processes,
            halt=halt,
            on_output=partial(turn.transcript.stream, "output"),
        )
    after_command(turn, directory, result.output if result.exit_code else "")
    turn.control.raise_if_interrupted()
    took = round(turn.ctx.clock.awake() - began, 1)
    turn.transcript.show("exit", {"step": step, "exit_code": result.exit_code, "seconds": took})
    blocked = tuple(refusal.subject for refusal in turn.walls.blocked[blocked_before:])
    output = turn.transcript.clean(result.output)
    return StepResult(step, result.exit_code, output, seconds if halt.is_set() else None, blocked)


def _environment(turn: LiveTurn, *, has_open_network: bool) -> dict[str, str]:
    """A strict run's secrets stay out of a setup whose installers can reach any host."""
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


def require_policy_allows(turn: LiveTurn, step: str, command: str, directory: WorkingDirectory) -> None:
    turn.control.raise_if_interrupted()
    decision = authorize.judge_own_command(turn, command, directory.cwd)
    if not authorize.resolve_by_policy(turn, Action(ActionKind.COMMAND, command=command), decision):
        raise RunFailed(
            Reason.POLICY,
            f"The policy does not allow the {step} command. {decision.why} "
            "Change it, or ask whoever keeps policy.toml.",
        )
    turn.transcript.activity(ActionKind.COMMAND, command, detail=f"The automation's {step} command.")
