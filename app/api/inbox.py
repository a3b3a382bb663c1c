"""API routes for the Inbox."""

from datetime import datetime
from typing import Self

from fastapi import APIRouter
from pydantic import Field

from app.api.findings import Snooze, Why
from app.api.parameters import Ctx, Page, Paging
from app.api.schemas import Reply
from app.automations import preferences
from app.core.fields import StorableText, StrictModel
from app.core.runs.findings import Severity
from app.core.text.formatting import shorten
from app.inbox import notices, overview, summary, triage, unread
from app.inbox.notices import Notice
from app.inbox.overview import Asking, Row, RunEntry, Source
from app.inbox.summary import Line
from app.inbox.triage import Action, Done
from app.inbox.unread import Group, Section
from app.outbox import overview as outbox
from app.store.pages import Listing

router = APIRouter(prefix="/inbox", tags=["inbox"])


class RowOut(Reply):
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
    evidence: str | None = Field(None, description="Of a change, in a sentence.")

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
            about["evidence"] = first.run.evidence if first.change else None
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


class DoneOut(Reply):
    runs: int
    findings: int
    undo_id: int | None = Field(description="Null if nothing was changed.")


@router.get("")
def get_inbox(ctx: Ctx, paging: Paging, section: Section | None = None) -> InboxOut:
    """Lists what needs the user: approvals, changes to review, failures, findings, then other answers."""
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
    """Records that the user has looked at the Inbox. The next visit's summary starts from here."""
    summary.record_look(ctx)


@router.delete("/notices/upgraded_sandboxes", status_code=204)
def dismiss_sandbox_notice(ctx: Ctx) -> None:
    """Dismisses the notice that lists the automations whose sandbox an upgrade has replaced."""
    preferences.change(ctx, upgraded_sandboxes=())


@router.post("/undo/{undo_id:int}", status_code=204)
def undo(ctx: Ctx, page: Page, undo_id: int) -> None:
    """Takes back one of the last 20 actions in the Inbox, by the `undo_id` of its answer."""
    triage.undo(ctx, undo_id)
    page.say("Undone.")


@router.post("/read")
def mark_read(ctx: Ctx, page: Page, body: Items | None = None) -> DoneOut:
    """Marks the items read, or with no body everything."""
    done = triage.act(ctx, Action.READ, body.items) if body else triage.read_all(ctx)
    return _with_undo(page, "Marked {} read.", done)


@router.post("/snooze")
def snooze_findings(ctx: Ctx, page: Page, body: ItemsUntil) -> DoneOut:
    return _with_undo(page, "Snoozed {}.", triage.act(ctx, Action.SNOOZE, **dict(body)))


@router.post("/dismiss")
def dismiss_findings(ctx: Ctx, page: Page, body: ItemsAndWhy) -> DoneOut:
    return _with_undo(page, "Dismissed {}.", triage.act(ctx, Action.DISMISS, **dict(body)))


@router.post("/resolve")
def resolve_findings(ctx: Ctx, page: Page, body: ItemsAndWhy) -> DoneOut:
    return _with_undo(page, "Resolved {}.", triage.act(ctx, Action.RESOLVE, **dict(body)))


@router.post("/reopen")
def reopen_findings(ctx: Ctx, page: Page, body: Items) -> DoneOut:
    return _with_undo(page, "Moved {} to the Inbox.", triage.act(ctx, Action.REOPEN, body.items))


def _with_undo(page: Page, message: str, done: Done) -> DoneOut:
    if done.undo_id is None:
        page.say("There was nothing to change.")
    else:
        page.say(message.format(done.in_words()))
        page.offer_undo(f"/api/v1/inbox/undo/{done.undo_id}")
    return DoneOut.model_validate(done)


def _named(source: Source | None) -> dict[str, object]:
    if source is None:
        return {}
    return {"automation_id": source.id, "automation_name": source.name, "repository": source.repository}
