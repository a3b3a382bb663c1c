"""Find the comments, strings and brackets in source code, of any version of its language."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_QUOTED = r""""(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
_TRIPLE_QUOTED = r'''"""(?:\\.|[^\\])*?(?:"""|\Z)|\'\'\'(?:\\.|[^\\])*?(?:\'\'\'|\Z)'''
_SLASH_COMMENT = r"(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))"
_REGEX = r"(?:(?<=[(,=:\[!&|?])|(?<=[(,=:\[!&|?>] ))/(?:\\.|\[(?:\\.|[^\]\\\n]){0,200}+\]|[^/\\\n\[])++/"

# Each matches a language's comments and its string literals.
PYTHON = rf"(?P<comment>#[^\n]*)|{_TRIPLE_QUOTED}|{_QUOTED}"
JAVASCRIPT = rf"{_SLASH_COMMENT}|{_QUOTED}|`(?:\\.|[^`\\])*+`|{_REGEX}"
RUST = rf"""{_SLASH_COMMENT}|\bb?r(?P<h>#*)".*?(?:"(?P=h)|\Z)|"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])'"""
GO = rf"{_SLASH_COMMENT}|{_QUOTED}|`[^`]*`"
JAVA = rf"{_SLASH_COMMENT}|{_TRIPLE_QUOTED}|{_QUOTED}"


@dataclass(frozen=True)
class Block:
    """A Python function or class. Its header starts at the first decorator."""

    kind: str
    name: str
    start: int
    keyword: int
    body: int
    end: int


class Source:
    """`text` has comments blanked, and `code` has strings filled in too. Both keep every position."""

    def __init__(self, text: str, language: str) -> None:
        pattern = re.compile(language, re.DOTALL)
        self.text = pattern.sub(lambda found: " " * len(found[0]) if found["comment"] else found[0], text)
        self.code = pattern.sub(lambda found: (" " if found["comment"] else '"') * len(found[0]), text)

    def find(self, pattern: str, start: int = 0, end: int | None = None) -> Iterator[re.Match[str]]:
        return re.compile(pattern).finditer(self.code, start, len(self.code) if end is None else end)

    def past(self, bracket: int) -> int:
        """The position after the bracket that closes the one here."""
        return self._closing.get(bracket, len(self.code))

    def braces_from(self, position: int) -> tuple[int, int]:
        """Where the next pair of braces starts and ends."""
        start = self.code.find("{", position)
        return (start, self.past(start)) if start >= 0 else (position, position)

    def compact(self, start: int = 0, end: int | None = None) -> str:
        return compact(self.text[start:end])

    @cached_property
    def _closing(self) -> dict[int, int]:
        closing: dict[int, int] = {}
        opened: list[int] = []
        for bracket in self.find(r"[()\[\]{}]"):
            if bracket[0] in "([{":
                opened.append(bracket.start())
            elif opened:
                closing[opened.pop()] = bracket.end()
        return closing

    @cached_property
    def statements(self) -> list[tuple[int, int, int]]:
        """Each Python statement's indentation, start and end."""
        found: list[tuple[int, int, int]] = []
        position, first, onwards = 0, re.compile(r"(?m)^([ \t]*)\S"), re.compile(r"[(\[{]|(?<!\\)\n")
        while line := first.search(self.code, position):
            position = line.end(1)
            while (stop := onwards.search(self.code, position)) and stop[0] != "\n":
                position = self.past(stop.start())
            position = stop.start() if stop else len(self.code)
            found.append((len(line[1]), line.end(1), position))
        return found

    @cached_property
    def blocks(self) -> list[Block]:
        """The Python functions and classes, without those inside functions."""
        found: list[Block] = []
        header = re.compile(r"(?:async +)?(def|class) +(\w+)(?:\[[^\n(]*\])? *")
        statements, decorated, function_end = self.statements, None, 0
        for index, (indent, start, _) in enumerate(statements):
            if start < function_end:
                continue
            if self.code[start] == "@":
                decorated = start if decorated is None else decorated
                continue
            if named := header.match(self.code, start):
                last = index
                while last + 1 < len(statements) and statements[last + 1][0] > indent:
                    last += 1
                signature = self.past(named.end()) if self.code.startswith("(", named.end()) else named.end()
                body, end = self.code.find(":", signature) + 1 or signature, statements[last][2]
                begins = start if decorated is None else decorated
                found.append(Block(named[1], named[2], begins, start, body, end))
                function_end = end if named[1] == "def" else function_end
            decorated = None
        return found


def compact(text: str) -> str:
    """The text without what a formatter changes: spaces, the kind of quotes, and closing punctuation."""
    return re.sub(r",(?=[)\]}])", "", re.sub(r"[\s;]+", "", text).replace("'", '"'))
