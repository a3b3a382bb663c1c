"""The pieces of a command line."""

from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase


class Unparsable(Exception):
    """The line is malformed, or uses shell syntax that the parser does not support."""


class Expansion(IntEnum):
    """How the shell may change a word before the program sees it, from the least change to the most."""

    NONE = 0
    # One of the run's own variables, such as $DAWNRUN_COMMIT_RANGE.
    RUN_VARIABLE = 1
    # A wildcard that expands to the same file names as Python's `glob` gives.
    WILDCARD = 2
    # A quoted `$(…)`. The word stays one word, but its end is unknown.
    QUOTED_SUBSTITUTION = 3
    # The word may become any number of words, with any text.
    ANYTHING = 4
    # Any other variable. It may become anything, and may also hold a secret.
    VARIABLE = 5


@dataclass(frozen=True)
class Word:
    # As it was typed.
    source: str
    # Without its quotes. Expansions are left as they were typed.
    text: str
    # The text before the first expansion.
    start: str
    expansion: Expansion = Expansion.NONE

    @classmethod
    def literal(cls, text: str) -> "Word":
        return cls(text, text, text)

    @property
    def may_be_any_option(self) -> bool:
        if self.expansion >= Expansion.ANYTHING:
            return True
        return self.expansion > Expansion.RUN_VARIABLE and self.start[:1] in "-" and "=" not in self.start


@dataclass(frozen=True)
class Redirection:
    operator: str
    target: Word

    @property
    def writes(self) -> bool:
        return ">" in self.operator

    @property
    def source(self) -> str:
        return f"{self.operator} {self.target.source}"


@dataclass(frozen=True)
class Part:
    """One program with its arguments. Redirections that touch no file are left out."""

    assignments: tuple[Word, ...] = ()
    words: tuple[Word, ...] = ()
    redirections: tuple[Redirection, ...] = ()
    # The operator after the part; ")" at the end of a nested command, and "" at the end of the line.
    separator: str = ""

    @property
    def program(self) -> str:
        """The bare name of a program in a system folder, and otherwise its path: `./git` is not git."""
        folder, _, name = self.words[0].text.rpartition("/") if self.words else ("", "", "")
        return f"{folder}/{name}" if folder not in _SYSTEM_FOLDERS else name

    @property
    def invocation(self) -> str:
        return " ".join(word.source for word in (*self.assignments, *self.words))

    @property
    def source(self) -> str:
        return " ".join([self.invocation, *(each.source for each in self.redirections)]).lstrip()


_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")


def matches_pattern(command: str, pattern: str) -> bool:
    """Matches a command against a glob. `pytest *` also matches `pytest` alone."""
    return fnmatchcase(command, pattern) or fnmatchcase(command, pattern.removesuffix(" *"))
