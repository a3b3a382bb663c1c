"""A run's causes, statuses and reasons, and the exceptions that end one early."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from app.core.problems import Problem


class Cause(StrEnum):
    MANUAL = "manual"
    SCHEDULE = "schedule"
    CATCH_UP = "catch_up"
    EVENT = "event"
    WEBHOOK = "webhook"
    # The end of another automation's run.
    CHAIN = "chain"
    # An open change is made afresh, because its base has moved.
    UPKEEP = "upkeep"
    # Try in the dialog: the setup and check commands alone, for an automation that is not saved.
    TRIAL = "trial"


class TurnCause(StrEnum):
    FIRST = "first"
    REPAIR = "repair"
    # Each one after the first, with a measure.
    ATTEMPT = "attempt"
    FOLLOW_UP = "follow_up"
    RESUME = "resume"
    # A second session reads the change.
    REVIEW = "review"
    # Check Again, with no agent: on the change's own base, or after moving it to today's.
    CHECK = "check"
    CHECK_ON_NEW_BASE = "check_on_new_base"
    # These two also move the change and check it. One may go on to the agent's `upkeep`, and one merges.
    REFRESH = "refresh"
    MERGE = "merge"
    UPKEEP = "upkeep"

    @property
    def has_agent(self) -> bool:
        return self is TurnCause.UPKEEP or not (self is TurnCause.CHECK or self.is_on_todays_base)

    @property
    def is_on_todays_base(self) -> bool:
        return self in (TurnCause.CHECK_ON_NEW_BASE, TurnCause.MERGE) or self.is_upkeep

    @property
    def is_upkeep(self) -> bool:
        return self in (TurnCause.REFRESH, TurnCause.UPKEEP)

    @property
    def can_start_again(self) -> bool:
        """Whether a turn that is cut off leaves nothing behind, although its agent has acted."""
        return self in (TurnCause.REVIEW, TurnCause.UPKEEP)

    @property
    def goes_on(self) -> bool:
        """Whether Dawnrun adds such a turn to finish the work of the one before."""
        return self in (TurnCause.REPAIR, TurnCause.ATTEMPT, TurnCause.RESUME) or self.can_start_again


class CheckResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"


def found_passing(reason: Any, check_before: Any) -> Any:
    """Returns whether a run's check passed, so that it had nothing to fix. Given columns, it returns SQL."""
    return (reason == Reason.NOTHING_NEW) & (check_before == CheckResult.PASSED)


class WaitingFor(StrEnum):
    SEAT = "seat"
    APPROVAL = "approval"
    FOLDER = "folder"
    NETWORK = "network"
    LIMIT = "limit"
    RETRY = "retry"
    HOST = "host"

    def in_words(self) -> str:
        """Completes "Waiting for ..."."""
        return {
            self.SEAT: "a free seat",
            self.APPROVAL: "your approval",
            self.FOLDER: "another run in its folder",
            self.NETWORK: "the network",
            self.LIMIT: "a usage limit to reset",
            self.RETRY: "its next try",
            self.HOST: "its host",
        }[self]


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


class Reason(StrEnum):
    AGENT_ERROR = "agent_error"
    AGENT_UNAVAILABLE = "agent_unavailable"
    WORKSPACE_ERROR = "workspace_error"
    SANDBOX_UNAVAILABLE = "sandbox_unavailable"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"
    PERMISSION_DENIED = "permission_denied"
    POLICY = "policy"
    GATE_FAILED = "gate_failed"
    SETUP_FAILED = "setup_failed"
    CHECK_FAILED = "check_failed"
    WRITE_FAILED = "write_failed"
    OVER_BUDGET = "over_budget"
    HOST_LOST = "host_lost"
    STOPPED = "stopped"
    MISSED = "missed"
    OVERLAP = "overlap"
    NOTHING_NEW = "nothing_new"
    AWAITING_REVIEW = "awaiting_review"


ACTIVE = (Status.PENDING, Status.RUNNING)
# A run that ends for one of these may leave half of its work, which can pass the check all the same.
CUT_SHORT = (
    Reason.AGENT_ERROR,
    Reason.AGENT_UNAVAILABLE,
    Reason.TIMED_OUT,
    Reason.INTERRUPTED,
    Reason.PERMISSION_DENIED,
    Reason.OVER_BUDGET,
    Reason.HOST_LOST,
    Reason.STOPPED,
)

REACHABLE_FROM: dict[Status, tuple[Status, ...]] = {
    # To wait for another try.
    Status.PENDING: (Status.RUNNING,),
    Status.RUNNING: ACTIVE,
    Status.COMPLETED: (Status.RUNNING,),
    Status.FAILED: ACTIVE,
    Status.CANCELLED: ACTIVE,
    Status.SKIPPED: ACTIVE,
}


class RunEnded(Problem):
    """Leaves the pipeline early, carrying the outcome to record."""

    status: Status

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class RunFailed(RunEnded):
    status = Status.FAILED

    def __init__(self, reason: Reason, message: str, *, transient: bool = False) -> None:
        super().__init__(reason, message)
        # A usage limit or a lost network: the same attempt may work in a few minutes.
        self.transient = transient


class RunSkipped(RunEnded):
    status = Status.SKIPPED


class RunStopped(RunEnded):
    status = Status.CANCELLED


class CannotResume(RunFailed):
    """The agent cannot load the conversation that it was asked to continue."""

    def __init__(self, message: str) -> None:
        super().__init__(Reason.AGENT_ERROR, message)


class SignedOut(RunFailed):
    """The agent has no sign-in, or its provider refuses the one that it has."""

    def __init__(self, message: str) -> None:
        super().__init__(Reason.AGENT_UNAVAILABLE, message)


class UsageLimit(RunFailed):
    """The account has reached a rate or usage limit, which passes with time."""

    def __init__(
        self, message: str, *, resets_at: datetime | None = None, reason: Reason = Reason.AGENT_ERROR
    ) -> None:
        super().__init__(reason, message, transient=True)
        # In UTC. None where the agent did not say.
        self.resets_at = resets_at


class Outage(RunFailed):
    """There is no network, or a service is down, is overloaded or cut its answer off."""

    def __init__(self, message: str, reason: Reason = Reason.AGENT_ERROR) -> None:
        super().__init__(reason, message, transient=True)


class CutOff(RunFailed):
    """The server or the worker ended while it was executing the run."""


class UnpaidAccount(RunFailed):
    """The account has no credit, or its plan does not cover the request. Waiting does not help."""

    def __init__(self, message: str) -> None:
        super().__init__(Reason.AGENT_ERROR, message)


class Concern(StrEnum):
    """Why a run is unread, where its status does not say."""

    WARNINGS = "warnings"
    APPROVAL_EXPIRED = "approval_expired"
    FOLLOW_UP_FAILED = "follow_up_failed"
    # Only for its findings, which stand for it in the Inbox.
    FINDINGS = "findings"
