"""Detects that the machine has slept, so that no run starts during a brief wake with the lid shut."""

from dataclasses import dataclass
from datetime import datetime, timedelta

STABLE_SECONDS = 60
# A tick that is this late was delayed by sleep, not by a busy machine.
SLEEP_THRESHOLD = timedelta(seconds=20)


@dataclass
class WakeDetector:
    _next_tick_by: datetime | None = None
    _woke_at: float | None = None

    def expect_back(self, *, now: datetime, within: float) -> None:
        """Records when the next tick is due at the latest."""
        self._next_tick_by = now + timedelta(seconds=within)

    def seconds_until_stable(self, *, now: datetime, awake: float) -> float:
        """Returns how much longer the machine must stay awake after its last sleep, or 0."""
        if self._next_tick_by is not None and now - self._next_tick_by > SLEEP_THRESHOLD:
            self._woke_at = awake
        self._next_tick_by = None
        return 0 if self._woke_at is None else max(0, self._woke_at + STABLE_SECONDS - awake)
