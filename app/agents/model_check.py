"""Tests that the built-in agent's model answers and calls tools, with one real turn."""

from dataclasses import dataclass, replace
from pathlib import Path
from threading import Timer

from app.agents.acp.conversation import converse
from app.agents.acp.failures import USE_A_TOOL_MODEL
from app.agents.catalog import profile_for
from app.agents.launch import Launch, PassiveSupervisor
from app.core.permissions.actions import Action, ActionKind
from app.core.runs.session import Report, ToolCall
from app.core.runs.statuses import Reason, RunFailed
from app.core.text.formatting import shorten
from app.system.settings import Settings

# A model on this machine may have to be loaded first.
CHECK_SECONDS = 180
FILE_NAME = "greeting.txt"
GREETING = "Good morning from Dawnrun."
PROMPT = f"Call the read_file tool with the path {FILE_NAME}. Then reply with what the file says."


@dataclass
class _CallWatcher(PassiveSupervisor):
    """Allows reading the test's file, and nothing else."""

    file: Path = Path()
    made_a_call: bool = False
    made_a_valid_call: bool = False

    def record(self, report: Report) -> None:
        self.made_a_call |= isinstance(report, ToolCall)

    def permit(self, action: Action) -> bool:
        self.made_a_valid_call = True
        return action.kind is ActionKind.READ and action.paths == (str(self.file),)


def check_model(settings: Settings, launch: Launch, *, seconds: float = CHECK_SECONDS) -> str:
    """Has the model read a file in the launch's folder, a temporary one, and returns its answer."""
    watcher = _CallWatcher(file=launch.cwd / FILE_NAME)
    watcher.file.write_text(GREETING)
    limit = Timer(seconds, watcher.halt.set)
    with converse(
        profile_for("builtin", settings), replace(launch, workspace_instructions=False), watcher
    ) as conversation:
        limit.start()
        try:
            answer = conversation.send(PROMPT)
        finally:
            limit.cancel()
    if problem := _problem(watcher, answer, seconds):
        raise RunFailed(Reason.AGENT_ERROR, problem)
    return answer


def _problem(watcher: _CallWatcher, answer: str, seconds: float) -> str | None:
    if not answer and watcher.halt.is_set():
        if watcher.made_a_valid_call:
            return (
                f"The model called a tool, but had not answered after {seconds:g} seconds. Try a faster one."
            )
        fix = "Check its name and address, or try a faster one."
        return f"The model gave no answer in {seconds:g} seconds. {fix}"
    if not watcher.made_a_valid_call:
        what = "called a tool wrongly" if watcher.made_a_call else "called no tool when asked to"
        said = f' It said: "{shorten(answer, 120)}"' if answer else ""
        return f"The model {what}, so it could not look at or change anything. {USE_A_TOOL_MODEL}{said}"
    return None if answer else f"The model called a tool, but gave no answer afterwards. {USE_A_TOOL_MODEL}"
