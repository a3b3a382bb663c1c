"""What a blueprint file holds, and why one can be refused."""

from dataclasses import dataclass
from typing import Literal

from app.core.problems import Invalid
from app.core.triggers import Trigger

SUFFIX = ".automation.md"
ID_CHARACTERS = 64

# VS Code's own names for the same refusals.
RefusalCode = Literal[
    "invalidFrontmatter",
    "unknownProperty",
    "invalidField",
    "unsupportedVersion",
    "invalidId",
    "unsupportedTimeZone",
    "unsupportedSchedule",
    "missingPrompt",
]


@dataclass(frozen=True)
class Blueprint:
    id: str
    name: str
    description: str | None
    prompt: str
    trigger: Trigger
    # One for each thing in the file that VS Code would refuse, and each value that a comment cuts short.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class BlueprintFile:
    file_name: str
    text: str


class BlueprintRefused(Invalid):
    def __init__(self, code: RefusalCode, message: str) -> None:
        super().__init__(message)
        self.code = code
