"""A run's time limit, which counts only the time in which the run works and the machine is awake."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.system.clock import Clock

LONGEST_WAIT_SECONDS = 5.0


class TimeLimit:
    def __init__(self, clock: Clock, seconds: float, on_expiry: Callable[[], None]) -> None:
        self._clock = clock
        self._changed = threading.Event()
        self._deadline: float | None = clock.awake() + seconds
        self._on_expiry = on_expiry

    def watch(self, until: threading.Event) -> None:
        """Blocks until the event is set and `wake` is called. It needs no database."""
        while not until.is_set():
            deadline = self._deadline
            left = LONGEST_WAIT_SECONDS if deadline is None else deadline - self._clock.awake()
            if left <= 0:
                self._on_expiry()
            self._clock.wait(
                self._changed, min(left, LONGEST_WAIT_SECONDS) if left > 0 else LONGEST_WAIT_SECONDS
            )
            self._changed.clear()

    @property
    def seconds_left(self) -> float:
        return max(0, (self._deadline or 0) - self._clock.awake())

    def wake(self) -> None:
        self._changed.set()

    @contextmanager
    def replaced(self, seconds: float | None, on_expiry: Callable[[], None] = lambda: None) -> Iterator[None]:
        """In this block the limit stands still, and another applies unless `seconds` is None."""
        now, earlier = self._clock.awake(), self._on_expiry
        left = None if self._deadline is None else self._deadline - now
        self._deadline, self._on_expiry = None if seconds is None else now + seconds, on_expiry
        self.wake()
        try:
            yield
        finally:
            self._deadline, self._on_expiry = None if left is None else self._clock.awake() + left, earlier
            self.wake()
