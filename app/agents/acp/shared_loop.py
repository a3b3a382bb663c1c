"""The one event loop that reads and writes every agent's pipes.

With a loop for each agent, every piece of output wakes a thread, and pages queue behind them for the
interpreter's lock. Code on this loop may wait for the database, which all runs wait for alike, and for
nothing else.
"""

import asyncio
import selectors
import threading
import time
from collections.abc import Coroutine
from functools import cache
from typing import Any, TypeVar

# One agent is answered within a millisecond. With fifty, each pause gathers about a dozen messages.
PAUSE_SECONDS_PER_PIPE = 0.0002
LONGEST_PAUSE_SECONDS = 0.025

Result = TypeVar("Result")

_starting = threading.Lock()


def run(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Runs the coroutine on the shared loop, while the calling thread waits for its result."""
    with _starting:
        loop = _loop()
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return future.result()
    finally:
        # After Ctrl+C, the coroutine would go on alone.
        future.cancel()


class _GatheringSelector(selectors.DefaultSelector):
    """Pauses before it waits, so that the loop wakes once for many messages."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        pause = min(PAUSE_SECONDS_PER_PIPE * len(self.get_map()), LONGEST_PAUSE_SECONDS)
        if timeout is None or timeout > 0:
            time.sleep(pause)
        return super().select(timeout and max(timeout - pause, 0))


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop(_GatheringSelector())
    threading.Thread(target=loop.run_forever, name="agents", daemon=True).start()
    return loop
