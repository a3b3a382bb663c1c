"""The outbox: writes to GitHub, and alerts on their way to each address."""

from datetime import datetime
from enum import StrEnum

from sqlmodel import Field

from app.core.github.writes import Write, describe
from app.core.runs.statuses import WaitingFor
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered, json_of, one_of


class WriteState(StrEnum):
    WAITING = "waiting"
    DELIVERED = "delivered"
    REFUSED = "refused"
    DISCARDED = "discarded"


class QueuedWrite(Numbered, table=True):
    """A write to GitHub. Those with the same host and repository are sent in the order of their ids."""

    __tablename__ = "github_write"
    __table_args__ = NEVER_REUSE_IDS

    run_id: int = Field(foreign_key="run.id", ondelete="CASCADE", index=True)
    # It is sent from here, with this host's token and git.
    host: str
    # As owner/name. For a push to a remote that is not on GitHub, the workspace's folder.
    repository: str
    # For a write that pushes: the server or worker that has the run's repository.
    pushed_by: str | None = None
    # The user asked for it after the run, so a refusal leaves the run's outcome as it is.
    by_hand: bool = False
    state: WriteState = Field(default=WriteState.WAITING, sa_type=one_of(WriteState), index=True)
    created_at: datetime
    # The next attempt, or during one, when its claim runs out.
    send_at: datetime
    attempts: int = 0
    # The server or worker that is making an attempt.
    claimed_by: str | None = None
    # When a request last left that GitHub may have acted on.
    sent_at: datetime | None = None
    # The repository's tasks before that request, which tell a new task from an older one with its prompt.
    earlier_tasks: tuple[str, ...] | None = Field(default=None, sa_type=json_of(tuple[str, ...]))
    waiting_for: WaitingFor | None = Field(default=None, sa_type=one_of(WaitingFor))
    # Why the last attempt failed, with the HTTP status that the API gives such a problem.
    failure: str | None = None
    failure_status: int | None = None
    url: str | None = None
    # What the session says of its outcome.
    note: str | None = None
    content: Write = Field(sa_type=json_of(Write))

    @property
    def description(self) -> str:
        return describe(self.content, self.repository)


class AlertDelivery(Numbered, table=True):
    """An alert that one address has not taken yet."""

    __tablename__ = "alert_delivery"
    __table_args__ = NEVER_REUSE_IDS

    alert_id: int = Field(foreign_key="alert.id", ondelete="CASCADE", index=True)
    # A digest, since the address is a secret that must go when the user removes it.
    address: str
    # The next attempt. None once it is given up.
    send_at: datetime | None
    attempts: int = 0
    is_being_sent: bool = False
    failure: str | None = None
