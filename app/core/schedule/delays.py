"""How long background tasks and retries wait."""

from datetime import datetime, timedelta

# How long a task with nothing to do sleeps. A signal wakes it sooner.
IDLE_SECONDS = 3600.0
# How soon a task tries again just after sleep, since no signal says that the machine has stayed awake.
JUST_WOKE_SECONDS = 2.0
# Nothing is put off for longer. A later time was set by a clock that has since been corrected.
LONGEST_DELAY = timedelta(hours=2)


def back_off(failures: int, *, first: float = 15, most: float) -> float:
    """Returns the seconds to wait after so many failures in a row. Each doubles the wait."""
    return min(first * 2.0 ** min(max(failures - 1, 0), 20), most)


def seconds_until(due_at: datetime, *, now: datetime) -> float:
    """Returns how long a retry still has to wait, or 0 if it is due."""
    left = due_at - now
    return left.total_seconds() if timedelta() < left <= LONGEST_DELAY else 0
