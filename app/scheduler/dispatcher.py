"""The server's thread that queues runs for other hosts and ends expired leases."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from app.context import Context
from app.hosts import dispatch
from app.maintenance import workers
from app.store import signals
from app.store.database import DatabaseAway

# A lease that runs out sends no signal.
POLL_SECONDS = 2.0

log = logging.getLogger(__name__)


@contextmanager
def dispatcher_running(ctx: Context) -> Iterator[None]:
    woken, closing = threading.Event(), threading.Event()

    def repeat() -> None:
        while not closing.is_set():
            woken.clear()
            try:
                # The scheduler already shows that the database is away.
                with suppress(DatabaseAway):
                    workers.end_expired_leases(ctx)
                    dispatch.queue_waiting_runs(ctx)
            except Exception:
                log.exception("Runs could not be handed to their hosts. This is tried again.")
            woken.wait(POLL_SECONDS)

    thread = threading.Thread(target=repeat, daemon=True)
    with ctx.db.signals.calling(woken.set, on={signals.QUEUE, signals.PREFERENCES}):
        thread.start()
        try:
            yield
        finally:
            closing.set()
            woken.set()
            thread.join(POLL_SECONDS)
