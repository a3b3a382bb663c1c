"""Keeps a chore that asks another service to its period, however often it is woken."""

from collections.abc import Callable

# Until something is signalled, there is no reason to look.
IDLE_SECONDS = 3600.0
# Nothing signals that the machine has settled after sleep.
JUST_WOKE_SECONDS = 2.0


class Throttle:
    def __init__(self, awake: Callable[[], float]) -> None:
        self._awake = awake
        self._not_before = 0.0

    def keep(self, ask: Callable[[], float], *, every: float) -> float:
        """Ask if it is time, and return the seconds until it next is. `ask` may return a longer wait."""
        if self._awake() >= self._not_before:
            seconds = max(ask(), every)
            self._not_before = self._awake() + seconds
        return self._not_before - self._awake()
