"""API routes for the Inbox."""

from datetime import datetime
from typing import Self

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.findings import Snooze, Why
from app.api.schemas import Ctx, FromRow, Listing, Paging
from app.core.fields import StorableText, StrictModel
from app.core.runs.findings import Severity
from app.core.runs.inbox import Section
from app.core.text.formatting import shorten
from app.inbox import notices, overview, summary, triage
from app.inbox.notices import Notice
from app.inbox.overview import Asking, Row, RunEntry, Source
from app.inbox.summary import Line
from app.inbox.triage import Action
from app.outbox import overview as outbox
from app.store.inbox import unread
from app.store.inbox.unread import Group

router = APIRouter(prefix="/inbox", tags=["inbox"])


class RowOut(BaseModel):
    section: Section
    item: str | None = Field(description="Names all that the row holds, for an action. An approval has none.")
    count: int
    text: str = Field(description="Of the newest run, or of one of the most severe findings.")
    at: datetime
    automation_id: int | None = None
    automation_name: str | None = None
    repository: str | None = None
    run_id: int
    approval_id: int | None = None
    finding_id: int | None = None
    severity: Severity | None = None

    @classmethod
    def of_approval(cls, asking: Asking) -> Self:
        approval = asking.approval
        row = {"section": Section.APPROVALS, "item": None, "count": 1, "text": approval.action.subject}
        about = {"at": approval.asked_at, "run_id": approval.run_id, "approval_id": approval.id}
        return cls.model_validate(row | about | _named(asking.source))

    @classmethod
    def of(cls, row: Row) -> Self:
        first = row.first
        if isinstance(first, RunEntry):
            about = {"text": shorten(first.text, 300), "at": first.run.finished_at, "run_id": first.run.id}
        else:
            about = {"text": first.title, "at": first.unread_since, "run_id": first.news_run_id}
            about |= {"finding_id": first.id, "severity": first.severity}
        held = {"section": row.group.section, "item": row.item, "count": row.group.count}
        return cls.model_validate(held | about | _named(row.source))


class InboxOut(Listing[RowOut]):
    since: datetime = Field(description="When the user last looked.")
    summary: list[Line]
    notices: list[Notice]
    undelivered: int = Field(description="How many items `GET /outbox` has for the user.")
    unread: int = Field(description="The number on the badge.")


class Items(StrictModel):
    items: list[StorableText] = Field(description="Each is `run:ID`, `finding:ID` or a row's `item`.")


class ItemsUntil(Items, Snooze):
    pass


class ItemsAndWhy(Items, Why):
    pass


class DoneOut(FromRow):
    runs: int
    findings: int
    undo_id: int | None = Field(description="Null if nothing was changed.")


@router.get("")
def get_inbox(ctx: Ctx, paging: Paging, section: Section | None = None) -> InboxOut:
    """Approvals, changes to review, failures, findings, then other answers."""
    now = ctx.clock.now()
    with ctx.db.read() as tx:
        asking = overview.asking(tx) if section in (None, Section.APPROVALS) else []
        folded = [each for each in overview.FOLDED_SECTIONS if section in (None, each)]
        everything = [*asking, *(group for each in folded for group in unread.groups(tx, each, now=now))]
        page, since = paging.listing(everything), summary.last_looked(tx, now=now)
        rows = overview.rows(tx, [each for each in page.items if isinstance(each, Group)])
        return InboxOut(
            items=[
                *(RowOut.of_approval(each) for each in page.items if isinstance(each, Asking)),
                *map(RowOut.of, rows),
            ],
            next=page.next,
            since=since,
            summary=summary.lines(tx, since, now=now),
            notices=notices.standing(ctx, tx),
            undelivered=len(outbox.read(tx)),
            unread=unread.count(tx, now=now),
        )


@router.post("/seen", status_code=204)
def record_look(ctx: Ctx) -> None:
    """The next visit's summary starts from here."""
    summary.record_look(ctx)


@router.post("/undo/{undo_id:int}", status_code=204)
def undo(ctx: Ctx, undo_id: int) -> None:
    triage.undo(ctx, undo_id)


@router.post("/read")
def mark_read(ctx: Ctx, body: Items | None = None) -> DoneOut:
    """Without a body, marks everything read."""
    return DoneOut.model_validate(triage.act(ctx, Action.READ, body.items) if body else triage.read_all(ctx))


@router.post("/snooze")
def snooze_findings(ctx: Ctx, body: ItemsUntil) -> DoneOut:
    return DoneOut.model_validate(triage.act(ctx, Action.SNOOZE, body.items, until=body.until))


@router.post("/dismiss")
def dismiss_findings(ctx: Ctx, body: ItemsAndWhy) -> DoneOut:
    return DoneOut.model_validate(triage.act(ctx, Action.DISMISS, body.items, reason=body.reason))


@router.post("/resolve")
def resolve_findings(ctx: Ctx, body: ItemsAndWhy) -> DoneOut:
    return DoneOut.model_validate(triage.act(ctx, Action.RESOLVE, body.items, reason=body.reason))


@router.post("/reopen")
def reopen_findings(ctx: Ctx, body: Items) -> DoneOut:
    return DoneOut.model_validate(triage.act(ctx, Action.REOPEN, body.items))


def _named(source: Source | None) -> dict[str, object]:
    if source is None:
        return {}
    return {"automation_id": source.id, "automation_name": source.name, "repository": source.repository}
