"""Parses a program's arguments, accepting only the options that are known to be look-only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from app.core.permissions.commands.parts import Expansion, Word


class NotLookOnly(Exception):
    """The command may do more than read."""


@dataclass
class Arguments:
    options: list[tuple[str, str]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    # The words from the first operand on. awk and the BSD tools take all of them for files, even options.
    tail: Sequence[Word] = ()

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


@dataclass(frozen=True)
class Options:
    """A program's look-only options, written as for getopt: `n:` and `lines=` take a value.

    No listed option's value names a file. Whatever is not listed is refused, abbreviations of long
    options included.
    """

    short: str = ""
    long: str = ""

    def read(self, words: Sequence[Word]) -> Arguments:
        found = Arguments()
        rest = iter(words)
        for word in rest:
            if word.source == "--":
                found.operands += map(literal_text, rest)
            elif word.start.startswith("--"):
                found.options.append(self._long(word, rest))
            elif word.start.startswith("-") and word.text != "-":
                found.options += self._short(literal_text(word), rest)
            else:
                found.operands.append(literal_text(word))
                found.tail = found.tail or words[words.index(word) :]
        return found

    def _long(self, word: Word, rest: Iterator[Word]) -> tuple[str, str]:
        name, equals, value = word.text[2:].partition("=")
        takes_value = f"{name}=" in self.long.split()
        if not (takes_value or name in self.long.split()) or not (
            word.expansion is Expansion.NONE or is_option_with_value(word)
        ):
            raise NotLookOnly
        return name, _value(rest) if takes_value and not equals else value

    def _short(self, cluster: str, rest: Iterator[Word]) -> Iterator[tuple[str, str]]:
        for end, letter in enumerate(cluster[1:], start=2):
            if letter == ":" or letter not in self.short:
                raise NotLookOnly
            if f"{letter}:" in self.short:
                yield letter, cluster[end:] or _value(rest)
                return
            yield letter, ""


def literal_text(word: Word) -> str:
    """Returns the word's text. Raises NotLookOnly if the shell would expand it."""
    if word.expansion:
        raise NotLookOnly
    return word.text


def is_option_with_value(word: Word) -> bool:
    """Returns whether the word stays one `--name=…` however it expands, as `--since="$(date +%F)"` does."""
    return (
        word.start.startswith("--") and "=" in word.start and word.expansion <= Expansion.QUOTED_SUBSTITUTION
    )


def _value(rest: Iterator[Word]) -> str:
    word = next(rest, None)
    if word is None:
        raise NotLookOnly
    # Unquoted, an empty variable vanishes and the option takes the next word.
    stays_one_word = word.expansion in (Expansion.RUN_VARIABLE, Expansion.QUOTED_SUBSTITUTION)
    return word.text if stays_one_word and word.source.startswith('"') else literal_text(word)
