"""Reads a program's options: those that are known to be look-only, and those that write or execute."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from app.core.permissions.commands.shell import Expansion, Part, Word, matches_pattern


class NotLookOnly(Exception):
    """The command may do more than read."""


def require(condition: object) -> None:
    """Raises NotLookOnly unless the condition holds."""
    if not condition:
        raise NotLookOnly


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
        require(takes_value or name in self.long.split())
        require(not word.expansion or is_option_with_value(word))
        return name, _value(rest) if takes_value and not equals else value

    def _short(self, cluster: str, rest: Iterator[Word]) -> Iterator[tuple[str, str]]:
        for end, letter in enumerate(cluster[1:], start=2):
            require(letter != ":" and letter in self.short)
            if f"{letter}:" in self.short:
                yield letter, cluster[end:] or _value(rest)
                return
            yield letter, ""


def literal_text(word: Word) -> str:
    """Returns the word's text. Raises NotLookOnly if the shell would expand it."""
    require(not word.expansion)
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


# The options that write or execute. A wildcard in an allowed command never matches one.
_LONG = {
    "git": "config-env contents exec exec-path ext-diff extcmd filters git-dir help open-files-in-pager "
    "output receive-pack textconv upload-pack work-tree",
    "rg": "hostname-bin pre",
    "sed": "in-place",
    "sort": "compress-program output",
}
# These are options of their own, though they look like abbreviations of the above.
_NOT_ABBREVIATIONS = ("text", "filter")
_SHORT = {
    "find": r"-(delete|exec|execdir|fls|fprint|fprint0|fprintf|ok|okdir)$",
    "sed": r"-[Enrsuz]*[iI]",
    "sort": r"-[^-kt]*o",
    "tree": r"-[^-]*o",
    "git grep": r"-[^-e]*O",
    "git difftool": r"-[^-]*x",
    "git rebase": r"-[^-]*x",
}


def dangerous_options(program: str, arguments: Sequence[str]) -> list[str]:
    found = [text.partition("=")[0] for text in arguments if _abbreviates(text, _LONG.get(program, ""))]
    for name in _SHORT.keys() & {program, *(f"{program} {text}" for text in arguments)}:
        found += [option[0] for text in arguments if (option := re.match(_SHORT[name], text))]
    if program == "git" and "-c" in arguments[: len(arguments) - len(git_subcommand(arguments))]:
        found.append("-c")
    return found


def git_subcommand(arguments: Sequence[str]) -> Sequence[str]:
    """Returns git's arguments from the subcommand on."""
    pairs = zip(["", *arguments], arguments, strict=False)
    valued = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
    leading = takewhile(lambda pair: pair[0] in valued or pair[1].startswith("-"), pairs)
    return arguments[len(list(leading)) :]


def pattern_allows(pattern: str, part: Part, *, with_redirections: bool = False) -> bool:
    """Returns whether an allow-list pattern matches the part, and names all that is dangerous in it."""
    source = part.source if with_redirections else part.invocation
    spelled = re.sub(r"\[([*?\[])\]", r"\1", pattern)
    if not matches_pattern(source, pattern):
        return False
    if spelled == source:
        return True
    dangerous = dangerous_options(part.program, [word.text for word in part.words[1:]])
    dangerous += [word.text.partition("=")[0] for word in part.assignments]
    dangerous += [word.text for word in part.words[:1] if ".." in word.text]
    if with_redirections:
        dangerous += [redirection.source for redirection in part.redirections]
    # A word that the shell expands could become any of the program's dangerous options.
    computed = part.program in {*_LONG, *_SHORT} and any(word.may_be_any_option for word in part.words)
    return not computed and all(re.search(rf"(^| ){re.escape(each)}($|[ =*])", spelled) for each in dangerous)


def _abbreviates(text: str, names: str) -> bool:
    name = text.partition("=")[0][2:] if text.startswith("--") else ""
    return (
        bool(name) and name not in _NOT_ABBREVIATIONS and any(each.startswith(name) for each in names.split())
    )
