"""Parses frontmatter as VS Code does, which is not standard YAML.

Every scalar is text, there are no anchors or tags, a tab indents, and an unquoted value may
start with `*` or hold `: `. A YAML library refuses or changes each of these.
"""

import re
from typing import NamedTuple

from app.core.blueprints.scalars import block_text, folded, is_cut_by_comment, unquoted
from app.core.problems import Invalid

# None stands for a key with no value. No key that Dawnrun reads is a list, so a list's items are dropped.
Value = str | dict[str, "Value"] | list["Value"] | None

# Real files have about ten values. This also bounds how deep they can nest.
_MAX_VALUES = 200

_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_QUOTED = r"""(?:"(?:[^"\\]|\\[\s\S])*+"|'(?:[^']|'')*+')"""
_BLANKS = re.compile(r"(?:[ \t\n]+|#.*)*+")
_LINE_END = re.compile(r"[ \t]*+(?:#.*)?$", re.MULTILINE)
_QUOTED_TEXT = re.compile(_QUOTED)
_PLAIN_TEXT = re.compile(r"(?:[^ \t\n]+|[ \t]++(?![#\n]))++")
_FLOW_TEXT = re.compile(r"(?:[^\s,:{}\[\]]+|:(?![\s,}\]])|\s++(?!#))++")
_KEY = re.compile(rf"""({_QUOTED}|(?!["'{{\[]|-\s)(?:[^\s:]+|:(?!\s)|[ \t]++(?!#))++)[ \t]*+:(?=\s)""")
_LIST_ITEM = re.compile(r"-(?=\s).*")
_BLOCK_HEADER = re.compile(r"([|>])[-+1-9]{0,2}[ \t]*+(?:#.*)?$", re.MULTILINE)


class Split(NamedTuple):
    keys: dict[str, Value]
    body: str
    # The lines on which a comment seems to cut a value short.
    cut_lines: list[int]


def split_frontmatter(text: str) -> Split:
    """Returns the frontmatter's mapping, and the trimmed text below it."""
    text = re.sub("\r\n?", "\n", text)
    above, *parts = _FENCE.split(stripped := text.lstrip(), maxsplit=2)
    if above or not parts:
        raise Invalid("The file has no frontmatter. Start it with a line of ---, the keys, and another ---.")
    if len(parts) < 2:
        raise Invalid("The frontmatter is never closed. Add a line of --- below its last key.")
    parser = _Parser(parts[0], first_line=1 + text.count("\n", 0, len(text) - len(stripped)))
    return Split(parser.document(), parts[1].strip(), parser.cut_lines)


class _Parser:
    def __init__(self, text: str, first_line: int) -> None:
        self.text = text
        self.first_line = first_line
        self.at = 0
        self.values = 0
        self.cut_lines: list[int] = []

    def document(self) -> dict[str, Value]:
        mapping = self._block_value(parent=-1)
        if not isinstance(mapping, dict) or self._next_column() >= 0:
            raise self._error("this is not a key and its value. Write `key: value`, and check the indent.")
        return mapping

    def _block_value(self, parent: int) -> Value:
        """Reads the value that follows a key in column `parent`."""
        self._count_value()
        if self._take(_LINE_END):
            column = self._next_column()
            if column >= parent and _LIST_ITEM.match(self.text, self.at):
                return self._block_list(column)
            if column <= parent:
                return None
            if _KEY.match(self.text, self.at):
                return self._block_mapping(column)
        self._take(_BLANKS)
        if header := self._take(_BLOCK_HEADER):
            return block_text(self._indented_lines(parent), style=header[1])
        if not self.text.startswith(("{", "[", '"', "'"), self.at):
            return self._plain_text(parent)
        value = self._flow_value()
        if not self._take(_LINE_END):
            raise self._error("text follows a closing quote or bracket. Put the whole value in quotes.")
        return value

    def _block_mapping(self, column: int) -> dict[str, Value]:
        mapping: dict[str, Value] = {}
        while (found := self._next_column()) >= column:
            if found > column:
                raise self._error("this line is indented too far. Line it up with the key above it.")
            if not (key := self._take(_KEY)):
                raise self._error("this is not a key and its value. Write `key: value`, with the space.")
            name = self._new_key(unquoted(key[1].rstrip()), mapping)
            mapping[name] = self._block_value(column)
        return mapping

    def _block_list(self, column: int) -> list[Value]:
        while self._next_column() == column and self._take(_LIST_ITEM):
            self._count_value()
            self._indented_lines(column)
        return []

    def _plain_text(self, parent: int) -> str:
        start = end = self.at
        while line := self._take(_PLAIN_TEXT):
            self._note_any_cut(line[0])
            end, column = self.at, self._next_column()
            after_comment = "#" in self.text[end : self.at]
            if after_comment or column <= parent or _KEY.match(self.text, self.at):
                break
        return folded(self.text[start:end])

    def _flow_value(self) -> Value:
        self._count_value()
        if self._take_symbol("{"):
            return self._flow_mapping()
        if self._take_symbol("["):
            while not self._take_symbol("]"):
                self._flow_value()
                self._take_symbol(",")
            return []
        return self._flow_text()

    def _flow_mapping(self) -> dict[str, Value]:
        mapping: dict[str, Value] = {}
        while not self._take_symbol("}"):
            name = self._new_key(self._flow_text(), mapping)
            if not self._take_symbol(":"):
                raise self._error(f"{name[:40]!r} has no value. Inside {{ }}, quote any value with a comma.")
            mapping[name] = self._flow_value()
            self._take_symbol(",")
        return mapping

    def _flow_text(self) -> str:
        quoted = self.text.startswith(('"', "'"), self.at)
        if not (text := self._take(_QUOTED_TEXT if quoted else _FLOW_TEXT)):
            raise self._error("a quote or bracket is left open, or a value is missing. Complete it.")
        if not quoted:
            self._note_any_cut(text[0])
        return unquoted(text[0].strip())

    def _note_any_cut(self, value: str) -> None:
        if (rest := _LINE_END.match(self.text, self.at)) and is_cut_by_comment(value, rest[0]):
            self.cut_lines.append(self._line())

    def _new_key(self, name: str, mapping: dict[str, Value]) -> str:
        if name in mapping:
            raise self._error(f"the key {name[:40]!r} appears twice. Remove one of them.")
        return name

    def _indented_lines(self, parent: int) -> str:
        lines = self._take(re.compile(rf"(?:\n[ \t]{{{parent + 1}}}.*|\n[ \t]*+(?=\n))++"))
        return lines[0] if lines else ""

    def _next_column(self) -> int:
        """Skips blanks and comments, and returns the column reached, or -1 at the end."""
        self._take(_BLANKS)
        return self.at - self.text.rfind("\n", 0, self.at) - 1 if self.at < len(self.text) else -1

    def _take_symbol(self, symbol: str) -> bool:
        self._take(_BLANKS)
        found = self.text.startswith(symbol, self.at)
        self.at += found
        return found

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def _count_value(self) -> None:
        self.values += 1
        if self.values > _MAX_VALUES:
            raise self._error(f"the frontmatter passes the limit of {_MAX_VALUES} values. Remove the extras.")

    def _line(self) -> int:
        return self.first_line + self.text.count("\n", 0, self.at)

    def _error(self, cause_and_fix: str) -> Invalid:
        return Invalid(f"On line {self._line()}, {cause_and_fix}")
