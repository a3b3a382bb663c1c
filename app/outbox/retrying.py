"""When the outbox tries again."""

from datetime import datetime, timedelta

FIRST_DELAY_SECONDS = 15.0
# Nothing is put off for longer. A later time was set by a clock that has since been corrected.
LONGEST_DELAY = timedelta(hours=2)


def delay_after(attempts: int, *, at_most_seconds: float) -> timedelta:
    """Doubles with each failed attempt."""
    return timedelta(seconds=min(FIRST_DELAY_SECONDS * 2 ** min(max(attempts - 1, 0), 10), at_most_seconds))


def seconds_until(send_at: datetime, *, now: datetime) -> float:
    """Returns 0 for what is due."""
    left = send_at - now
    return left.total_seconds() if timedelta() < left <= LONGEST_DELAY else 0
