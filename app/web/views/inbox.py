"""The Inbox view."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.api.parameters import Ctx
from app.inbox import notices, overview, summary, unread
from app.inbox.overview import Row
from app.inbox.unread import Part, Section
from app.outbox import overview as outbox
from app.store import findings
from app.store.pages import Page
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


@dataclass(frozen=True)
class Shown:
    section: Section
    count: int
    rows: Page[Row]
    rows_left_out: int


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
            sections=[_shown(each, part, rows, span) for each, part in parts.items() if part.all_items],
            unfolded={
                row.key: overview.entries(tx, row.group, now=now, limit=ENTRIES_IN_A_ROW)
                for row in _to_unfold(rows, unfold=unfold, fold=fold)
            },
            known=findings.count_known(tx),
        )


def _shown(section: Section, part: Part, rows: Sequence[Row], span: slice) -> Shown:
    left_out = max(part.all_groups - span.stop, 0)
    its_rows = [row for row in rows if row.group.section is section]
    return Shown(section, part.all_items, Page(its_rows, span.stop if left_out else None), left_out)


def _to_unfold(rows: Sequence[Row], *, unfold: Collection[str], fold: Collection[str]) -> Iterator[Row]:
    room = {Section.CHANGES: UNFOLDED_AT_FIRST, Section.FINDINGS: UNFOLDED_AT_FIRST}
    for row in (each for each in rows if each.group.count > 1):
        # Folding one row does not give its room to the next, which would unfold by itself.
        if fits := row.group.count <= room.get(row.group.section, 0):
            room[row.group.section] -= row.group.count
        if row.key in unfold or (fits and row.key not in fold):
            yield row
