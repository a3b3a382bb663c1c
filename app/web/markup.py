"""Renders Markdown and diffs as HTML. Any HTML in the input is escaped."""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from app.core.limits import KIB

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

HIGHLIGHTED_CHARACTERS = 8 * KIB
DIFF_BYTES = 256 * KIB


@dataclass(frozen=True)
class DiffFile:
    name: str
    note: str
    html: Markup


def markdown(text: str) -> Markup:
    parser = _parser()
    tokens = parser.parse(text)
    for token in tokens:
        # Tables align their cells with inline styles, which the page's policy forbids.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        for link in (child for child in token.children or () if child.type == "link_open"):
            link.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def with_code(message: str) -> Markup:
    """Escapes a message, and renders what it has in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(message))))


def diff_files(patch: bytes) -> list[DiffFile]:
    sections = re.split(r"^(?=diff --git )", patch[:DIFF_BYTES].decode(errors="replace"), flags=re.MULTILINE)
    return [_diff_file(section) for section in sections if section]


def highlighted_diff(text: str) -> Markup:
    return Markup(_highlight(text, "diff"))


def _diff_file(section: str) -> DiffFile:
    header, *hunks = re.split(r"^(?=@@ )|^GIT binary patch\n(?s:.*)", section, maxsplit=1, flags=re.MULTILINE)
    name = re.split(r' "?b/', header.partition("\n")[0])[-1].removesuffix('"')
    notes = re.findall(r"^(new file|deleted file|rename from .*|new mode \d+)", header, flags=re.MULTILINE)
    if hunks == [""]:
        notes.append("binary")
    return DiffFile(name, ", ".join(notes), highlighted_diff("".join(hunks)) if any(hunks) else Markup())


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    def fenced(code: str, language: str, _attributes: str) -> str:
        return _highlight(code, language) if language and len(code) <= HIGHLIGHTED_CHARACTERS else ""

    # An image would let an agent make the browser call any address.
    return MarkdownIt("js-default", {"highlight": fenced, "breaks": True}).disable("image")


def _highlight(code: str, language: str) -> str:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return highlight(code, get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True))
    except ClassNotFound:
        return ""
