"""Adds the dashboard to the application, with access control and the two routes that need no token."""

from anyio import to_thread
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from app.api.parameters import Ctx
from app.automations.triggers import webhook
from app.context import Context
from app.core.problems import Problem, TooManyRequests
from app.system.bundled import STATIC
from app.web import layout, stream
from app.web.access import AccessMiddleware
from app.web.dialog import hints
from app.web.dialog import routes as dialog
from app.web.errors import add_error_handlers
from app.web.rendering import create_jinja_environment, static_address
from app.web.views import (
    activity,
    assistant,
    changes,
    findings,
    history,
    inbox,
    repositories,
    runs,
    settings,
    timeline,
)

VIEWS = (
    *(history, repositories, runs, changes, inbox, findings),
    *(timeline, activity, settings, assistant),
)

router = APIRouter()


@router.get("/healthz")
async def health(ctx: Ctx) -> Response:
    """Reports whether the scheduler works. It needs no token, so it says nothing more."""
    stalled = ctx.heartbeat.trouble(awake=ctx.clock.awake())
    return JSONResponse({"status": "stalled" if stalled else "ok"}, 503 if stalled else 200)


@router.post(webhook.ADDRESS + "/{automation_id:int}")
async def receive_webhook(request: Request, ctx: Ctx, automation_id: int) -> Response:
    """Takes a webhook's delivery, which needs its automation's secret in place of the token."""
    delivery = webhook.Delivery(await request.body(), dict(request.headers))
    try:
        queued = await to_thread.run_sync(webhook.receive, ctx, automation_id, delivery)
    except Problem as problem:
        wait = {"Retry-After": "60"} if isinstance(problem, TooManyRequests) else None
        return JSONResponse({"message": str(problem)}, problem.http_status, wait)
    return JSONResponse({"queued": queued}, 202 if queued else 200)


def add_dashboard(app: FastAPI, ctx: Context) -> None:
    app.state.jinja = create_jinja_environment(ctx)
    app.add_middleware(AccessMiddleware, ctx=ctx)
    add_error_handlers(app)
    app.mount(static_address(), StaticFiles(directory=STATIC))
    app.include_router(router, include_in_schema=False)
    for part in (layout, stream, *VIEWS, dialog, hints):
        app.include_router(part.router, include_in_schema=False)
