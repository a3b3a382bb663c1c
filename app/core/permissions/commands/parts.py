"""The pieces of a command line."""

from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase


class Unparsable(Exception):
    """The line is malformed, or uses shell syntax that is not followed here."""


class Doubt(IntEnum):
    """How far the shell may change a word before the program sees it."""

    NONE = 0
    # One of the run's own variables, such as $DAWNRUN_COMMIT_RANGE.
    RUN_VALUE = 1
    # Names of files, which `glob` would find too.
    WILDCARD = 2
    # A quoted substitution: one word, with any ending.
    ENDING = 3
    # Any number of any words.
    ANYTHING = 4
    # A variable, which may also hold a secret.
    ENVIRONMENT = 5


@dataclass(frozen=True)
class Word:
    # As it was typed.
    source: str
    # Without its quotes. Expansions are left as they were typed.
    text: str
    # The text before the first expansion.
    start: str
    doubt: Doubt = Doubt.NONE

    @classmethod
    def literal(cls, text: str) -> "Word":
        return cls(text, text, text)

    @property
    def may_be_any_option(self) -> bool:
        if self.doubt >= Doubt.ANYTHING:
            return True
        return self.doubt > Doubt.RUN_VALUE and self.start[:1] in "-" and "=" not in self.start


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
    # The operator after it; ")" at the end of a nested command, "" at the end of the line.
    joiner: str = ""

    @property
    def program(self) -> str:
        """The name alone for a system program; any other path stays, so `./git` is not git."""
        folder, _, name = self.words[0].text.rpartition("/") if self.words else ("", "", "")
        return f"{folder}/{name}" if folder not in _SYSTEM_FOLDERS else name

    @property
    def invocation(self) -> str:
        return " ".join(word.source for word in (*self.assignments, *self.words))

    @property
    def source(self) -> str:
        return " ".join([self.invocation, *(each.source for each in self.redirections)]).lstrip()


_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")


def fits(command: str, pattern: str) -> bool:
    """`pytest *` also stands for `pytest` alone."""
    return fnmatchcase(command, pattern) or fnmatchcase(command, pattern.removesuffix(" *"))
