"""Renders Dawnrun's own messages, and code, as HTML. Any HTML in the input is escaped."""

import re
from functools import cache, lru_cache

from markupsafe import Markup, escape


def with_code(message: str) -> Markup:
    """Escapes a message, and renders what it has in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(message))))


def highlighted_diff(text: str) -> Markup:
    return highlighted(text, "diff")


# A message is rendered again for each piece that streams in.
@lru_cache(32)
def highlighted(code: str, language: str) -> Markup:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    return Markup(highlight(code, get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True)))


@cache
def languages() -> set[str]:
    """The names that `highlighted` knows. For any other, Pygments would search every installed package."""
    from pygments.lexers import get_all_lexers

    return {alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases}
