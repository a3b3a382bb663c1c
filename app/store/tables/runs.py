"""Runs, and what belongs to one: its session, approvals and change."""

from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from sqlalchemy import JSON, BigInteger, Index, UniqueConstraint
from sqlalchemy.orm import class_mapper, column_property
from sqlmodel import Field, SQLModel, col, select
from sqlmodel.sql.expression import SelectOfScalar

from app.core.definition import LOCAL_HOST, Definition
from app.core.diffs.listing import PatchFile
from app.core.evidence.evidence import Evidence
from app.core.evidence.measures import Measured
from app.core.github.cloud import ON_GITHUB
from app.core.github.writes import IN_OUTBOX
from app.core.permissions.actions import Action
from app.core.permissions.grants import Grant, Refusal
from app.core.runs.statuses import (
    ACTIVE,
    CUT_SHORT,
    Cause,
    CheckResult,
    Concern,
    Reason,
    Status,
    TurnCause,
    WaitingFor,
)
from app.core.runs.warnings import RunWarning
from app.core.waits import Wait
from app.store.tables.automations import Automation, read_definition
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered, index_where, json_of, one_of


class Run(Numbered, table=True):
    __table_args__ = (
        UniqueConstraint("automation_id", "due_at"),
        Index(None, "automation_id", "id"),
        Index(None, "automation_id", "status", "id"),
        Index(None, "status", "id"),
        index_where("ix_run_unread", "unread_since IS NOT NULL", "id", "unread_since"),
        index_where(
            "ix_run_inbox",
            "unread_since IS NOT NULL",
            *("unread_for", "status", "automation_id", "id", "unread_since"),
        ),
        index_where("ix_run_base_checked", "check_before IS NOT NULL", "automation_id", "id"),
        Index(None, "finished_at"),
        NEVER_REUSE_IDS,
    )

    # None for an assistant conversation or a trial, which stay out of History.
    automation_id: int | None = Field(foreign_key="automation.id", ondelete="CASCADE")
    cause: Cause = Field(sa_type=one_of(Cause))
    status: Status = Field(default=Status.PENDING, sa_type=one_of(Status))
    reason: Reason | None = Field(default=None, sa_type=one_of(Reason))
    created_at: datetime = Field(index=True)
    due_at: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    missed_count: int | None = None
    missed_until: datetime | None = None
    unread_since: datetime | None = None
    unread_for: Concern | None = Field(default=None, sa_type=one_of(Concern))
    checked: bool = False
    # What its first process ran in: `strict`, `off`, or before release 0.3.0 also `writes`.
    sandbox: str | None = None
    tokens: int | None = Field(default=None, sa_type=BigInteger)
    usd: float | None = None

    host: str = LOCAL_HOST
    # The server or worker that took the run, and the tag on its processes.
    executor: str | None = None
    process_mark: str | None = None
    stop_requested: bool = False
    session_id: str | None = None
    base_commit: str | None = None
    # The newest commit that the run was told of, to which its success moves the mark.
    tip_commit: str | None = None
    # On a lasting branch, the base holds that branch's work and this commit of the base branch.
    base_branch_commit: str | None = None
    # Relative to the data folder, where it is inside it.
    worktree: str | None = None
    waiting_for: WaitingFor | None = Field(default=None, sa_type=one_of(WaitingFor))
    check_before: CheckResult | None = Field(default=None, sa_type=one_of(CheckResult))
    # Of the latest check. None once the change has moved on from what it checked.
    check_result: CheckResult | None = Field(default=None, sa_type=one_of(CheckResult))
    # What the latest check showed, in a sentence.
    evidence: str | None = None
    measure_before: float | None = None
    measure_after: float | None = None
    warnings: tuple[RunWarning, ...] | None = Field(default=None, sa_type=json_of(tuple[RunWarning, ...]))
    # Of the notes as the agent last knew them, so that a follow-up does not replace newer ones.
    notes_digest: str | None = None

    summary: str = ""
    message: str | None = None
    # Those of `DAWNRUN_COMMIT_RANGE` and its like, which every turn gets.
    variables: dict[str, str] | None = Field(default=None, sa_type=json_of(dict[str, str]))
    refusals: tuple[Refusal, ...] | None = Field(default=None, sa_type=json_of(tuple[Refusal, ...]))
    # What a strict run's setup command reached that the rest of the run may not.
    setup_hosts: tuple[str, ...] | None = Field(default=None, sa_type=json_of(tuple[str, ...]))
    # Large, so last: lists leave these unread.
    measured: Measured | None = Field(default=None, sa_type=json_of(Measured))
    check_output: str | None = None
    output: str | None = None
    # What its page showed when it last failed, for search.
    failure_text: str | None = None
    config: str

    if TYPE_CHECKING:
        # These come from other tables: see the end of this file. Only lists read the last two with the row.
        open_turn: Status | None = None
        automation_name: str = ""
        change_state: "ChangeState | None" = None

    @property
    def definition(self) -> Definition:
        return read_definition(self.config)

    @property
    def commit_of_base_branch(self) -> str | None:
        return self.base_branch_commit or self.base_commit

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def was_cut_short(self) -> bool:
        return self.reason in CUT_SHORT

    @property
    def at(self) -> datetime:
        """When the run started, or for missed slots when the last was due."""
        return self.started_at or self.missed_until or self.created_at

    @property
    def is_on_github(self) -> bool:
        return self.executor == ON_GITHUB

    @property
    def is_in_outbox(self) -> bool:
        return self.is_active and self.executor == IN_OUTBOX

    @property
    def is_busy(self) -> bool:
        return self.is_active or self.open_turn is not None

    @property
    def follow_up(self) -> Status | None:
        return None if self.is_active else self.open_turn

    @property
    def waits_for(self) -> WaitingFor | None:
        """`waiting_for`, or for work that is still in the queue, what it needs to be taken."""
        if self.open_turn is Status.PENDING:
            return self.waiting_for or (WaitingFor.SEAT if self.host == LOCAL_HOST else WaitingFor.HOST)
        return self.waiting_for

    @property
    def is_assistant(self) -> bool:
        return self.automation_id is None and self.cause is not Cause.TRIAL


