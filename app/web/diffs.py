"""Renders a file's diff as the rows of a table, coloured by language and with the changed words marked."""

import re
import time
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import accumulate, groupby, pairwise, zip_longest
from typing import NamedTuple

from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename

from app.core.diffs.lines import Line, LineKind, Side

SHOWN_CHARACTERS = 5000
# Past these, lines are shown without colours or marks, since both can take very long on odd input.
COLOURING_SECONDS = 1.0
LONG_LINE = 500
SIMILAR_ENOUGH = 0.5
_WORD = re.compile(r"\w+|\s+|.")
# These show as nothing, or reorder the text around them, and so could hide code from a reader.
_UNSEEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff]")

# The style sheet's class for each family of Pygments' tokens.
CLASSES = {
    "k": ("Token.Keyword", "Token.Operator.Word", "Token.Name.Tag", "Token.Generic.Heading"),
    "s": ("Token.Literal.String",),
    "c": ("Token.Comment",),
    "mi": ("Token.Literal.Number",),
    "nf": ("Token.Name.Function", "Token.Name.Class", "Token.Name.Builtin", "Token.Name.Decorator"),
}

# A stretch of a line, by its ends.
Span = tuple[int, int]
# The class of each stretch of a line, by where it ends.
Colours = list[tuple[int, str]]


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
            marks[old], marks[new] = _changed_words(clipped[old], clipped[new])
    shown = []
    for at, line in enumerate(lines):
        html = Markup("".join(_pieces(clipped[at], colours.get(at, []), marks.get(at, []))))
        shown.append(Shown(line, html, len(texts[at]) - len(clipped[at])))
    return shown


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
    colourer, found = _Colourer(path), dict[int, Colours]()
    for _, group in groupby(range(len(lines)), lambda at: lines[at].kind is LineKind.HUNK):
        hunk = list(group)
        for side in Side:
            places = [at for at in hunk if lines[at].number(side)]
            found.update(zip(places, colourer.colours([texts[at] for at in places]), strict=True))
    return found


class _Colourer:
    def __init__(self, path: str) -> None:
        self._lexer = _lexer_for(path.rpartition("/")[2])
        self._deadline = time.monotonic() + COLOURING_SECONDS

    def colours(self, lines: Sequence[str]) -> list[Colours]:
        """Colours lines that follow one another in the file, so that a string or comment can span them."""
        found: list[Colours] = [[] for _ in lines]
        text = "".join(f"{line if len(line) <= LONG_LINE else ''}\n" for line in lines)
        row = column = 0
        for _, kind, value in self._lexer.get_tokens_unprocessed(text) if self._lexer else ():
            if time.monotonic() > self._deadline:
                break
            for number, piece in enumerate(value.split("\n")):
                if number:
                    row, column = row + 1, 0
                if piece and row < len(found):
                    found[row].append((column := column + len(piece), _class_of(str(kind))))
        return found


def _changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Returns where two versions of a line differ, or nothing if they have little in common."""
    if max(len(old), len(new)) > LONG_LINE:
        return [], []
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    old_at, new_at = ([0, *accumulate(map(len, words))] for words in (old_words, new_words))
    edits = [each for each in SequenceMatcher(None, old_words, new_words).get_opcodes() if each[0] != "equal"]
    removed = [(old_at[start], old_at[end]) for _, start, end, _, _ in edits]
    added = [(new_at[start], new_at[end]) for _, _, _, start, end in edits]
    differing = sum(end - start for start, end in (*removed, *added))
    is_similar = differing <= (1 - SIMILAR_ENOUGH) * (len(old.lstrip()) + len(new.lstrip()))
    return (removed, added) if is_similar else ([], [])


def _pieces(line: str, colours: Colours, marks: Sequence[Span]) -> Iterator[str]:
    cuts = {0, len(line), *(end for end, _ in colours), *(end for mark in marks for end in mark)}
    for start, end in pairwise(sorted(cuts)):
        html = _UNSEEN.sub(_named, str(escape(line[start:end])))
        if any(first <= start < last for first, last in marks):
            yield f"<mark>{html}</mark>"
        elif name := next((name for until, name in colours if until >= end), ""):
            yield f'<span class="{name}">{html}</span>'
        else:
            yield html


def _named(character: re.Match[str]) -> str:
    name = "CR" if character[0] == "\r" else f"U+{ord(character[0]):04X}"
    return f'<span class="invisible">{name}</span>'


@cache
def _class_of(token: str) -> str:
    return next((name for name, families in CLASSES.items() if token.startswith(families)), "")


@lru_cache(maxsize=256)
def _lexer_for(name: str) -> Lexer | None:
    lexer = find_lexer_class_for_filename(name)
    return lexer() if lexer else None
