"""Lays a diff's lines out in one column, or side by side."""

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from markupsafe import Markup

from app.core.diffs.lines import Line, LineKind, Side
from app.web.diffs.highlighting import Colourer, Colours, Span, as_html, changed_words

SHOWN_CHARACTERS = 5000


class Shown(NamedTuple):
    line: Line
    html: Markup
    # How many characters of a very long line are left off.
    cut: int


def shown_lines(path: str, lines: Sequence[Line]) -> list[Shown]:
    # A carriage return matters only where some lines lack it.
    is_crlf = all(line.text.endswith("\r") or line.lacks_line_end for line in lines if line.old or line.new)
    texts = [line.text.removesuffix("\r") if is_crlf else line.text for line in lines]
    clipped = [text[:SHOWN_CHARACTERS] for text in texts]
    colours, marks = _colours(path, lines, clipped), dict[int, list[Span]]()
    for old, new in _pairs(lines):
        if old is not None and new is not None and old != new:
            marks[old], marks[new] = changed_words(clipped[old], clipped[new])
    return [
        Shown(
            line,
            as_html(clipped[at], colours.get(at, []), marks.get(at, [])),
            len(texts[at]) - len(clipped[at]),
        )
        for at, line in enumerate(lines)
    ]


def side_by_side(shown: Sequence[Shown]) -> list[tuple[Shown | None, Shown | None]]:
    return [
        (None if old is None else shown[old], None if new is None else shown[new])
        for old, new in _pairs([each.line for each in shown])
    ]


def _pairs(lines: Sequence[Line]) -> Iterator[tuple[int | None, int | None]]:
    """Pairs each line's place with that of the line that replaces it. An unchanged line is its own pair."""
    for is_changed, group in groupby(range(len(lines)), lambda at: lines[at].is_changed):
        places = list(group)
        if is_changed:
            yield from zip_longest(*([at for at in places if lines[at].number(side)] for side in Side))
        else:
            yield from zip(places, places, strict=True)


def _colours(path: str, lines: Sequence[Line], texts: Sequence[str]) -> dict[int, Colours]:
    """Colours the lines, reading each side of each hunk on its own."""
    colourer, found = Colourer(path), dict[int, Colours]()
    for _, group in groupby(range(len(lines)), lambda at: lines[at].kind is LineKind.HUNK):
        hunk = list(group)
        for side in Side:
            places = [at for at in hunk if lines[at].number(side)]
            found.update(zip(places, colourer.colours([texts[at] for at in places]), strict=True))
    return found
