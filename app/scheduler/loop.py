"""Starts the scheduler's tick and the server's other background tasks."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from threading import Thread

from app.background import Background
from app.context import Context
from app.inbox import brief
from app.maintenance import housekeeping, recovery, workers
from app.outbox import alert_delivery
from app.runs import event_queue
from app.runs.delivery import sender
from app.runs.executor import Executor
from app.runs.upkeep import Upkeep
from app.scheduler.poller import Poller
from app.scheduler.tick import Ticker
from app.store.signals import (
    ALERTS,
    AUTOMATIONS,
    EVENTS,
    GITHUB_TASKS,
    PREFERENCES,
    QUEUE,
    RUN_ENDED,
    TURN_ENDED,
    WRITES,
)
from app.system.sandbox.availability import sandbox_status

# Background tasks wait this long after a signal, to merge a burst and not slow the run that caused it.
DELAY_SECONDS = 0.15


@asynccontextmanager
async def scheduler_running(ctx: Context) -> AsyncIterator[None]:
    await asyncio.to_thread(recovery.recover, ctx)
    executor, background = Executor(ctx), Background(ctx.db.signals)
    background.repeat(Ticker(ctx, executor).tick, {AUTOMATIONS, QUEUE, PREFERENCES})
    repeat = partial(background.repeat, delay=DELAY_SECONDS)
    repeat(partial(alert_delivery.send_due, ctx), {ALERTS})
    repeat(partial(sender.send_due, ctx), {WRITES, TURN_ENDED})
    repeat(brief.Sender(ctx).send_when_due, {PREFERENCES})
    repeat(partial(housekeeping.clean_up, ctx), {PREFERENCES})
    repeat(Poller(ctx).poll_events, {AUTOMATIONS, PREFERENCES})
    repeat(Poller(ctx).poll_tasks, {GITHUB_TASKS})
    repeat(partial(event_queue.start_waiting, ctx), {EVENTS, RUN_ENDED, AUTOMATIONS, PREFERENCES})
    repeat(Upkeep(ctx).tend, {TURN_ENDED, PREFERENCES})
    if ctx.settings.database_url:
        repeat(partial(workers.watch, ctx), {QUEUE})
    # Tried now, so that the first run need not wait for it.
    Thread(target=sandbox_status, daemon=True).start()
    try:
        yield
    finally:
        background.close()
        await asyncio.to_thread(executor.close, recovery.interrupted_failure())
