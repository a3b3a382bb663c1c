"""Renders a program's output as HTML, in the colours that it asked for."""

from functools import lru_cache

from markupsafe import Markup, escape

from app.core.text.terminal import PLAIN, Style, styled


def terminal(output: str) -> Markup:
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
