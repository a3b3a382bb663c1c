"""Splits a file into its YAML frontmatter and its body, and remembers the line of each value.

Every value but null is read as text, which the field's own type then converts. YAML's guesses would
turn the time 18:30 into 1110, the branch 1.10 into 1.1 and the name "no" into false.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from app.core.limits import BODY_BYTES, MIB
from app.core.problems import Invalid

# The keys and list positions that lead to a value.
Place = tuple[str | int, ...]

CUT_BY_COMMENT = "a # cuts the value short. Put the value in quotes or, for a comment, a space after the #."

_DEEPEST = 10
_NULLS = ("", "~", "null", "Null", "NULL")
_FENCED = re.compile(r"(\s*+)---[ \t]*+(\n.*?)^---[ \t]*+$(.*)", re.MULTILINE | re.DOTALL)
_BLANK_LINES = re.compile(r"(?>(?:[ \t]*\n)*)")
_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_QUOTE_IT = "Use no tab or no-break space, and put a value in quotes if it holds `: ` or starts with a sign."


class Unreadable(Invalid):
    def __init__(self, message: str, line: int = 1, field: str | None = None) -> None:
        super().__init__(message, field=field)
        self.line = line


def decoded(data: bytes) -> str:
    """Returns a file's text, with no byte order mark and with LF at the ends of its lines."""
    if len(data) > BODY_BYTES:
        raise Unreadable(f"The file is over the limit of {BODY_BYTES // MIB} MiB. Shorten it.")
    try:
        return re.sub("\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = 1 + data.count(b"\n", 0, error.start)
        raise Unreadable("This is not UTF-8 text. Save the file as UTF-8.", line) from None


def split(text: str) -> tuple[str, str]:
    """Returns the frontmatter, with each line at the number that it has in the file, and the body."""
    if not (parts := _FENCED.match(text)):
        fix = "Put the fields between two lines of ---, at the top, and the prompt below them."
        raise Unreadable(f"The frontmatter is missing or never closed. {fix}")
    return "\n" * parts[1].count("\n") + parts[2], as_body(parts[3])


def as_body(text: str) -> str:
    """Returns the prompt that this text gives as a file's body."""
    text = re.sub("\r\n?", "\n", text)
    return _BLANK_LINES.sub("", text, count=1).rstrip()


def is_cut_by_comment(value: str, rest_of_line: str) -> bool:
    """Tells whether the comment after an unquoted value looks like more of it, as in `Fixes #12`."""
    comment = rest_of_line.lstrip(" \t")
    closes_a_quote = any(value.count(quote) % 2 and quote in comment for quote in "\"'")
    return comment.startswith("#") and (closes_a_quote or bool(comment.lstrip("#")[:1].strip()))


class Frontmatter:
    """Builds values from YAML's events. The library's own builder drops lines, and hides repeated keys."""

    def __init__(self, text: str) -> None:
        self.lines: dict[Place, int] = {}
        self._text_lines = text.splitlines()
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._place: Place = ()
        try:
            self.values = self._document()
        except yaml.MarkedYAMLError as error:
            # An open quote or a missing colon is noticed only lines after it.
            is_unended = (error.context or "").startswith(("while scanning a", "while parsing a flow"))
            mark, cause = error.problem_mark, error.problem
            if is_unended and "plain" not in str(error.context):
                mark, cause = error.context_mark, "a quote or bracket is left open, or a colon is missing"
            raise self._refusal(mark, f"This is not valid YAML: {cause}. {_QUOTE_IT}") from None
        except yaml.YAMLError:
            raise Unreadable("The frontmatter holds a control character. Remove it.") from None

    def _document(self) -> dict[str, Any]:
        starts = (each for each in self._events if isinstance(each, yaml.NodeEvent))
        if (start := next(starts, None)) and not isinstance(start, yaml.MappingStartEvent):
            raise self._refusal(start.start_mark, "Write each field as `name: value`, with the space.")
        values = self._mapping(()) if start else {}
        if extra := next(starts, None):
            raise self._refusal(extra.start_mark, "A second YAML document starts here. Remove it.")
        return values

    def _value(self, event: yaml.Event, place: Place) -> Any:
        self._place, start = place, event.start_mark
        if getattr(event, "anchor", None) or getattr(event, "tag", None):
            raise self._refusal(start, "YAML gives a leading *, & or ! a meaning. Put the value in quotes.")
        if len(place) > _DEEPEST:
            raise self._refusal(start, "No field is nested this deep. Check the brackets and the indents.")
        if isinstance(event, yaml.ScalarEvent):
            if event.value == "~" and not event.style and place[-1:] == ("workspace",):
                raise self._refusal(start, "In YAML, ~ means no value. Write ~/ for your home folder.")
            if not event.style and is_cut_by_comment(event.value, self._after(event.end_mark)):
                raise self._refusal(event.end_mark, f"In YAML, {CUT_BY_COMMENT}")
            return None if event.value in _NULLS and not event.style else event.value
        if not isinstance(event, yaml.MappingStartEvent):
            return self._list(place)
        return self._mapping(place, is_in_braces=bool(event.flow_style))

    def _mapping(self, place: Place, *, is_in_braces: bool = False) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refusal(key.start_mark, f"A field's name is expected here. {_QUOTE_IT}")
            self._place = inner = (*place, key.value)
            earlier, self.lines[inner] = self.lines.get(inner), _line(key.start_mark)
            if earlier:
                raise self._refusal(key.start_mark, f"This is also on line {earlier}. Remove one.")
            if is_in_braces and not self._after(key.end_mark).lstrip().startswith(":"):
                raise self._refusal(
                    key.start_mark, "This has no value. Inside { }, quote any value with a comma."
                )
            mapping[key.value] = self._value(next(self._events), inner)
        return mapping

    def _list(self, place: Place) -> list[Any]:
        items: list[Any] = []
        while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
            self.lines[*place, len(items)] = _line(item.start_mark)
            items.append(self._value(item, (*place, len(items))))
        return items

    def _after(self, mark: Any) -> str:
        return "".join(self._text_lines[mark.line : mark.line + 1])[mark.column :]

    def _refusal(self, mark: Any, message: str) -> Unreadable:
        is_at_a_field = self.lines.get(self._place) == _line(mark)
        return Unreadable(message, _line(mark), name_of(self._place) if is_at_a_field else None)


def name_of(place: Sequence[str | int]) -> str | None:
    return ".".join(map(str, place))[:200] or None


def _line(mark: Any) -> int:
    return 1 + (int(mark.line) if mark else 0)