class Turn(Numbered, table=True):
    """One stretch of a run's work. Its outcome includes that of the check that follows the agent."""

    __table_args__ = (index_where("ix_turn_open", "finished_at IS NULL", "run_id"), NEVER_REUSE_IDS)

    run_id: int = Field(foreign_key="run.id", ondelete="CASCADE", index=True)
    cause: TurnCause = Field(sa_type=one_of(TurnCause))
    status: Status = Field(sa_type=one_of(Status))
    reason: Reason | None = Field(default=None, sa_type=one_of(Reason))
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    tokens: int | None = Field(default=None, sa_type=BigInteger)
    usd: float | None = None
    message: str | None = None
    # None where it is the automation's, or follows from the cause. Every prompt is in the session.
    prompt: str | None = None
    # Its earliest time, and what it has last waited for.
    not_before: datetime | None = None
    wait: Wait | None = Field(default=None, sa_type=json_of(Wait))
    # What is left of the run's time limit. None for all of it.
    seconds_left: float | None = None


TURN_IS_OPEN = col(Turn.finished_at).is_(None)


class RunEvidence(SQLModel, table=True):
    """The evidence of a run's latest check."""

    __tablename__ = "run_evidence"

    run_id: int = Field(primary_key=True, foreign_key="run.id", ondelete="CASCADE")
    evidence: Evidence = Field(sa_type=json_of(Evidence))


class SessionEvent(SQLModel, table=True):
    __tablename__ = "session_event"
    __table_args__ = (Index(None, "run_id", "block"),)

    run_id: int = Field(primary_key=True, foreign_key="run.id", ondelete="CASCADE")
    # How many bytes the session had held when this event ended: its order, cursor and size in one.
    position: int = Field(primary_key=True, sa_type=BigInteger)
    # Events that are shown as one, such as the pieces of a message, share the first one's position.
    block: int = Field(sa_type=BigInteger)
    at: datetime
    kind: str
    text: str = ""
    data: dict[str, Any] | None = Field(default=None, sa_type=JSON(none_as_null=True))


