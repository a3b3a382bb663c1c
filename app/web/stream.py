"""The server-sent events that all of a browser's windows share.

A plain message names the topics that changed, so that a window can fetch its view again. A `session`
event carries the blocks that changed in a followed run's session, ready to be merged in.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable, Set
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from jinja2 import Environment
from pydantic import Field

from app.api.parameters import Ctx
from app.context import Context
from app.core.fields import StorableText
from app.store import sessions, signals
from app.store.database import DatabaseAway
from app.store.sessions import Window
from app.store.tables.columns import MAX_ID

GATHER_SECONDS = 0.06
CLOSING_NOTICED_SECONDS = 1.0
FOR_EVERY_WINDOW = {signals.AUTOMATIONS, signals.RUNS, signals.PREFERENCES, signals.ALERTS, signals.AGENTS}

Runs = Annotated[tuple[Annotated[int, Field(ge=0, le=MAX_ID)], ...], Query(max_length=200)]
Topics = Annotated[StorableText, Query(max_length=10_000)]

router = APIRouter()


@router.get("/stream")
async def stream(request: Request, ctx: Ctx, run: Runs = (), topics: Topics = "") -> StreamingResponse:
    """Streams the topics that every window needs, the views' own `topics`, and the session of each `run`."""
    followed = FollowedSessions(ctx, request.app.state.jinja, run)
    messages = _messages(ctx, FOR_EVERY_WINDOW | set(topics.split()), followed)
    return StreamingResponse(messages, media_type="text/event-stream")


class FollowedSessions:
    """Remembers how much of each session has been sent."""

    def __init__(self, ctx: Context, jinja: Environment, run_ids: Iterable[int]) -> None:
        self._db, self._jinja = ctx.db, jinja
        self.by_topic = {signals.session_topic(run_id): run_id for run_id in run_ids}
        self._sent: dict[int, Window] = {}

    def events(self, topics: Iterable[str]) -> str:
        """Returns an event for each of these sessions that has grown. The first call notes their ends."""
        events = []
        # The next signal, or the window's own periodic look, makes up for what is missed.
        with suppress(DatabaseAway), self._db.read() as tx:
            for run_id in map(self.by_topic.__getitem__, topics):
                last = self._sent.get(run_id) or Window([], sessions.end_of(tx, run_id), None, None)
                window = self._sent[run_id] = sessions.window_after(tx, run_id, last)
                if window.end > last.end:
                    events.append(self._event(run_id, window, after=last.end))
        return "".join(events)

    def _event(self, run_id: int, window: Window, *, after: int) -> str:
        html = self._jinja.get_template("runs/_blocks.html").render(window=window, run_id=run_id)
        update = {"run": run_id, "after": after, "html": html}
        return f"event: session\ndata: {json.dumps(update)}\n\n"


async def _messages(ctx: Context, wanted: Set[str], followed: FollowedSessions) -> AsyncIterator[str]:
    loop, changed, woken = asyncio.get_running_loop(), set[str](), asyncio.Event()

    def note(topics: Set[str]) -> None:
        changed.update(topics)
        woken.set()

    def listener(topics: Set[str]) -> None:
        loop.call_soon_threadsafe(note, topics)

    with ctx.db.signals.subscribed(listener, on={*wanted, *followed.by_topic}):
        await run_in_threadpool(followed.events, followed.by_topic)
        # From here on nothing is missed, so a window that hears this can catch up once.
        yield "retry: 1000\nevent: listening\ndata:\n\n"
        while not ctx.closing():
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), CLOSING_NOTICED_SECONDS)
                woken.clear()
                grown, others = changed & followed.by_topic.keys(), changed & wanted
                changed.clear()
                events = await run_in_threadpool(followed.events, grown) if grown else ""
                yield events + (f"data: {' '.join(others)}\n\n" if others else "")
                await asyncio.sleep(GATHER_SECONDS)
