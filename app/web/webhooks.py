"""The address to which other programs post, to start an automation. It asks for no token but its own."""

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from app.api.parameters import Ctx
from app.automations.triggers import webhook
from app.core.problems import Problem, TooManyRequests

router = APIRouter()


@router.post(webhook.ADDRESS + "/{automation_id:int}")
async def receive(request: Request, ctx: Ctx, automation_id: int) -> Response:
    delivery = webhook.Delivery(await request.body(), dict(request.headers))
    try:
        queued = await to_thread.run_sync(webhook.receive, ctx, automation_id, delivery)
    except Problem as problem:
        wait = {"Retry-After": "60"} if isinstance(problem, TooManyRequests) else None
        return JSONResponse({"message": str(problem)}, problem.http_status, wait)
    return JSONResponse({"queued": queued}, 202 if queued else 200)
