"""Tells a machine that is awake for good from one that woke for a moment with its lid shut."""

from dataclasses import dataclass
from datetime import datetime, timedelta

STABLE_SECONDS = 60
# A wait that overruns by this much was cut into by sleep, not by a busy machine.
OVERSLEPT = timedelta(seconds=20)


@dataclass
class WakeDetector:
    _back_by: datetime | None = None
    _woke: float | None = None

    def expect_back(self, *, now: datetime, within: float) -> None:
        self._back_by = now + timedelta(seconds=within)

    def seconds_until_stable(self, *, now: datetime, awake: float) -> float:
        if self._back_by is not None and now - self._back_by > OVERSLEPT:
            self._woke = awake
        self._back_by = None
        return 0 if self._woke is None else max(0, self._woke + STABLE_SECONDS - awake)
