"""Renders Dawnrun's own messages, code and programs' output as HTML. Any HTML in the input is escaped."""

import re
from functools import cache, lru_cache

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

from app.core.text.terminal import PLAIN, Style, styled


def with_code(message: str) -> Markup:
    """Escapes a message, and renders what it has in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(message))))


def highlighted_diff(text: str) -> Markup:
    return highlighted(text, "diff")


# A message is rendered again for each piece that streams in.
@lru_cache(32)
def highlighted(code: str, language: str) -> Markup:
    return Markup(highlight(code, get_lexer_by_name(language, stripnl=False), HtmlFormatter(nowrap=True)))


@cache
def languages() -> set[str]:
    """Returns the names that `highlighted` knows. For another, Pygments would search every package."""
    return {alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases}


def terminal(output: str) -> Markup:
    """Renders a program's output in the colours that it asked for."""
    return Markup(
        "".join(
            escape(text) if style == PLAIN else f'<span class="{_classes(style)}">{escape(text)}</span>'
            for text, style in styled(output)
        )
    )


@lru_cache
def _classes(style: Style) -> str:
    # Inverse text is shown on a tint of its colour, which stays readable in both themes.
    background = style.background or ("inverse" in style.effects and (style.colour or "white"))
    names = [style.colour, background and f"on-{background}", *sorted(style.effects - {"inverse"})]
    return " ".join(f"term-{name}" for name in names if name)
