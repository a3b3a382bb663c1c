"""Repeats the scheduler's tick and the background tasks, each on a thread of its own."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial

from app.context import Context
from app.inbox import brief
from app.maintenance import housekeeping, recovery
from app.outbox import alert_delivery
from app.runs import event_queue
from app.runs.delivery import sender
from app.runs.executor import Executor
from app.runs.upkeep import Upkeep
from app.scheduler.poller import Poller
from app.scheduler.tick import Ticker
from app.store import signals
from app.system.sandbox.availability import sandbox_status

RETRY_SECONDS = 30
# Background tasks wait this long after a signal, to merge a burst and not slow the run that caused it.
BACKGROUND_DELAY_SECONDS = 0.15
# Linux may end a wait a thousandth of its length late, so a long one ends early and a short one follows.
EARLY_SECONDS = 0.05
SEAT_FREED = "seat-freed"

log = logging.getLogger(__name__)

# Does a round of work, and returns the seconds until the next.
BackgroundTask = Callable[[], float]


@asynccontextmanager
async def scheduler_running(ctx: Context) -> AsyncIterator[None]:
    await asyncio.to_thread(recovery.recover, ctx)
    executor = Executor(ctx, on_free=partial(ctx.db.signals.send, {SEAT_FREED}))
    tick_topics = {signals.AUTOMATIONS, signals.QUEUE, signals.PREFERENCES, SEAT_FREED}
    background: list[tuple[BackgroundTask, Set[str]]] = [
        (partial(alert_delivery.send_due, ctx), {signals.ALERTS}),
        (partial(sender.send_due, ctx), {signals.WRITES, signals.TURN_ENDED}),
        (brief.Sender(ctx).send_when_due, {signals.PREFERENCES}),
        (partial(housekeeping.clean_up, ctx), {signals.PREFERENCES}),
        (Poller(ctx).poll_events, {signals.AUTOMATIONS, signals.PREFERENCES}),
        (
            partial(event_queue.start_waiting, ctx),
            {signals.EVENTS, signals.RUN_ENDED, signals.AUTOMATIONS, signals.PREFERENCES},
        ),
        (Upkeep(ctx).tend, {signals.TURN_ENDED, signals.PREFERENCES}),
        (Poller(ctx).poll_tasks, {signals.GITHUB_TASKS}),
    ]
    tasks = [
        asyncio.create_task(_repeat(ctx, Ticker(ctx, executor).tick, tick_topics, delay=0)),
        *(asyncio.create_task(_repeat(ctx, *each, delay=BACKGROUND_DELAY_SECONDS)) for each in background),
        # Tried now, so that the first run need not wait for it.
        asyncio.create_task(asyncio.to_thread(sandbox_status)),
    ]
    if ctx.settings.database_url:
        # It needs the `hosts` extra.
        from app.scheduler.dispatcher import dispatch

        topics = {signals.QUEUE, signals.PREFERENCES}
        tasks.append(asyncio.create_task(_repeat(ctx, partial(dispatch, ctx), topics, delay=0)))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.to_thread(executor.close, recovery.interrupted_failure())


async def _repeat(ctx: Context, work: BackgroundTask, woken_by: Set[str], *, delay: float) -> None:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    # A thread of its own, so that a slow task never delays the tick.
    thread = ThreadPoolExecutor(1)
    with ctx.db.signals.calling(partial(loop.call_soon_threadsafe, woken.set), on=woken_by):
        while True:
            await asyncio.sleep(delay)
            woken.clear()
            try:
                seconds = await loop.run_in_executor(thread, work)
            except Exception:
                log.exception("A background task failed, and is tried again in %s s.", RETRY_SECONDS)
                seconds = RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds - EARLY_SECONDS if seconds > 1 else seconds):
                    await woken.wait()
