"""Limits how often a background task calls another service, however often the task is woken."""

from collections.abc import Callable

# How long a task with nothing to do sleeps. A signal wakes it sooner.
IDLE_SECONDS = 3600.0
# How soon a task tries again just after sleep, since no signal says that the machine has stayed awake.
JUST_WOKE_SECONDS = 2.0


class Throttle:
    def __init__(self, awake: Callable[[], float]) -> None:
        self._awake = awake
        self._not_before = 0.0

    def keep(self, task: Callable[[], float], *, every: float) -> float:
        """Calls `task` if it is due, and returns the seconds until it is due again.

        That is `every`, or the longer wait that `task` returns.
        """
        if self._awake() >= self._not_before:
            seconds = max(task(), every)
            self._not_before = self._awake() + seconds
        return self._not_before - self._awake()
