"""Reads one word of a command line, with its quotes and whatever the shell would expand."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from app.core.permissions.commands.parts import Expansion, Unparsable, Word

_RUN_VARIABLES = ("DAWNRUN_COMMIT_RANGE", "DAWNRUN_DUE_AT", "DAWNRUN_LAST_SUCCESS_AT", "?")


class _Piece(NamedTuple):
    text: str
    expansion: Expansion = Expansion.NONE
    bare: bool = False


class Scanner(ABC):
    def __init__(self, line: str) -> None:
        self.line = line
        self.position = 0

    @abstractmethod
    def nested(self) -> None:
        """Reads the commands after an opening parenthesis, and the closing parenthesis."""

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
