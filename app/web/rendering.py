"""Sets up Jinja, and holds the parameter types and responses that the dashboard's routes share."""

from functools import partial
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import Depends, Form, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import BeforeValidator

from app.automations.forecast import trigger_in_words
from app.context import Context
from app.core.fields import StorableText
from app.core.text.formatting import counted, dollars, in_bytes, shorten, span
from app.store.tables.columns import MAX_ID
from app.system.bundled import TEMPLATES
from app.web import markup
from app.web.bytecode_cache import TemplateBytecodeCache
from app.web.fragment_cache import FragmentCache
from app.web.markdown import markdown
from app.web.terminal import terminal
from app.web.times import Times


async def context_of(request: Request) -> Context:
    ctx: Context = request.app.state.ctx
    return ctx


Ctx = Annotated[Context, Depends(context_of)]
Cursor = Annotated[int | None, Query(ge=0, le=MAX_ID)]
Position = Annotated[int | None, Query(ge=0, le=2**53)]
Search = Annotated[StorableText, Query(max_length=500)]
FormText = Annotated[StorableText, Form(max_length=4096)]
# A form sends an untouched field as empty text.
BlankIsNone = BeforeValidator(lambda value: value or None)


def create_jinja_environment(ctx: Context) -> Environment:
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=TemplateBytecodeCache(ctx.folder.cache),
    )
    jinja.globals.update(
        times=Times(ctx.clock), cached=FragmentCache(ctx.clock), trigger_words=partial(trigger_in_words, ctx)
    )
    jinja.filters.update(
        counted=counted,
        shorten=shorten,
        span=span,
        in_bytes=in_bytes,
        markdown=markdown,
        terminal=terminal,
        with_code=markup.with_code,
        highlighted_diff=markup.highlighted_diff,
        folder_name=lambda path: PurePath(path).name or path,
        dollars=dollars,
    )
    return jinja


def fragment(request: Request, template: str, /, **values: Any) -> Response:
    jinja: Environment = request.app.state.jinja
    html = jinja.get_template(template).render(request=request, **values)
    return HTMLResponse(html.encode(errors="replace"))


def action_result(*, go: str | None = None, say: str | None = None) -> Response:
    """Tells the page's script to open the address `go`, show the message `say`, or just refresh."""
    return JSONResponse({"go": go, "say": say})
