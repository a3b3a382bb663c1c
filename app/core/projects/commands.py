"""The commands that set a project up and check it."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

HasProgram = Callable[[str], bool]


@dataclass(frozen=True)
class DetectedCommands:
    tool: str | None = None
    setup: str | None = None
    check: str | None = None
    missing: tuple[str, ...] = ()  # programs that the commands need and the host lacks
    lint: str | None = None  # simple commands that change no file, joined by ` && `


def lacking(has_program: HasProgram, *programs: str) -> tuple[str, ...]:
    return tuple(program for program in programs if not has_program(program))


def run_in(folder: str, command: str) -> str:
    return command if folder == "." else f"cd {shlex.quote(folder)} && {command}"
