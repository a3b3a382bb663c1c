"""Decides whether a turn that could not go on waits for another try, and for how long."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from app.core.definition import Definition
from app.core.runs.statuses import CutOff, Outage, Reason, RunEnded, UsageLimit, WaitingFor
from app.core.text.formatting import span

LONGEST_OUTAGE = timedelta(hours=12)
# Long enough for a laptop that is off from Friday to Monday.
OLDEST_RESUMPTION = timedelta(days=4)
MOST_RESUMPTIONS = 5
SHORTEST_DELAY = timedelta(seconds=10)
LONGEST_DELAY = timedelta(minutes=10)
# For a limit that does not say when it resets, and for an agent that could not start.
SHORTEST_RETRY = timedelta(minutes=1)


@dataclass(frozen=True)
class Wait:
    # How the turn ends if it gets no further.
    reason: Reason
    message: str
    waiting_for: WaitingFor | None
    # Since the run last made progress.
    since: datetime
    retry_at: datetime
    give_up_at: datetime | None
    retries: int = 0

    def in_words(self, zone: ZoneInfo, *, goes_on: bool) -> str:
        """Says what cut the run off, and what happens next."""
        verb = "goes on" if goes_on else "starts"
        match self.waiting_for:
            case WaitingFor.NETWORK if self.give_up_at:
                until = f"{self.give_up_at.astimezone(zone):%a %H:%M}"
                return f"{self.message} The run {verb} when the service answers, and waits until {until}."
            case WaitingFor.LIMIT:
                return (
                    f"{self.message} The run tries again at {self.retry_at.astimezone(zone):%a %d %b %H:%M}."
                )
            case WaitingFor.RETRY:
                delay = span(int(_retry_delay(self.retries).total_seconds()))
                return f"{self.message} Trying again in {delay} (retry {self.retries})."
        return f"Dawnrun ended while this was running. The run {verb} when Dawnrun is back."


@dataclass(frozen=True)
class Setback:
    """How far a turn had come when it was cut short."""

    definition: Definition
    ended_at: datetime
    # Whether the run had started any process, and whether the agent had acted in this turn.
    has_begun: bool
    has_acted: bool
    is_first: bool
    # Whether the run itself had ended before this turn, as with a follow-up.
    is_later: bool
    is_attended: bool
    resumptions: int
    next_slot: datetime | None
    earlier: Wait | None

    @property
    def has_work(self) -> bool:
        """Whether the agent has acted in this run, which can then never start again from its beginning."""
        return self.has_acted or not self.is_first

    def wait_after(self, ending: RunEnded, *, now: datetime) -> Wait | None:
        """Returns None if the turn ends here."""
        earlier = None if self.has_acted else self.earlier
        since, retries = (earlier.since, earlier.retries) if earlier else (self.ended_at, 0)
        facts = ending.reason, str(ending)
        if ending.reason is Reason.INTERRUPTED and not (self.has_begun or self.is_later):
            return Wait(*facts, None, since, now, None, retries)
        if self._may_retry(ending, retries):
            return Wait(*facts, WaitingFor.RETRY, since, now + _retry_delay(retries + 1), None, retries + 1)
        reset = ending.resets_at if isinstance(ending, UsageLimit) else None
        reset = reset if reset and reset > now else None
        what, retry_at = (
            (WaitingFor.LIMIT, reset) if reset else _next_try(ending, waited=now - since, now=now)
        )
        give_up_at = self._limit(ending, reset or since)
        if give_up_at is None or retry_at is None or retry_at > give_up_at or (self.is_later and not reset):
            return None
        return Wait(*facts, what, since, retry_at, give_up_at, retries)

    def _may_retry(self, ending: RunEnded, retries: int) -> bool:
        is_limit = isinstance(ending, UsageLimit) and not self.definition.may_resume
        may_pass = is_limit or ending.reason is Reason.AGENT_UNAVAILABLE
        return may_pass and retries < self.definition.retries and not (self.has_work or self.is_attended)

    def _limit(self, ending: RunEnded, start: datetime) -> datetime | None:
        definition, is_outage = self.definition, isinstance(ending, Outage)
        if isinstance(ending, CutOff) and definition.is_made_afresh:
            # No agent has acted, so the updater can simply start again.
            return start + OLDEST_RESUMPTION
        if self.has_work or isinstance(ending, CutOff):
            may_resume = definition.may_resume and self.resumptions + self.has_acted <= MOST_RESUMPTIONS
            return start + OLDEST_RESUMPTION if may_resume else None
        if not definition.retries or (self.is_attended if is_outage else not definition.may_resume):
            return None
        # With nothing done yet, the next slot's run is as good as this one.
        limit = start + (LONGEST_OUTAGE if is_outage else OLDEST_RESUMPTION)
        return min(limit, self.next_slot or limit)


def _retry_delay(retry: int) -> timedelta:
    return SHORTEST_RETRY * int(4 ** (retry - 1))


def _next_try(
    ending: RunEnded, *, waited: timedelta, now: datetime
) -> tuple[WaitingFor | None, datetime | None]:
    delay = min(max(waited / 2, SHORTEST_DELAY), LONGEST_DELAY)
    match ending:
        case CutOff():
            return None, now
        case Outage():
            return WaitingFor.NETWORK, now + delay
        case UsageLimit():
            return WaitingFor.LIMIT, now + max(delay, SHORTEST_RETRY)
    return None, None
