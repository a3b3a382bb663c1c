"""Renders Markdown and diffs as HTML. Any HTML in the input is escaped."""

import re
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from app.core.limits import KIB

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

HIGHLIGHTED_CHARACTERS = 8 * KIB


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


def highlighted_diff(text: str) -> Markup:
    return Markup(_highlight(text, "diff"))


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