class Answer(StrEnum):
    WAITING = "waiting"
    ALLOWED = "allowed"
    ALWAYS = "always"
    DENIED = "denied"
    EXPIRED = "expired"

    @property
    def allows(self) -> bool:
        return self in (Answer.ALLOWED, Answer.ALWAYS)


class Approval(Numbered, table=True):
    __table_args__ = NEVER_REUSE_IDS

    run_id: int = Field(foreign_key="run.id", ondelete="CASCADE", index=True)
    answer: Answer = Field(default=Answer.WAITING, sa_type=one_of(Answer), index=True)
    asked_at: datetime
    expires_at: datetime
    action: Action = Field(sa_type=json_of(Action))
    # What "Always for this automation" would add, where an allow-list can cover the action.
    grant: Grant | None = Field(default=None, sa_type=json_of(Grant))


class ChangeState(StrEnum):
    AWAITING_REVIEW = "awaiting_review"
    APPLIED = "applied"
    KEPT = "kept"
    DISCARDED = "discarded"
    MADE_IN_PLACE = "made_in_place"
    MERGED = "merged"
    OBSOLETE = "obsolete"
    # Refused outside Dawnrun: its pull request was closed, its branch deleted, or its merge taken back.
    CLOSED = "closed"


OPEN_STATES = (ChangeState.AWAITING_REVIEW, ChangeState.KEPT)


class Change(SQLModel, table=True):
    run_id: int = Field(primary_key=True, foreign_key="run.id", ondelete="CASCADE")
    state: ChangeState = Field(sa_type=one_of(ChangeState), index=True)
    files: int
    insertions: int
    deletions: int
    branch: str | None = None
    pull_request_url: str | None = None
    patch: bytes
    # The branch that was checked out when it was last applied.
    applied_to: str | None = None
    # While a change awaits review: what was applied, or kept on `branch`, before.
    applied_patch: bytes | None = None
    kept_patch: bytes | None = None
    # Whether the user applied only some of its files, which no check has seen apart from the rest.
    is_split: bool = False
    # Why it is merged, obsolete, discarded or closed.
    reason: str | None = None
    # Of a fix: the failures that it mends or is meant to, by the keys that they have as findings.
    mends: tuple[str, ...] | None = Field(default=None, sa_type=json_of(tuple[str, ...]))
    # Whether it holds edits that no run has made, or that the user asked for after its merge.
    by_hand: bool = False
    # The commits at which the branches were when upkeep last looked, and whether it then found work to do.
    compared_with: str | None = None
    is_behind: bool = False
    # The failed workflows and review comments of its pull request that the agent or the user was given.
    heard: tuple[str, ...] | None = Field(default=None, sa_type=json_of(tuple[str, ...]))
    # Grows with each new patch and each Apply, so that upkeep and an open page know when to look again.
    version: int = 0
    listing: tuple[PatchFile, ...] | None = Field(default=None, sa_type=json_of(tuple[PatchFile, ...]))

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES


class OngoingOutage(SQLModel, table=True):
    """An outage that holds an automation up. It is deleted when one of its runs gets through."""

    __tablename__ = "ongoing_outage"

    automation_id: int = Field(primary_key=True, foreign_key="automation.id", ondelete="CASCADE")
    since: datetime
    # Until when its events stay queued, since their runs would only fail too.
    held_until: datetime | None = None
    # When one of its failures last reached the Inbox.
    reported_at: datetime | None = None


def _add_to_run(name: str, query: SelectOfScalar[Any], *, deferred: bool) -> None:
    value = query.correlate(Run).limit(1).scalar_subquery()
    class_mapper(Run).add_property(name, column_property(value, deferred=deferred, expire_on_flush=False))


_add_to_run("open_turn", select(Turn.status).where(Turn.run_id == Run.id, TURN_IS_OPEN), deferred=False)
_add_to_run(
    "automation_name", select(Automation.name).where(Automation.id == Run.automation_id), deferred=True
)
_add_to_run("change_state", select(Change.state).where(Change.run_id == Run.id), deferred=True)
