"""API routes for findings."""

from datetime import datetime
from typing import Self

from fastapi import APIRouter
from pydantic import AwareDatetime, Field

from app.api.parameters import Ctx, IdQuery, Page, Paging
from app.api.runs import STARTS_A_RUN, open_run
from app.api.schemas import Reply, RunOut
from app.core.fields import StorableText, StrictModel, WholeNumber
from app.core.runs.findings import FindingState, Mention, Severity
from app.inbox import fixing, triage
from app.inbox.triage import Action
from app.store import findings, runs
from app.store.pages import Listing
from app.store.tables import Finding

router = APIRouter(tags=["findings"])


class FindingOut(Reply):
    id: int
    automation_id: int
    key: str
    severity: Severity
    title: str
    body: str
    path: str | None
    line: int | None
    url: str | None
    state: FindingState
    unread: bool = Field(description="Whether it is in the Inbox.")
    snoozed_until: datetime | None
    reason: str | None = Field(description="Why it was dismissed or resolved.")
    closed_at: datetime | None
    first_seen_at: datetime
    last_seen_at: datetime
    times_seen: int = Field(description="How many runs have reported it.")
    last_run_id: int

    @classmethod
    def of(cls, finding: Finding, now: datetime) -> Self:
        state = finding.state_at(now)
        until = finding.unread_since if state is FindingState.SNOOZED else None
        return cls.model_validate(
            dict(finding) | {"state": state, "unread": finding.is_unread_at(now), "snoozed_until": until}
        )


class Why(StrictModel):
    reason: StorableText = Field("", description="For a dismissal, the next run is told it.")


class Snooze(StrictModel):
    until: AwareDatetime | None = Field(None, description="When it returns to the Inbox.")
    days: WholeNumber = Field(
        triage.SNOOZE_DAYS,
        ge=1,
        le=3650,
        description="Without `until`, it returns this many midnights from now.",
    )


class MentionOut(Reply):
    kind: Mention
    finding: FindingOut


@router.get("/findings")
def list_findings(
    ctx: Ctx,
    paging: Paging,
    state: FindingState = FindingState.OPEN,
    automation_id: IdQuery = None,
    severity: Severity | None = None,
) -> Listing[FindingOut]:
    """Lists findings, each once and the most severe first. By default, those that are open."""
    wanted = findings.is_in(state, now := ctx.clock.now(), automation_id, severity)
    with ctx.db.read() as tx:
        page = findings.listed(tx, wanted, cursor=paging.cursor, limit=paging.limit)
    return Listing(items=[FindingOut.of(each, now) for each in page.items], next=page.next)


@router.get("/findings/{finding_id:int}")
def get_finding(ctx: Ctx, finding_id: int) -> FindingOut:
    with ctx.db.read() as tx:
        return FindingOut.of(findings.get(tx, finding_id), ctx.clock.now())


@router.post("/findings/{finding_id:int}/snooze")
def snooze_finding(ctx: Ctx, finding_id: int, body: Snooze | None = None) -> FindingOut:
    triage.act(ctx, Action.SNOOZE, [f"finding:{finding_id}"], **dict(body or ()))
    return get_finding(ctx, finding_id)


@router.post("/findings/{finding_id:int}/dismiss")
def dismiss_finding(ctx: Ctx, finding_id: int, body: Why | None = None) -> FindingOut:
    triage.act(ctx, Action.DISMISS, [f"finding:{finding_id}"], **dict(body or ()))
    return get_finding(ctx, finding_id)


@router.post("/findings/{finding_id:int}/resolve")
def resolve_finding(ctx: Ctx, finding_id: int, body: Why | None = None) -> FindingOut:
    triage.act(ctx, Action.RESOLVE, [f"finding:{finding_id}"], **dict(body or ()))
    return get_finding(ctx, finding_id)


@router.post("/findings/{finding_id:int}/reopen")
def reopen_finding(ctx: Ctx, finding_id: int) -> FindingOut:
    """Puts a finding that is snoozed, dismissed, resolved or read back in the Inbox."""
    triage.act(ctx, Action.REOPEN, [f"finding:{finding_id}"])
    return get_finding(ctx, finding_id)


@router.post("/findings/{finding_id:int}/fix", **STARTS_A_RUN)
def fix_finding(ctx: Ctx, page: Page, finding_id: int) -> RunOut:
    """Starts a checked run in a worktree to fix the finding, or returns the one whose fix is on its way."""
    run, is_new = fixing.start(ctx, finding_id)
    page.say(
        "The fix has started. Its change will come to the Inbox." if is_new else f"Run {run.id} has its fix."
    )
    return open_run(page, run, is_new)


@router.get("/runs/{run_id:int}/findings")
def list_findings_of_run(ctx: Ctx, run_id: int, paging: Paging) -> Listing[MentionOut]:
    """Lists the findings that a run reported, resolved or was started to fix."""
    with ctx.db.read() as tx:
        mentioned = findings.of_run(tx, runs.get(tx, run_id).id)
    now = ctx.clock.now()
    return paging.listing(
        [MentionOut(kind=kind, finding=FindingOut.of(each, now)) for each, kind in mentioned]
    )
