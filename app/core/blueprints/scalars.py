"""Decodes the quotes, escapes and line breaks in a frontmatter value."""

import re
from textwrap import dedent

CUT_BY_COMMENT = "a # cuts the value short. Put the value in quotes or, for a comment, a space after the #."

_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|\n[ \t]*|.)")
_ESCAPES = dict(zip('ntr0abevf _"/\\', '\n\t\r\0\a\b\x1b\v\f \xa0"/\\', strict=True))


def unquoted(text: str) -> str:
    if text.startswith("'"):
        return folded(text[1:-1]).replace("''", "'")
    if not text.startswith('"'):
        return folded(text)
    # An escaped line break joins its lines, so it must go before the others are folded.
    joined = _ESCAPE.sub(lambda escape: "" if escape[1][0] == "\n" else escape[0], text[1:-1])
    unescaped = _ESCAPE.sub(_unescaped, folded(joined))
    # JSON writes an emoji as two escapes, which only make a character together.
    return unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPES.get(escape[1], escape[0])


def folded(text: str) -> str:
    """Turns each line break into a space, and each empty line into a line break."""
    trimmed = "\n".join(line.strip(" \t") for line in text.split("\n"))
    return re.sub(r"\n(\n*)", lambda breaks: breaks[1] or " ", trimmed)


def block_text(lines: str, *, style: str) -> str:
    """Decodes a block value: `|` keeps its line breaks, and `>` folds those between unindented lines."""
    if style == "|":
        return dedent(lines)
    return re.sub(r"(?m)^(\S.*+)\n(\n*+)(?=\S)", lambda line: line[1] + (line[2] or " "), dedent(lines))


def is_cut_by_comment(value: str, rest_of_line: str) -> bool:
    """Tells whether the comment after an unquoted value looks like more of it, as in `Fixes #12`."""
    comment = rest_of_line.lstrip(" \t")
    closes_a_quote = any(value.count(quote) % 2 and quote in comment for quote in "\"'")
    return comment.startswith("#") and (closes_a_quote or bool(comment.lstrip("#")[:1].strip()))
