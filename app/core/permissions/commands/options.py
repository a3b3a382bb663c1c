"""Read a program's arguments against the options that are known only to look."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from app.core.permissions.commands.parts import Doubt, Word


class DoesMore(Exception):
    """The command may do more than look."""


@dataclass
class Arguments:
    options: list[tuple[str, str]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    # All from the first operand on. awk and the BSD tools read no options there, only files.
    tail: Sequence[Word] = ()

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


@dataclass(frozen=True)
class Options:
    """As getopt writes them: `n:` and `lines=` take a value. No value names a file.

    Whatever is not listed is refused, abbreviations of long options included.
    """

    short: str = ""
    long: str = ""

    def read(self, words: Sequence[Word]) -> Arguments:
        found = Arguments()
        rest = iter(words)
        for word in rest:
            if word.source == "--":
                found.operands += map(certain, rest)
            elif word.start.startswith("--"):
                found.options.append(self._long(word, rest))
            elif word.start.startswith("-") and word.text != "-":
                found.options += self._short(certain(word), rest)
            else:
                found.operands.append(certain(word))
                found.tail = found.tail or words[words.index(word) :]
        return found

    def _long(self, word: Word, rest: Iterator[Word]) -> tuple[str, str]:
        name, equals, value = word.text[2:].partition("=")
        takes_value = f"{name}=" in self.long.split()
        if not (takes_value or name in self.long.split()) or not (word.doubt is Doubt.NONE or named(word)):
            raise DoesMore
        return name, _value(rest) if takes_value and not equals else value

    def _short(self, cluster: str, rest: Iterator[Word]) -> Iterator[tuple[str, str]]:
        for end, letter in enumerate(cluster[1:], start=2):
            if letter == ":" or letter not in self.short:
                raise DoesMore
            if f"{letter}:" in self.short:
                yield letter, cluster[end:] or _value(rest)
                return
            yield letter, ""


def certain(word: Word) -> str:
    if word.doubt:
        raise DoesMore
    return word.text


def named(word: Word) -> bool:
    """Whether the word is `--name=…` however it expands, as `--since="$(date +%F)"` is."""
    return word.start.startswith("--") and "=" in word.start and word.doubt <= Doubt.ENDING


def _value(rest: Iterator[Word]) -> str:
    word = next(rest, None)
    if word is None:
        raise DoesMore
    # Unquoted, an empty variable vanishes and the option takes the next word.
    quoted = word.doubt in (Doubt.RUN_VALUE, Doubt.ENDING) and word.source.startswith('"')
    return word.text if quoted else certain(word)
