"""Tracks whether the scheduler is alive, for the status bar and /healthz."""

from dataclasses import dataclass

STALLED_AFTER_SECONDS = 45


@dataclass
class Heartbeat:
    last_beat: float
    failure: str | None = None
    just_woke: bool = False

    def trouble(self, *, awake: float) -> str | None:
        """Returns why the scheduler is not working, or None if it is."""
        if self.failure:
            return self.failure
        if awake - self.last_beat > STALLED_AFTER_SECONDS:
            return "The scheduler has stalled. Restart Dawnrun; missed slots are then accounted for."
        return None
