"""Lets the server answer its first page before it has loaded the other routes, which is slow."""

import asyncio
from collections.abc import Callable
from functools import cached_property

from starlette.types import ASGIApp, Receive, Scope, Send

from app.web.dashboard import is_for_first_page

UNASKED_SECONDS = 1.0


class LateRoutes:
    """Calls `add_routes` on a thread: soon after the start, or sooner for a request, which waits for it."""

    def __init__(self, app: ASGIApp, add_routes: Callable[[], None]) -> None:
        self._app = app
        self._add_routes = add_routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            asyncio.get_running_loop().call_later(UNASKED_SECONDS, lambda: self._added)
        elif not is_for_first_page(scope["path"]):
            await asyncio.shield(self._added)
        await self._app(scope, receive, send)

    @cached_property
    def _added(self) -> asyncio.Task[None]:
        return asyncio.create_task(asyncio.to_thread(self._add_routes))
