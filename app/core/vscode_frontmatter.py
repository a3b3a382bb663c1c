"""Reads frontmatter in VS Code's dialect, by rewriting as standard YAML what differs from it.

There, a tab indents, an unquoted value may start with `*` or hold `: `, and an unknown escape is text.
Every line keeps its number, so that a mistake is placed where the file has it.
"""

import json
import re
from functools import partial
from typing import Any, NamedTuple

from app.core.frontmatter import Frontmatter, Unreadable, decoded, is_cut_by_comment, split
from app.core.problems import Invalid

_MOST_LINES = 1000
_KEY = r"""(?:"[^"\n]*+"|'[^'\n]*+'|(?!["'{\[#]|-\s)(?>(?:[^\s:]++|:(?!\s)|[ \t]++(?![#]))+))[ ]*+:(?!\S)"""
_ENTRY = re.compile(
    rf"""^(?P<head>(?P<indent>\ *+) (
        -(?!\S)                                                # a list's item,
        | {_KEY} [ \t]++ (?=[^\s\#])                           # a key with its value beside it,
        | {_KEY} [ \t]*+ \n++ (?P=indent) \ ++ (?!\s|\#|-\s|{_KEY})  # or below it,
    )) (?P<value>.* (?>(\n++ (?P=indent) \ .*)*))              # with the deeper lines that follow
    """,
    re.MULTILINE | re.VERBOSE,
)
_BLOCK_HEADER = re.compile(r"[|>][-+1-9]{0,2}(?!\S)")
_COMMENT = re.compile(r"[ \t]#.*")
_STAR_IN_BRACKETS = re.compile(r"""("[^"]*+"|'[^']*+')|(?:(?<=[\[,])|(?<=[:,] ))\*[^\n,\]}]*+""")
_ESCAPE_OR_UNPRINTABLE = re.compile(
    r"(?i:\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2})|\\.|[\x7f-\x9f\u2028\u2029\ufffe\uffff]"
)


class Written(NamedTuple):
    keys: dict[str, Any]
    body: str
    # The lines on which a comment seems to cut a value short.
    cut_lines: list[int]


def read_frontmatter(data: bytes) -> Written:
    if "\0" in (text := decoded(data)):
        raise Invalid("The file holds a NUL character, as UTF-16 does. Save it as UTF-8, without any.")
    (frontmatter, body), cut_lines = split(text), list[int]()
    if frontmatter.count("\n") > _MOST_LINES:
        raise Invalid(f"The frontmatter is over the limit of {_MOST_LINES:,} lines. Remove the extras.")
    untabbed = re.sub(r"(?m)^[ \t]++", lambda indent: " " * len(indent[0]), frontmatter)
    try:
        keys = Frontmatter(_ENTRY.sub(partial(_as_yaml, cut_lines), untabbed)).values
    except Unreadable as mistake:
        where = f"On line {mistake.line}" + (f", in {mistake.field}" if mistake.field else "")
        raise Invalid(f"{where}: {mistake}") from None
    return Written(keys, body.strip(), cut_lines)


def _as_yaml(cut_lines: list[int], entry: re.Match[str]) -> str:
    head, value = entry["head"], entry["value"]
    if head.endswith("-"):
        # No key that Dawnrun reads is a list, so the items can go.
        return head + "\n" * value.count("\n")
    if value.startswith('"'):
        return head + _ESCAPE_OR_UNPRINTABLE.sub(_escaped, value)
    if value.startswith(("{", "[")):
        return head + _STAR_IN_BRACKETS.sub(lambda found: found[1] or f"'{found[0]}'", value)
    if value.startswith("'") or _BLOCK_HEADER.match(value):
        return entry[0]
    return head + _quoted(value, 1 + entry.string.count("\n", 0, entry.start("value")), cut_lines)


def _quoted(value: str, first_line: int, cut_lines: list[int]) -> str:
    for number, line in enumerate(value.split("\n"), first_line):
        if number > first_line and re.match(_KEY, line.lstrip()):
            raise Unreadable("This is indented too far. Line it up with the key above it.", number)
        if (kept := _COMMENT.sub("", line)).strip() and is_cut_by_comment(kept, line[len(kept) :]):
            cut_lines.append(number)
    return "'{}'".format(_COMMENT.sub("", value).replace("'", "''"))


def _escaped(found: re.Match[str]) -> str:
    text = found[0]
    if len(text) == 1:
        return f"\\u{ord(text):04x}"
    if len(text) > 2:
        # JSON writes an emoji as two escapes, which only make a character together.
        return str(json.loads(f'"{text}"'))
    return text if text[1] in 'ntr0abevf _"/\\xuU' else f"\\{text}"
