"""Sets up Jinja with the formats that templates use, and renders them."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import datetime
from functools import cache, lru_cache, partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path, PurePath
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from fastapi import Query, Request
from fastapi.responses import HTMLResponse, Response
from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup
from sqlmodel import SQLModel

from app.assistant.proposals import Proposal
from app.automations import templates
from app.automations.forecast import trigger_in_words
from app.context import Context
from app.core.definition import SCRIPT_AGENT
from app.core.runs.statuses import found_passing
from app.core.text.formatting import counted, dollars, in_bytes, shorten, span
from app.store.tables.columns import MAX_ID
from app.system.bundled import STATIC, TEMPLATES
from app.system.clock import Clock
from app.web import markup
from app.web.markdown import markdown, without_markup

Cursor = Annotated[int | None, Query(ge=0, le=MAX_ID)]
Position = Annotated[int | None, Query(ge=0, le=2**53)]
NEAR_DAYS = {-1: "yesterday", 0: "today", 1: "tomorrow"}


def create_jinja_environment(ctx: Context) -> Environment:
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_CompiledTemplates(ctx.folder.cache),
    )
    jinja.globals.update(
        times=Times(ctx.clock),
        cached=_macro_cache(ctx.clock),
        trigger_words=partial(trigger_in_words, ctx),
        found_passing=found_passing,
        static=static_address(),
    )
    jinja.filters.update(
        counted=counted,
        shorten=shorten,
        span=span,
        in_bytes=in_bytes,
        markdown=markdown,
        gist=_gist,
        terminal=markup.terminal,
        with_code=markup.with_code,
        highlighted_diff=markup.highlighted_diff,
        folder_name=lambda path: PurePath(path).name or path,
        dollars=dollars,
        proposal=Proposal.model_validate_json,
    )
    return jinja


@cache
def static_address() -> str:
    """Returns where the scripts and styles are served. It changes with them, so a browser may keep them."""
    contents = (file.read_bytes() for file in sorted(STATIC.rglob("*.*")))
    return f"/static/{sha256(b''.join(contents)).hexdigest()[:12]}"


def _gist(prompt: str, agent: str | None = None) -> str:
    """Returns a card's line for a prompt: its template's description, or else its start as plain text."""
    as_text = shorten if agent == SCRIPT_AGENT else without_markup
    return templates.descriptions().get(prompt.strip()) or as_text(prompt, 120)


def _macro_cache(clock: Clock) -> Callable[..., Markup]:
    """Makes `cached(macro, …)`, which renders a card or a row again only if its arguments have changed.

    That halves a page's time. The macro must read nothing but its arguments and the clock.
    """
    entry_for: Callable[..., list[Markup]] = lru_cache(1024)(lambda *_: [])

    def cached(macro: Callable[..., Markup], *arguments: object) -> Markup:
        minute = clock.now().timestamp() // 60
        entry = entry_for(macro, clock.zone(), minute, *map(_contents, arguments))
        if not entry:
            entry.append(macro(*arguments))
        return entry[0]

    return cached


def _contents(value: object) -> Hashable:
    """Returns all that a value holds, in a form that can be a key."""
    if value is None or isinstance(value, (str, int, tuple, datetime)):
        return value
    if isinstance(value, list):
        return tuple(map(_contents, value))
    if isinstance(value, dict):
        return tuple(map(_contents, (*value, *value.values())))
    if is_dataclass(value) or isinstance(value, SQLModel):
        return tuple(_contents(each) for name, each in vars(value).items() if not name.startswith("_"))
    return value


def fragment(request: Request, template: str, /, **values: Any) -> Response:
    jinja: Environment = request.app.state.jinja
    html = jinja.get_template(template).render(request=request, **values)
    return HTMLResponse(html.encode(errors="replace"))


class _CompiledTemplates(FileSystemBytecodeCache):
    """Keeps compiled templates on disk, which takes a tenth off every start."""

    def __init__(self, folder: Path) -> None:
        # Jinja notices a changed template, but not a change in how it is compiled.
        super().__init__(str(folder), f"{version('dawnrun')}-{version('jinja2')}-%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        # A damaged copy is compiled again.
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        # Pages must load on a full disk too.
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)


class Times:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    @property
    def zone(self) -> ZoneInfo:
        return self._clock.zone()

    def clock(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%H:%M}"

    def day(self, moment: datetime) -> str:
        day, today = moment.astimezone(self.zone).date(), self._clock.now().astimezone(self.zone).date()
        year = "" if day.year == today.year else f" {day.year}"
        return NEAR_DAYS.get((day - today).days) or f"{day:%a} {day.day} {day:%b}{year}"

    def when(self, moment: datetime) -> str:
        return f"{self.day(moment)} {self.clock(moment)}"

    def until(self, moment: datetime) -> str:
        seconds = (moment - self._clock.now()).total_seconds()
        if seconds < 60:
            return "in under a minute" if seconds > 0 else "now"
        unit = 60 if seconds < 3600 else 3600 if seconds < 2 * 86_400 else 86_400
        return f"in {span(round(seconds / unit) * unit)}"

    def in_own_zone(self, moment: datetime) -> str:
        year = "" if moment.year == self._clock.now().year else f" {moment.year}"
        return f"{moment:%a} {moment.day} {moment:%b}{year} {moment:%H:%M}"
