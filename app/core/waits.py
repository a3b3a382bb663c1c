"""Decides whether a run that could not go on waits for another attempt, and for how long."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from app.core.definition import Definition
from app.core.runs.statuses import CutOff, Outage, Reason, RunEnded, UsageLimit, WaitingFor

LONGEST_OUTAGE = timedelta(hours=12)
# Long enough for a laptop that is off from Friday to Monday.
OLDEST_RESUMPTION = timedelta(days=4)
MOST_RESUMPTIONS = 5
SHORTEST_DELAY = timedelta(seconds=10)
LONGEST_DELAY = timedelta(minutes=10)
# For a limit that does not say when it resets.
SHORTEST_LIMIT_DELAY = timedelta(minutes=1)


@dataclass(frozen=True)
class Wait:
    # How the run ends if it gets no further.
    reason: Reason
    message: str
    waiting_for: WaitingFor | None
    # Since the run last made progress.
    since: datetime
    retry_at: datetime
    give_up_at: datetime
    # How many attempts were cut off after the agent had acted. With none, it has no work to go on from.
    resumptions: int
    # Whether the latest attempt was one of them.
    made_progress: bool


@dataclass(frozen=True)
class Attempt:
    """One go at a run, which has just ended."""

    definition: Definition
    ended_at: datetime
    has_acted: bool
    is_attended: bool
    next_slot: datetime | None
    earlier: Wait | None

    def wait_after(self, ending: RunEnded, *, now: datetime) -> Wait | None:
        """Returns None if the run ends here."""
        resumptions = (self.earlier.resumptions if self.earlier else 0) + self.has_acted
        since = self.earlier.since if self.earlier and not self.has_acted else self.ended_at
        if resumptions or isinstance(ending, CutOff):
            may_resume = self.definition.may_resume and resumptions <= MOST_RESUMPTIONS
            give_up_at = since + OLDEST_RESUMPTION if may_resume else None
        else:
            give_up_at = self._limit_before_acting(ending, since)
        what, retry_at = _next_attempt(ending, waited=now - since, now=now)
        if give_up_at is None or retry_at is None or retry_at > give_up_at:
            return None
        return Wait(
            ending.reason, str(ending), what, since, retry_at, give_up_at, resumptions, self.has_acted
        )

    def _limit_before_acting(self, ending: RunEnded, since: datetime) -> datetime | None:
        """With nothing done yet, the next slot's run is as good as this one."""
        is_outage = isinstance(ending, Outage)
        if not self.definition.retries or (self.is_attended if is_outage else not self.definition.may_resume):
            return None
        limit = since + (LONGEST_OUTAGE if is_outage else OLDEST_RESUMPTION)
        return min(limit, self.next_slot or limit)


def _next_attempt(
    ending: RunEnded, *, waited: timedelta, now: datetime
) -> tuple[WaitingFor | None, datetime | None]:
    delay = min(max(waited / 2, SHORTEST_DELAY), LONGEST_DELAY)
    match ending:
        case CutOff():
            return None, now
        case Outage():
            return WaitingFor.NETWORK, now + delay
        case UsageLimit(resets_at=datetime() as resets_at) if resets_at > now:
            return WaitingFor.LIMIT, resets_at
        case UsageLimit():
            return WaitingFor.LIMIT, now + max(delay, SHORTEST_LIMIT_DELAY)
    return None, None
