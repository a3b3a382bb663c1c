"""Adds the dashboard to the application: access control, pages and static files."""

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from app.assistant.proposals import Proposal
from app.context import Context
from app.system.bundled import STATIC
from app.web import layout, stream, webhooks
from app.web.access import AccessMiddleware
from app.web.dialog import commands, hints
from app.web.dialog import routes as dialog
from app.web.errors import add_error_handlers
from app.web.rendering import Ctx, create_jinja_environment
from app.web.views import (
    activity,
    assistant,
    automations,
    brief,
    changes,
    findings,
    groups,
    history,
    hosts,
    inbox,
    inputs,
    outbox,
    palette,
    plugins,
    runs,
    settings,
    timeline,
)

ROUTE_MODULES = (
    history,
    runs,
    changes,
    layout,
    stream,
    webhooks,
    inputs,
    automations,
    groups,
    assistant,
    dialog,
    hints,
    commands,
    inbox,
    findings,
    brief,
    outbox,
    timeline,
    activity,
    plugins,
    hosts,
    settings,
    palette,
)

router = APIRouter()


@router.get("/healthz")
async def health(ctx: Ctx) -> Response:
    """Reports whether the scheduler works. It needs no token, so it says nothing more."""
    stalled = ctx.heartbeat.trouble(awake=ctx.clock.awake())
    return JSONResponse({"status": "stalled" if stalled else "ok"}, 503 if stalled else 200)


def add_dashboard(app: FastAPI, ctx: Context) -> None:
    app.state.jinja = create_jinja_environment(ctx)
    app.state.jinja.filters["proposal"] = Proposal.model_validate_json
    app.add_middleware(AccessMiddleware, ctx=ctx)
    add_error_handlers(app)
    app.mount("/static", StaticFiles(directory=STATIC))
    for routes in (router, *(part.router for part in ROUTE_MODULES)):
        app.include_router(routes, include_in_schema=False)
