"""Server-sent events that tell a tab which topics changed, so that it can fetch the new content."""

import asyncio
from collections.abc import AsyncIterator, Set
from contextlib import suppress

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from app.context import Context
from app.store import signals
from app.web.rendering import Ctx, Cursor, Search

GATHER_SECONDS = 0.05
CLOSING_NOTICED_SECONDS = 1.0
FOR_EVERY_TAB = {signals.AUTOMATIONS, signals.RUNS, signals.PREFERENCES, signals.ALERTS}

router = APIRouter()


@router.get("/stream")
async def stream(ctx: Ctx, run: Cursor = None, topics: Search = "") -> StreamingResponse:
    """Streams the topics that every tab needs, the run's session, and the view's own `topics`."""
    wanted = FOR_EVERY_TAB | set(topics.split()) | ({signals.session_topic(run)} if run else set())
    return StreamingResponse(_messages(ctx, wanted), media_type="text/event-stream")


async def _messages(ctx: Context, wanted: Set[str]) -> AsyncIterator[str]:
    loop, changed, woken = asyncio.get_running_loop(), set[str](), asyncio.Event()

    def note(topics: Set[str]) -> None:
        changed.update(topics)
        woken.set()

    def listener(topics: Set[str]) -> None:
        loop.call_soon_threadsafe(note, topics)

    with ctx.db.signals.subscribed(listener, on=wanted):
        yield "retry: 1000\n\n"
        while not ctx.closing():
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), CLOSING_NOTICED_SECONDS)
                woken.clear()
                topics = " ".join(changed)
                changed.clear()
                yield f"data: {topics}\n\n"
                await asyncio.sleep(GATHER_SECONDS)
