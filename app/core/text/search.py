"""Splits a search into words, and finds the passage of a text that has them."""

import re
from itertools import islice

# What stands between words, in a form that Python and PostgreSQL both read. The index has a copy.
SEPARATORS = r"[\x01-\x2f\x3a-\x40\x5b-\x60\x7b-\xa9\u2000-\u2bff]+"
MOST_TERMS = 12
BEFORE, LENGTH = 24, 200

# Stretches of a text, each with whether it is a word that was searched for.
Passage = tuple[tuple[str, bool], ...]


def terms_in(typed: str) -> list[list[str]]:
    """Returns the words of each term. `fix src/app.py` has two terms, and the second has three words."""
    terms = ([*filter(_is_word, re.split(SEPARATORS, term))] for term in typed.split())
    return list(islice(filter(None, terms), MOST_TERMS))


def passage(text: str, typed: str) -> Passage:
    """Returns one line from around the first term that the text has, or nothing if it has none."""
    if not (terms := terms_in(typed)):
        return ()
    wanted = "|".join(r"[\W_]+".join(map(re.escape, words)) for words in terms)
    pattern = re.compile(rf"(?<![^\W_])((?:{wanted})[^\W_]*)", re.IGNORECASE)
    if not (first := pattern.search(text)):
        return ()
    start = max(first.start() - BEFORE, 0)
    if start:
        start = text.find(" ", start, first.start()) + 1 or first.start()
    line = " ".join(re.sub(r"(?m)^#+ |\*\*|`", "", text[start : start + LENGTH]).split())
    line = ("…" if start else "") + line + ("…" if len(text) > start + LENGTH else "")
    return tuple((part, index % 2 == 1) for index, part in enumerate(pattern.split(line)) if part)


def _is_word(text: str) -> bool:
    return any(map(str.isalnum, text))
