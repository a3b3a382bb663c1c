"""Gate, setup and check commands. They may run an agent's code, so they get its sandbox and policy."""

from dataclasses import replace
from functools import partial

from app.core.permissions.actions import Action, ActionKind
from app.core.statuses import Reason, RunFailed
from app.core.text import describe_exit, shorten
from app.runs.execution import authorize
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import WorkingDirectory
from app.system.process.shell import ShellResult, run_shell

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


def run_step(run: LiveRun, step: str, command: str, directory: WorkingDirectory) -> ShellResult:
    require_policy_allows(run, step, command, directory)
    run.begin()
    run.transcript.show("step", {"step": step, "command": command})
    with directory.noting_leftovers():
        result = run_shell(
            command,
            cwd=directory.cwd,
            environment={name: value for name, value in run.environment.items() if name not in WITHHELD},
            sandbox=directory.sandbox,
            processes=run.processes,
            halt=run.halt,
            on_output=partial(run.transcript.stream, "output"),
        )
    run.raise_if_interrupted()
    run.transcript.show("exit", {"step": step, "exit_code": result.exit_code})
    return replace(result, output=run.transcript.clean(result.output))


def require_policy_allows(run: LiveRun, step: str, command: str, directory: WorkingDirectory) -> None:
    run.raise_if_interrupted()
    decision = authorize.judge_own_command(run, command, directory.cwd)
    if not authorize.resolve_by_policy(run, Action(ActionKind.COMMAND, command=command), decision):
        raise RunFailed(
            Reason.POLICY,
            f"The policy does not allow the {step} command. {decision.why} "
            "Change it, or ask whoever keeps policy.toml.",
        )
    run.transcript.activity(ActionKind.COMMAND, command, detail=f"The automation's {step} command.")


def failure_of(step: str, result: ShellResult) -> str:
    how = describe_exit(result.exit_code)
    last_line = shorten(result.output.strip().rpartition("\n")[2], 200)
    return f"The {step} command {how}" + (f": {last_line.rstrip('.')}." if last_line else ".")
