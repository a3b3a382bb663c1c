"""Starts an agent outside any run: to read its models, or to test that the built-in agent's calls tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Timer

from app.agents.acp.conversation import converse
from app.agents.acp.failures import USE_A_TOOL_MODEL
from app.agents.catalog import profile_for
from app.agents.launch import Choices, Launch
from app.core.definition import WITHOUT_A_MODEL
from app.core.permissions.actions import Action, ActionKind
from app.core.runs.session import Report, ToolCall
from app.core.runs.statuses import Reason, RunFailed
from app.core.text.formatting import shorten
from app.system.settings import Settings

CHOICES_SECONDS = 30
# A model on this machine may have to be loaded first.
CHECK_SECONDS = 180
FILE_NAME = "greeting.txt"
GREETING = "Good morning from Dawnrun."
PROMPT = f"Call the read_file tool with the path {FILE_NAME}. Then reply with what the file says."


class _Watcher:
    """A supervisor that allows nothing but reading one file, and notes whether a tool was called."""

    def __init__(self, file: Path | None = None) -> None:
        self.halt = Event()
        self.made_a_call = self.made_a_valid_call = False
        self._file = file

    def record(self, report: Report) -> None:
        self.made_a_call |= isinstance(report, ToolCall)

    def permit(self, action: Action) -> bool:
        self.made_a_valid_call = True
        return action.kind is ActionKind.READ and tuple(map(Path, action.paths)) == (self._file,)

    @contextmanager
    def halting_after(self, seconds: float) -> Iterator[None]:
        limit = Timer(seconds, self.halt.set)
        limit.start()
        try:
            yield
        finally:
            limit.cancel()


def ask_choices(agent_id: str, settings: Settings, launch: Launch) -> Choices:
    """Opens a session only to read its models, and those of its modes that suit the launch's level."""
    if agent_id in WITHOUT_A_MODEL:
        return Choices()
    profile, watcher = profile_for(agent_id, settings), _Watcher()
    with watcher.halting_after(CHOICES_SECONDS), converse(profile, launch, watcher) as conversation:
        return conversation.choices


def check_model(settings: Settings, launch: Launch, *, seconds: float = CHECK_SECONDS) -> str:
    """Has the model read a file in the launch's folder, a temporary one, and returns its answer."""
    (file := launch.cwd / FILE_NAME).write_text(GREETING)
    profile, watcher = profile_for("builtin", settings), _Watcher(file)
    with converse(profile, launch, watcher) as conversation, watcher.halting_after(seconds):
        answer = conversation.send(PROMPT)
    if problem := _problem(watcher, answer, seconds):
        raise RunFailed(Reason.AGENT_ERROR, problem)
    return answer


def _problem(watcher: _Watcher, answer: str, seconds: float) -> str | None:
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
