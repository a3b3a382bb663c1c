"""Splits a shell script into the programs that it runs.

This is a best guess at any script. To permit a command, use the strict parser in `core/permissions`.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from posixpath import basename

from app.core.projects.files import Folder

UNKNOWN = "$_"  # stands for text that only running the script would give
_OPERATORS = ";&|()<>"
# Escapes and quoted text are matched first, since a # in them starts no comment.
_COMMENT = re.compile(r"""(\\.|"(?>(?:\\.|[^"\\])*)"|'[^']*+')|(?:^|\s)#.*""")
# The words before the program itself, each with a space after it.
_LAUNCHER = re.compile(
    r"((\w+=\S*|\$\S*|[!{]|if|then|elif|else|do|while|export|env|exec|time|timeout( -\S+)* \S+|nice|command"
    r"|npx|bunx|uvx|corepack|cross-env|c8|nyc|xvfb-run|(npm|pnpm|yarn) exec"
    r"|(\S*/)?((uv|poetry|pdm|pipenv|pipx|coverage) run|python[\d.]*( -[WX] \S+| -\S+)*? -m)"
    r"|(--((only-|no-)?group|extra|with\S*|from|python|package|source|include|omit|rcfile)|-p) [^-\s]\S*"
    r"|-\S*) )*"
)


@dataclass(frozen=True)
class Step:
    """One simple command. In `A=1 uv run pytest -q`, the launcher is `A=1 uv run`."""

    folder: Folder
    launcher: tuple[str, ...]
    words: tuple[str, ...]

    @property
    def program(self) -> str:
        return re.sub(r"(?<=\w)@.*", "", basename(self.words[0])) if self.words else ""

    @property
    def line(self) -> str:
        """The program's bare name and its arguments, to match against."""
        return " ".join([self.program, *self.words[1:]])

    def values(self, options: str) -> list[str]:
        """What is given to the options that the pattern matches, as `-e x` or as `--env=x`."""
        words = [*self.launcher, *self.words]
        joined = [found["value"] for word in words if (found := re.match(f"({options})=(?P<value>.*)", word))]
        return joined + [word for option, word in pairwise(words) if re.fullmatch(options, option)]

    def operands(self, options_with_a_value: str = "--") -> list[str]:
        """The arguments that are neither options nor their values."""
        pairs = pairwise(self.words)
        return [
            word for one, word in pairs if word[:1] != "-" and not re.fullmatch(options_with_a_value, one)
        ]

    def folder_from(self, options: str) -> Folder:
        """The folder that an option names. One that only the shell could work out is taken to be the same."""
        return next((self.folder / name for name in self.values(options) if "$" not in name), self.folder)


def steps_in(script: str, folder: Folder) -> Iterator[Step]:
    """Each simple command in order, with the folder that `cd` has led to."""
    outside: list[Folder] = []  # where each open subshell started
    words: list[str] = []
    tokens = _tokens(script)
    for token in tokens:
        if not token or token.strip(_OPERATORS):
            words.append(token)
        elif {"<", ">"} & set(token):
            words = words[:-1] if words[-1:] == ["2"] else words
            next(tokens, None)
        else:
            if words[:1] == ["cd"]:
                folder = Step(folder, (), tuple(words)).folder_from("cd")
            elif words:
                launcher = _LAUNCHER.match("".join(re.sub(r"\s", "_", word) + " " for word in words))
                count = launcher[0].count(" ") if launcher else 0
                yield Step(folder, tuple(words[:count]), tuple(words[count:]))
            words = []
            folder = outside.pop() if ")" in token and outside else folder
            outside += [folder] * token.count("(")


def _tokens(script: str) -> Iterator[str]:
    for line in script.replace("\\\n", " ").splitlines():
        line = re.sub(r"\$\{\{.*?\}\}|\$\([^()]*\)", UNKNOWN, _COMMENT.sub(r"\1", line[:10_000]))
        lexer = shlex.shlex(line, posix=True, punctuation_chars=_OPERATORS)
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            yield from [*lexer, ";"]
        except ValueError:
            yield from [UNKNOWN, ";"]
