"""The Hosts view, and the dialog's list of hosts."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from app.core.definition import LOCAL_HOST
from app.core.fields import StorableText
from app.hosts import overview
from app.maintenance import workers
from app.web.layout import page
from app.web.rendering import Ctx, Search, action_result, fragment

router = APIRouter(prefix="/hosts")


@router.get("")
def show_hosts(request: Request, ctx: Ctx) -> Response:
    shared = ctx.settings.database_url is not None
    return page(request, "hosts/hosts.html", hosts=overview.list_hosts(ctx), shared=shared)


@router.get("/choice")
def offer_hosts(request: Request, ctx: Ctx, chosen: Search = LOCAL_HOST, host: Search = "") -> Response:
    chosen = host or chosen
    online = {chosen: False} | {each.name: each.online for each in overview.list_hosts(ctx)}
    if len(online) == 1:
        return Response(status_code=204)
    return fragment(request, "hosts/_choice.html", online=online, chosen=chosen)


@router.post("/remove")
def remove_worker(ctx: Ctx, worker: Annotated[StorableText, Form()]) -> Response:
    workers.remove_worker(ctx, worker)
    return action_result(say="The worker was removed.")
