"""Colours the lines of a diff by their language, and marks the words that changed."""

import re
import time
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import accumulate, pairwise

from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename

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


class Colourer:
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


def changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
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


def as_html(line: str, colours: Colours, marks: Sequence[Span]) -> Markup:
    return Markup("".join(_pieces(line, colours, marks)))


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
