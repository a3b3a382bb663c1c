"""Renders an agent's Markdown as HTML, at a cost that its length bounds.

pulldown-cmark parses it. The HTML is written here, so that it holds only the elements below: HTML in
the input stays text, and an image becomes a link, since it would make the browser call any address.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import cycle, takewhile
from typing import Any

import pyromark
from markupsafe import Markup, escape

from app.core.limits import KIB
from app.core.text.formatting import shorten
from app.core.text.terminal import plain
from app.web.markup import highlighted, languages

# Text that passes these is shown as it was typed.
MOST_EVENTS = 30_000
DEEPEST = 50
# Highlighting is the slow part, so only the first code in a text gets it.
HIGHLIGHTED_CHARACTERS = 16 * KIB
HIGHLIGHTED_BLOCKS = 20

OPTIONS = (
    pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH | pyromark.Options.ENABLE_TASKLISTS
)
ELEMENTS = {
    "Paragraph": "p",
    "HtmlBlock": "p",
    "BlockQuote": "blockquote",
    "Item": "li",
    "Emphasis": "em",
    "Strong": "strong",
    "Strikethrough": "s",
    "TableHead": "tr",
    "TableRow": "tr",
}
INLINE = ("Emphasis", "Strong", "Strikethrough", "Link", "Image")
BREAKS = {"SoftBreak": "<br>\n", "HardBreak": "<br>\n", "Rule": "<hr>"}
SAFE_ADDRESS = re.compile(r"https?://|mailto:|[\w./#?%=&~+-]*$", re.IGNORECASE)

Event = tuple[str, Any]


class _TooIntricate(Exception):
    pass


def markdown(text: str) -> Markup:
    text = plain(text)
    try:
        return Markup("".join(_Writer(pyromark.events(text, options=OPTIONS)).html()))
    except _TooIntricate:
        return Markup('<p class="as-typed">{}</p>').format(text)


def without_markup(text: str, width: int) -> str:
    """Returns the start of the text as one plain line."""
    line = ""
    for name, detail in map(_named, pyromark.events(text[: 8 * width], options=OPTIONS)):
        if name in ("Text", "Code", "Html", "InlineHtml"):
            line += detail
        elif name in BREAKS or (name == "End" and _named(detail)[0] not in INLINE):
            line += " "
    return shorten(line, width)


class _Writer:
    def __init__(self, events: Iterable[Any]) -> None:
        self._events = _limited(events)
        self._closings: list[str] = []
        self._alignments: Iterator[str] = iter(())
        self._cell = "th"
        self._characters_left, self._blocks_left = HIGHLIGHTED_CHARACTERS, HIGHLIGHTED_BLOCKS

    def html(self) -> Iterator[str]:
        for event in self._events:
            match event:
                case "Start", {"CodeBlock": kind}:
                    yield self._code_block(_named(kind)[1] or "")
                case "Start", tag:
                    opening, closing = self._element(*_named(tag))
                    self._closings.append(closing)
                    if len(self._closings) > DEEPEST:
                        raise _TooIntricate
                    yield opening
                case "End", _:
                    yield self._closings.pop()
                case "Code", code:
                    yield f"<code>{escape(code)}</code>"
                case "Html", line:
                    yield f"{escape(line)}<br>"
                case "TaskListMarker", is_done:
                    yield "☑ " if is_done else "☐ "
                case name, text:
                    yield BREAKS.get(name) or escape(text)

    def _element(self, name: str, detail: Any) -> tuple[str, str]:
        match name:
            case "Heading":
                return _tags(detail["level"].lower())
            case "List":
                return _tags("ul") if detail is None else _tags("ol", f' start="{detail}"')
            case "Link" | "Image":
                return _link(detail, "Image: " if name == "Image" else "")
            case "Table":
                # Every row has a cell for each column.
                self._alignments = cycle(detail)
                return _tags("table")
            case "TableCell":
                return _tags(self._cell, f' class="align-{next(self._alignments).lower()}"')
            case "TableHead" | "TableRow":
                self._cell = "th" if name == "TableHead" else "td"
        return _tags(ELEMENTS.get(name, "span"))

    def _code_block(self, info: str) -> str:
        code = "".join(text for _, text in takewhile(lambda event: event[0] != "End", self._events))
        language = info.strip().partition(" ")[0].lower()
        html = escape(code)
        if language and self._blocks_left and len(code) <= self._characters_left and language in languages():
            self._blocks_left -= 1
            self._characters_left -= len(code)
            html = highlighted(code, language)
        return f"<pre><code>{html}</code></pre>"


def _limited(events: Iterable[Any]) -> Iterator[Event]:
    for count, event in enumerate(events):
        if count > MOST_EVENTS:
            raise _TooIntricate
        yield _named(event)


def _named(value: Any) -> Event:
    """Splits a parser's event or tag into its name and its details, if it has any."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def _tags(element: str, attributes: str = "") -> tuple[str, str]:
    return f"<{element}{attributes}>", f"</{element}>"


def _link(link: dict[str, Any], label: str) -> tuple[str, str]:
    address = ("mailto:" if link["link_type"] == "Email" else "") + link["dest_url"]
    if not SAFE_ADDRESS.match(address):
        return label, ""
    return f'<a href="{escape(address)}" target="_blank" rel="noopener noreferrer">{label}', "</a>"
