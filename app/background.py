"""Repeats tasks in the background, each on a thread of its own, so that a slow one delays no other."""

import logging
import threading
import time
from collections.abc import Callable, Set

from app.store.signals import Signals

RETRY_SECONDS = 30
# Linux may end a wait a thousandth of its length late, so a long one ends early and a short one follows.
EARLY_SECONDS = 0.05

log = logging.getLogger(__name__)

# Does a round of work, and returns the seconds until the next.
Task = Callable[[], float]


class Background:
    def __init__(self, signals: Signals) -> None:
        self._signals = signals
        self._is_closed = False
        self._alarms: list[threading.Event] = []

    def repeat(self, task: Task, woken_by: Set[str] = frozenset(), *, delay: float = 0) -> None:
        """Runs the task whenever it is due or a topic is signalled, each time after the delay."""
        self._alarms.append(woken := threading.Event())
        threading.Thread(target=self._repeat, args=(task, woken, woken_by, delay), daemon=True).start()

    def close(self) -> None:
        """Starts no more rounds. One that is under way is not waited for."""
        self._is_closed = True
        for woken in self._alarms:
            woken.set()

    def _repeat(self, task: Task, woken: threading.Event, woken_by: Set[str], delay: float) -> None:
        with self._signals.calling(woken.set, on=woken_by):
            while True:
                time.sleep(delay)
                woken.clear()
                if self._is_closed:
                    return
                try:
                    seconds = task()
                except Exception:
                    log.exception("A background task failed, and is tried again in %s s.", RETRY_SECONDS)
                    seconds = RETRY_SECONDS
                woken.wait(seconds - EARLY_SECONDS if seconds > 1 else seconds)
