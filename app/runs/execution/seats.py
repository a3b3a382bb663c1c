"""Counts the seats of a host. A run holds one while it works, and gives it up while it only waits."""

import threading
from collections.abc import Callable

from app.system.cancellation import POLL_SECONDS

# An agent that waits for an approval keeps its process, and so its memory. More than these keep their seats.
MOST_PARKED = 32


class Seats:
    def __init__(self, count: Callable[[], int], *, on_free: Callable[[], None]) -> None:
        self._count, self._on_free = count, on_free
        self._changed = threading.Condition()
        self._taken: set[int] = set()
        self._parked: set[int] = set()
        self._returning = 0

    @property
    def free(self) -> int:
        """How many seats new runs may take. Runs that return from a wait come first."""
        return self._count() - len(self._taken) - self._returning

    def take(self, run_id: int) -> None:
        with self._changed:
            self._taken.add(run_id)

    def leave(self, run_id: int, *, parking_an_agent: bool = False) -> None:
        with self._changed:
            if parking_an_agent and len(self._parked) >= MOST_PARKED:
                return
            self._taken.discard(run_id)
            if parking_an_agent:
                self._parked.add(run_id)
            self._changed.notify_all()
        self._on_free()

    def take_again(self, run_id: int, halt: threading.Event, *, on_wait: Callable[[], None]) -> None:
        """Waits for a seat, unless the run is halted."""
        with self._changed:
            self._returning += 1
        try:
            if not self._try_to_take(run_id, halt, seconds=0):
                on_wait()
                while not self._try_to_take(run_id, halt, seconds=POLL_SECONDS):
                    pass
        finally:
            with self._changed:
                self._returning -= 1
                self._parked.discard(run_id)
            self._on_free()

    def _try_to_take(self, run_id: int, halt: threading.Event, *, seconds: float) -> bool:
        with self._changed:
            has_room = self._changed.wait_for(
                lambda: run_id in self._taken or len(self._taken) < self._count(), seconds
            )
            if has_room and not halt.is_set():
                self._taken.add(run_id)
            return has_room or halt.is_set()
