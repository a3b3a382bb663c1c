"""Adds what the dashboard's first page needs: access control, static files, History and its live updates."""

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from app.context import Context
from app.system.bundled import STATIC
from app.web import layout, stream
from app.web.access import AccessMiddleware
from app.web.errors import add_error_handlers
from app.web.rendering import Ctx, create_jinja_environment
from app.web.views import history

router = APIRouter()


@router.get("/healthz")
async def health(ctx: Ctx) -> Response:
    """Reports whether the scheduler works. It needs no token, so it says nothing more."""
    stalled = ctx.heartbeat.trouble(awake=ctx.clock.awake())
    return JSONResponse({"status": "stalled" if stalled else "ok"}, 503 if stalled else 200)


def add_dashboard(app: FastAPI, ctx: Context) -> None:
    app.state.jinja = create_jinja_environment(ctx)
    app.add_middleware(AccessMiddleware, ctx=ctx)
    add_error_handlers(app)
    app.mount("/static", StaticFiles(directory=STATIC))
    for routes in (router, history.router, layout.router, stream.router):
        app.include_router(routes, include_in_schema=False)


def is_for_first_page(path: str) -> bool:
    return path in ("/", "/healthz", "/chrome", "/stream") or path.startswith("/static/")
