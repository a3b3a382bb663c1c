"""The Activity view and its export."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse

from app.api.parameters import Ctx, Search
from app.context import Context
from app.store import activity
from app.store.activity import ActivityFilter
from app.web.layout import page
from app.web.rendering import Cursor

ROWS = 100
EXPORT_ROWS = 1000

router = APIRouter()


async def _filter_from_query(
    run: Cursor = None, kind: Search = "", decision: Search = "", text: Search = ""
) -> ActivityFilter:
    return ActivityFilter(run, kind, decision, text)


FilterQuery = Annotated[ActivityFilter, Depends(_filter_from_query)]


@router.get("/activity")
def show_activity(request: Request, ctx: Ctx, wanted: FilterQuery, cursor: Cursor = None) -> Response:
    with ctx.db.read() as tx:
        entries = activity.entries(tx, wanted, cursor=cursor, limit=ROWS)
        linked = activity.surviving_runs(tx, entries.items)
    return page(request, "activity/activity.html", wanted=wanted, entries=entries, linked=linked)


@router.get("/activity.jsonl")
def export_activity(ctx: Ctx, wanted: FilterQuery) -> Response:
    saved_as = {"Content-Disposition": 'attachment; filename="activity.jsonl"'}
    return StreamingResponse(_lines(ctx, wanted), media_type="application/jsonl", headers=saved_as)


def _lines(ctx: Context, wanted: ActivityFilter) -> Iterator[str]:
    cursor = None
    while True:
        with ctx.db.read() as tx:
            found = activity.entries(tx, wanted, cursor=cursor, limit=EXPORT_ROWS)
        yield "".join(f"{entry.model_dump_json()}\n" for entry in found.items)
        if (cursor := found.next) is None:
            return
