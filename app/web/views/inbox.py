"""The Inbox view: unread runs, and changes that await review."""

from fastapi import APIRouter, Request, Response

from app.maintenance import stray_worktrees
from app.outbox import overview
from app.runs import approvals, inbox
from app.store import history
from app.web.layout import page
from app.web.rendering import Ctx, Cursor, action_result

ROWS = 50

router = APIRouter(prefix="/inbox")


@router.get("")
def show_inbox(request: Request, ctx: Ctx, cursor: Cursor = None) -> Response:
    strays = stray_worktrees.strays(ctx)
    with ctx.db.read() as tx:
        asking = {each.approval.run_id: each.approval for each in approvals.waiting(tx)}
        return page(
            request,
            "inbox/inbox.html",
            runs=history.inbox(tx, cursor=cursor, limit=ROWS),
            asking=asking,
            strays=strays,
            outbox=overview.read(tx),
        )


@router.post("/read")
def set_all_read(ctx: Ctx) -> Response:
    inbox.set_all_read(ctx)
    return action_result()
