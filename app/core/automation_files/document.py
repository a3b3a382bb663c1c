"""Splits a file into its YAML frontmatter and its body, and remembers the line of each value.

Every value but null is read as text, which the field's own type then converts. YAML's guesses would
turn the time 18:30 into 1110, the branch 1.10 into 1.1 and the name "no" into false.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from app.core.automation_files.mistakes import FilesRefused, Mistake
from app.core.blueprints.scalars import CUT_BY_COMMENT, is_cut_by_comment
from app.core.limits import BODY_BYTES, MIB

# The keys and list positions that lead to a value.
Place = tuple[str | int, ...]

_DEEPEST = 10
_NULLS = ("", "~", "null", "Null", "NULL")
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_BLANK_LINES = re.compile(r"(?:[ \t]*\n)*+")
_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_QUOTE_IT = "Use no tab or no-break space, and put a value in quotes if it holds `: ` or starts with a sign."


def as_body(text: str) -> str:
    """Returns the prompt that this text gives as a file's body."""
    text = re.sub("\r\n?", "\n", text)
    return _BLANK_LINES.sub("", text, count=1).rstrip()


@dataclass
class Document:
    file: str
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[Place, int] = field(default_factory=dict)

    def mistake(self, message: str, path: Sequence[str | int] = (), *, within: Place = ()) -> Mistake:
        """Places a mistake at the line of a field, or of the nearest thing around it that the file has."""
        found = place = within if path and (*within, path[0]) in self.lines else ()
        for part in path:
            # Validation's paths have parts that are not in the file, such as a trigger's kind.
            found = (*found, part) if (*found, part) in self.lines else found
        names = found[len(place) :] or path[:1]
        return Mistake(self.file, self.lines.get(found, 1), ".".join(map(str, names))[:200] or None, message)


def read_document(data: bytes, *, file: str) -> Document:
    """Returns the frontmatter's values, with the body as `prompt`."""
    parts = _FENCE.split(text := _decoded(data, file), maxsplit=2)
    if parts[0].strip() or len(parts) < 3:
        fix = "Put the fields between two lines of ---, at the top, and the prompt below them."
        raise FilesRefused(Mistake(file, 1, None, f"The frontmatter is missing or never closed. {fix}"))
    above, frontmatter, below = parts
    document = Document(file)
    _Parser(document, frontmatter, first_line=1 + above.count("\n")).parse()
    if (body := as_body(below)) and "prompt" in document.values:
        raise FilesRefused(document.mistake("The file's body is a prompt too. Remove one.", ["prompt"]))
    if body:
        document.values["prompt"] = body
    document.lines.setdefault(("prompt",), 1 + text.rstrip().count("\n") - body.count("\n"))
    return document


def _decoded(data: bytes, file: str) -> str:
    if len(data) > BODY_BYTES:
        words = f"The file is over the limit of {BODY_BYTES // MIB} MiB. Shorten it."
        raise FilesRefused(Mistake(file, 1, None, words))
    try:
        return re.sub("\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = 1 + data.count(b"\n", 0, error.start)
        raise FilesRefused(
            Mistake(file, line, None, "This is not UTF-8 text. Save the file as UTF-8.")
        ) from None


class _Parser:
    """Builds values from YAML's events. The library's own builder drops lines, and hides repeated keys."""

    def __init__(self, document: Document, text: str, *, first_line: int) -> None:
        self._document, self._first_line, self._text_lines = document, first_line, text.splitlines()
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._place: Place = ()

    def parse(self) -> None:
        try:
            start = next((each for each in self._events if isinstance(each, yaml.NodeEvent)), None)
            if start and not isinstance(start, yaml.MappingStartEvent):
                raise self._refusal(start, "Write each field as `name: value`, with the space.")
            self._document.values = self._mapping(()) if start else {}
            if extra := next((each for each in self._events if isinstance(each, yaml.NodeEvent)), None):
                raise self._refusal(extra, "A second YAML document starts here. Remove it.")
        except yaml.MarkedYAMLError as error:
            # An open quote or a missing colon is noticed only lines after it.
            is_unended = (error.context or "").startswith(("while scanning a", "while parsing a flow"))
            mark = (
                error.context_mark if is_unended and "plain" not in str(error.context) else error.problem_mark
            )
            raise self._refusal_at(mark, f"This is not valid YAML: {error.problem}. {_QUOTE_IT}") from None
        except yaml.YAMLError:
            raise self._refusal_at(None, "The frontmatter holds a control character. Remove it.") from None

    def _value(self, event: yaml.Event, place: Place) -> Any:
        self._place = place
        if getattr(event, "anchor", None) or getattr(event, "tag", None):
            raise self._refusal(event, "YAML gives a leading *, & or ! a meaning. Put the value in quotes.")
        if len(place) > _DEEPEST:
            raise self._refusal(event, "No field is nested this deep. Check the brackets and the indents.")
        if isinstance(event, yaml.ScalarEvent):
            if event.value == "~" and not event.style and place[-1:] == ("workspace",):
                raise self._refusal(event, "In YAML, ~ means no value. Write ~/ for your home folder.")
            if not event.style and is_cut_by_comment(event.value, self._after(event.end_mark)):
                raise self._refusal_at(event.end_mark, f"In YAML, {CUT_BY_COMMENT}")
            return None if event.value in _NULLS and not event.style else event.value
        return self._mapping(place) if isinstance(event, yaml.MappingStartEvent) else self._list(place)

    def _mapping(self, place: Place) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refusal(key, f"A field's name is expected here. {_QUOTE_IT}")
            self._place = inner = (*place, key.value)
            earlier, self._document.lines[inner] = self._document.lines.get(inner), self._line(key.start_mark)
            if earlier:
                raise self._refusal(key, f"This is also on line {earlier}. Remove one.")
            mapping[key.value] = self._value(next(self._events), inner)
        return mapping

    def _list(self, place: Place) -> list[Any]:
        items: list[Any] = []
        while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
            self._document.lines[*place, len(items)] = self._line(item.start_mark)
            items.append(self._value(item, (*place, len(items))))
        return items

    def _after(self, mark: Any) -> str:
        return "".join(self._text_lines[mark.line : mark.line + 1])[mark.column :]

    def _line(self, mark: Any) -> int:
        return self._first_line + (int(mark.line) if mark else 0)

    def _refusal(self, event: yaml.Event, message: str) -> FilesRefused:
        return self._refusal_at(event.start_mark, message)

    def _refusal_at(self, mark: Any, message: str) -> FilesRefused:
        line = self._line(mark)
        name = (
            ".".join(map(str, self._place))[:200] if self._document.lines.get(self._place) == line else None
        )
        return FilesRefused(Mistake(self._document.file, line, name, message))
