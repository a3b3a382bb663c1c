"""A run's Session and Activity tabs, and the header that all of its tabs share."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from sqlmodel import Session

from app.api.parameters import Ctx
from app.core.permissions.grants import once_allowed
from app.outbox import overview
from app.runs import approvals
from app.store import activity, automations, changes, events, findings, runs, sessions
from app.store.activity import ActivityFilter
from app.store.tables import CloudTask
from app.web.layout import page
from app.web.rendering import Cursor, Position, fragment

ACTIVITY_ROWS = 200

router = APIRouter()


@router.get("/runs/{run_id:int}")
def show_session(request: Request, ctx: Ctx, run_id: int, until: Position = None) -> Response:
    with ctx.db.read() as tx:
        header = run_header(tx, run_id)
        # The session has its own, smaller updates.
        window = None if "hx-request" in request.headers else sessions.window(tx, run_id, until=until)
    return page(request, "runs/session.html", **header, window=window)


@router.get("/runs/{run_id:int}/blocks")
def session_update(request: Request, ctx: Ctx, run_id: int, after: Position = 0) -> Response:
    with ctx.db.read() as tx:
        window = sessions.window(tx, runs.get(tx, run_id).id, after=after or 0)
    return fragment(request, "runs/_blocks.html", window=window, run_id=run_id)


@router.get("/runs/{run_id:int}/activity")
def show_activity(request: Request, ctx: Ctx, run_id: int, cursor: Cursor = None) -> Response:
    with ctx.db.read() as tx:
        header = run_header(tx, run_id)
        entries = activity.entries(tx, ActivityFilter(run_id), cursor=cursor, limit=ACTIVITY_ROWS)
    return page(request, "runs/activity.html", **header, entries=entries)


def run_header(tx: Session, run_id: int) -> dict[str, Any]:
    """Returns the values for `runs/run.html`, which every tab of a run extends."""
    return {
        "run": (run := runs.get(tx, run_id)),
        "today": automations.get(tx, run.automation_id).readable_definition if run.automation_id else None,
        "labels": automations.workspace_labels(tx),
        "offers": (offers := approvals.offers(tx, run)),
        # An edit of the automation can allow a refusal too.
        "as_of_now": partial(once_allowed, allowed=[each.refusal for each in offers if each.is_allowed_now]),
        "change": changes.outline(tx, run_id),
        "findings": findings.count_of_run(tx, run_id),
        "task": tx.get(CloudTask, run_id),
        "event": events.event_of(tx, run_id),
        "approvals": [each.approval for each in approvals.waiting(tx) if each.approval.run_id == run_id],
        "outbox": overview.of_run(tx, run),
    }
