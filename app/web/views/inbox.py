"""The Inbox view."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.api.parameters import Ctx
from app.inbox import notices, overview, summary, unread
from app.inbox.overview import Row
from app.inbox.unread import Section
from app.outbox import overview as outbox
from app.store import findings
from app.web.layout import page
from app.web.rendering import Cursor

# So that no section pushes a later one out of sight. A section's own page shows more.
ROWS_IN_A_SECTION = 10
ROWS_ON_ITS_PAGE = 50
ENTRIES_IN_A_ROW = 50
# Each change and each finding needs a decision of its own, so this many of them start unfolded.
UNFOLDED_AT_FIRST = 12

Keys = Annotated[list[str], Query(default_factory=list, max_length=100)]

router = APIRouter()


@router.get("/inbox")
def show_inbox(
    request: Request,
    ctx: Ctx,
    unfold: Keys,
    fold: Keys,
    section: Section | None = None,
    cursor: Cursor = None,
) -> Response:
    now = ctx.clock.now()
    span = slice(cursor or 0, (cursor or 0) + ROWS_ON_ITS_PAGE) if section else slice(0, ROWS_IN_A_SECTION)
    with ctx.db.read() as tx:
        wanted = [each for each in overview.FOLDED_SECTIONS if section in (None, each)]
        parts = {each: unread.part_of(tx, each, span, now=now) for each in wanted}
        rows = overview.rows(tx, [group for part in parts.values() for group in part.groups])
        since = summary.last_looked(tx, now=now)
        return page(
            request,
            "inbox/inbox.html",
            now=now,
            only=section,
            since=since,
            lines=[] if section else summary.lines(tx, since, now=now),
            notices=notices.standing(ctx, tx),
            outbox=outbox.read(tx),
            asking=overview.asking(tx),
            sections={each: part for each, part in parts.items() if part.all_items},
            shown=rows,
            last_shown=span.stop,
            unfolded={
                row.key: overview.entries(tx, row.group, now=now, limit=ENTRIES_IN_A_ROW)
                for row in _to_unfold(rows, unfold=unfold, fold=fold)
            },
            known=findings.count(tx, findings.IS_KNOWN),
        )


def _to_unfold(rows: Sequence[Row], *, unfold: Collection[str], fold: Collection[str]) -> Iterator[Row]:
    room = {Section.CHANGES: UNFOLDED_AT_FIRST, Section.FINDINGS: UNFOLDED_AT_FIRST}
    for row in (each for each in rows if each.group.count > 1):
        # Folding one row does not give its room to the next, which would unfold by itself.
        if fits := row.group.count <= room.get(row.group.section, 0):
            room[row.group.section] -= row.group.count
        if row.key in unfold or (fits and row.key not in fold):
            yield row
