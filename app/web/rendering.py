"""Sets up Jinja, and holds the parameter types that the dashboard's routes share."""

from functools import partial
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import Query, Request
from fastapi.responses import HTMLResponse, Response
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from app.assistant.proposals import Proposal
from app.automations.forecast import trigger_in_words
from app.context import Context
from app.core.text.formatting import counted, dollars, in_bytes, shorten, span
from app.store.tables.columns import MAX_ID
from app.system.bundled import TEMPLATES
from app.web import markup
from app.web.bytecode_cache import TemplateBytecodeCache
from app.web.fragment_cache import FragmentCache
from app.web.markdown import markdown
from app.web.terminal import terminal
from app.web.times import Times

Cursor = Annotated[int | None, Query(ge=0, le=MAX_ID)]
Position = Annotated[int | None, Query(ge=0, le=2**53)]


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
        proposal=Proposal.model_validate_json,
    )
    return jinja


def fragment(request: Request, template: str, /, **values: Any) -> Response:
    jinja: Environment = request.app.state.jinja
    html = jinja.get_template(template).render(request=request, **values)
    return HTMLResponse(html.encode(errors="replace"))
