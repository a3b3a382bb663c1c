"""Splits a command line into the programs that it runs.

This accepts only the syntax that sh, bash and zsh read alike, and refuses the rest: a general
parser would accept loops, functions and here-documents, whose effects can't be judged.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import NamedTuple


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


MAX_CHARACTERS = 20_000
MAX_PARTS = 100
MAX_DEPTH = 5

_BLANK = r"(?:[ \t]|\\\n)*(?:#[^\n]*)?"
_SEPARATOR = r"&&|\|\||\|&?|;|&(?!>)|\n"
_REDIRECTION = r"&>>?|[0-9]?(?:>>|>&|>\||>|<&|<)"
_ASSIGNMENT = r"[A-Za-z_]\w*\+?="
_KEYWORD = r"if|then|elif|else|fi|for|while|until|do|done|case|esac|select|function|coproc|[!{}]|\[\["
# These change how a program words its output, and nothing else.
_HARMLESS_ASSIGNMENT = r"(LANG|LC_[A-Z]+|TZ|NO_COLOR|COLUMNS)=\w[\w/+-]*(\.UTF-8)?|(GIT_|GH_)?PAGER=(cat)?"

_RUN_VARIABLES = ("DAWNRUN_COMMIT_RANGE", "DAWNRUN_DUE_AT", "DAWNRUN_LAST_SUCCESS_AT", "?")


def parse(line: str, depth: int = 0) -> list[Part]:
    """Returns every part in the order of running, including those in substitutions and `sh -c`."""
    if len(line) > MAX_CHARACTERS:
        raise Unparsable(f"it is longer than {MAX_CHARACTERS:,} characters")
    if re.search(r"[\x00-\x08\x0b-\x1f]", line):
        raise Unparsable("it holds a control character")
    parser = _Parser(line, depth)
    parser.commands()
    if not parser.done:
        raise Unparsable("it has a parenthesis out of place")
    if not parser.parts:
        raise Unparsable("it is empty")
    return parser.parts


class _Piece(NamedTuple):
    text: str
    expansion: Expansion = Expansion.NONE
    bare: bool = False


class _Parser:
    def __init__(self, line: str, depth: int) -> None:
        self.line, self.position, self.depth = line, 0, depth
        self.parts: list[Part] = []

    @property
    def done(self) -> bool:
        return self.position == len(self.line)

    def peek(self, pattern: str) -> str:
        found = re.compile(pattern).match(self.line, self.position)
        return found[0] if found else ""

    def take(self, pattern: str) -> str:
        text = self.peek(pattern)
        self.position += len(text)
        return text

    def commands(self) -> None:
        if self.depth > MAX_DEPTH:
            raise Unparsable("it is nested too deeply")
        separator = ""
        while True:
            while self.take(_BLANK + r"\n"):
                pass
            self.take(_BLANK)
            if self.done or self.peek(r"\)"):
                break
            part = self.command()
            separator = self.take(_SEPARATOR)
            self.add(replace(part, separator=separator))
            if not separator:
                break
        if separator in ("&&", "||", "|", "|&"):
            raise Unparsable(f"nothing follows {separator}")

    def nested(self) -> None:
        """Reads the commands after an opening parenthesis, and the closing parenthesis."""
        if self.peek(r"\("):
            raise Unparsable("it uses arithmetic")
        self.depth += 1
        self.commands()
        self.depth -= 1
        if not self.take(r"\)"):
            raise Unparsable("a parenthesis is never closed")
        self.parts.append(Part(separator=")"))

    def command(self) -> Part:
        start = self.position
        if closed := bool(self.take(r"\(")):
            self.nested()
        words: list[Word] = []
        redirections: list[Redirection] = []
        while True:
            self.take(_BLANK)
            if operator := self.take(_REDIRECTION):
                redirections += self.redirection(operator)
                # sh reads `a &>x b` as two commands.
                closed = closed or operator.startswith("&")
            elif not closed and (word := self.word()):
                words.append(word)
            elif self.position == start:
                raise Unparsable("an operator has no command before it")
            else:
                return _part(words, redirections)

    def redirection(self, operator: str) -> list[Redirection]:
        self.take(_BLANK)
        target = self.word()
        if target is None:
            raise Unparsable("it has a here-document, or a redirection that names no file")
        joins_streams = operator.endswith("&") and re.fullmatch(r"[0-2-]", target.text)
        return [] if joins_streams or target.text == "/dev/null" else [Redirection(operator, target)]

    def add(self, part: Part) -> None:
        script = _script_of(part)
        if script is None:
            self.parts.append(part)
        elif not self.parts and self.done and not part.redirections:
            self.parts += parse(script, self.depth + 1)
        else:
            self.parts += [Part(redirections=part.redirections, separator=")")]
            self.parts += [*parse(script, self.depth + 1), Part(separator=")")]
        if len(self.parts) > MAX_PARTS:
            raise Unparsable(f"it has more than {MAX_PARTS} parts")

    def word(self) -> Word | None:
        start = self.position
        pieces = list(self._pieces())
        return _word(self.line[start : self.position], pieces) if self.position > start else None

    def _pieces(self) -> Iterator[_Piece]:
        while True:
            if text := self.take(r"""[^ \t\n;&|()<>'"\\$`]+"""):
                yield _Piece(text, bare=True)
            elif text := self.take(r"'[^']*'"):
                yield _Piece(text[1:-1])
            elif text := self.take(r"(?s)\\."):
                yield _Piece(text[1].strip("\n"))
            elif self.take('"'):
                yield from self._double_quoted()
            elif self.peek(r"""\$['"]"""):
                raise Unparsable("it uses $'…' quoting")
            elif self.peek("[$`]"):
                yield self._expansion(Expansion.ANYTHING)
            elif self.peek(r"['\\]"):
                raise Unparsable("a quote is never closed")
            else:
                return

    def _double_quoted(self) -> Iterator[_Piece]:
        while not self.take('"'):
            if text := self.take(r'\\[$`"\\\n]'):
                yield _Piece(text[1].strip("\n"))
            elif text := self.take(r'[^"\\$`]+|\\'):
                yield _Piece(text)
            elif self.done:
                raise Unparsable("a quote is never closed")
            else:
                yield self._expansion(Expansion.QUOTED_SUBSTITUTION)

    def _expansion(self, substitution: Expansion) -> _Piece:
        start = self.position
        if self.take(r"\$\("):
            self.nested()
            return _Piece(self.line[start : self.position], substitution)
        # After a bare name, zsh reads `[` as a subscript, which can run commands.
        if text := self.take(r"\$(?:\{\w+\}|(?:\w++|[?$!#@*-])(?![\[\\]))"):
            return _Piece(
                text, Expansion.RUN_VARIABLE if text.strip("${}") in _RUN_VARIABLES else Expansion.VARIABLE
            )
        if self.take(r"""\$(?=[\s"/|).,]|\\[|)]|\Z)"""):
            return _Piece("$")
        raise Unparsable("it uses backticks, or an expansion other than $NAME and $(…)")


def _part(words: list[Word], redirections: list[Redirection]) -> Part:
    assignments = []
    while words and re.match(_ASSIGNMENT, words[0].source):
        assignment = words.pop(0)
        if not re.fullmatch(_HARMLESS_ASSIGNMENT, assignment.text):
            assignments.append(assignment)
    if words and re.fullmatch(_KEYWORD, words[0].source):
        raise Unparsable(f"it uses the shell's `{words[0].source}`")
    if words and words[0].expansion and not re.fullmatch(r"\[|~/[\w./-]+", words[0].source):
        raise Unparsable("the name of its program is computed")
    return Part(tuple(assignments), tuple(words), tuple(redirections))


def _script_of(part: Part) -> str | None:
    """Returns the script of `bash -lc SCRIPT`, which is how some agents run every command."""
    if part.program not in ("sh", "bash", "dash", "zsh") or part.assignments or len(part.words) < 3:
        return None
    *options, script = part.words[1:]
    plain = all(re.fullmatch(r"-[celu]+", option.source) for option in options)
    is_literal = script.expansion is Expansion.NONE and script.text[:1] not in "-+"
    return script.text if plain and "c" in options[-1].text and is_literal else None


def _word(source: str, pieces: list[_Piece]) -> Word:
    text = "".join(piece.text for piece in pieces)
    # The word with all that is quoted blanked out, since only the rest is special.
    bare = "".join(piece.text if piece.bare else " " * len(piece.text) for piece in pieces)
    expansions, offset = [], 0
    for piece in pieces:
        if piece.expansion:
            expansions.append((offset, piece.expansion))
        offset += len(piece.text)
    if wildcard := re.search(r"[*?\[]", bare):
        expansions.append(
            (wildcard.start(), Expansion.ANYTHING if expansions else _wildcard_expansion(text, bare))
        )
    if braces := re.match(r"[^{]*+(\{)(?>.*?(?:,|\.\.)).*\}", bare):
        expansions.append((braces.start(1), Expansion.ANYTHING))
    # These expand to a home folder or, in zsh, to the path of a program.
    if re.match(r"~|=\w", bare):
        expansions.append((0, Expansion.ANYTHING))
    if not expansions:
        return Word(source, text, text)
    return Word(source, text, text[: min(expansions)[0]], max(expansion for _, expansion in expansions))


def _wildcard_expansion(text: str, bare: str) -> Expansion:
    """Returns WILDCARD only where `glob` and all shells agree on the matches.

    They differ on brackets, on `**`, and on whether `.*` matches `..`.
    """
    partly_quoted = re.findall(r"[*?]", text) != re.findall(r"[*?]", bare)
    unusual = re.search(r"\[|\*\*|(^|/)\.\.?[*?]", text)
    return Expansion.ANYTHING if partly_quoted or unusual else Expansion.WILDCARD
