"""A run's Session, Changes and Activity tabs, and the actions on a run."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from sqlmodel import Session

from app.automations import targets
from app.core.problems import Problem
from app.outbox import alerting
from app.runs import approvals, inbox
from app.runs.review import actions as review
from app.store import activity, events, runs, sessions
from app.store.activity import ActivityFilter
from app.store.tables import Change, CloudTask
from app.web.layout import page
from app.web.markup import DIFF_BYTES
from app.web.rendering import Ctx, Cursor, Position, action_result, fragment
from app.web.views.github import router as github_actions

ACTIVITY_ROWS = 200

router = APIRouter()
router.include_router(github_actions)


@router.get("/runs/{run_id:int}")
def show_session(request: Request, ctx: Ctx, run_id: int, until: Position = None) -> Response:
    with ctx.db.read() as tx:
        header = _header(tx, run_id)
        # The session has its own, smaller updates.
        window = None if "hx-request" in request.headers else sessions.window(tx, run_id, until=until)
    return page(request, "runs/session.html", **header, window=window)


@router.get("/runs/{run_id:int}/blocks")
def session_update(request: Request, ctx: Ctx, run_id: int, after: Position = 0) -> Response:
    with ctx.db.read() as tx:
        window = sessions.window(tx, runs.get(tx, run_id).id, after=after or 0)
    return fragment(request, "runs/_blocks.html", window=window, run_id=run_id)


@router.get("/runs/{run_id:int}/changes")
def show_changes(request: Request, ctx: Ctx, run_id: int) -> Response:
    with ctx.db.read() as tx:
        return page(request, "runs/changes.html", **_header(tx, run_id), shown_bytes=DIFF_BYTES)


@router.get("/runs/{run_id:int}/activity")
def show_activity(request: Request, ctx: Ctx, run_id: int, cursor: Cursor = None) -> Response:
    with ctx.db.read() as tx:
        header = _header(tx, run_id)
        entries = activity.entries(tx, ActivityFilter(run_id), cursor=cursor, limit=ACTIVITY_ROWS)
    return page(request, "runs/activity.html", **header, entries=entries)


@router.post("/runs/{run_id:int}/stop")
def stop(ctx: Ctx, run_id: int) -> Response:
    targets.stop(ctx, run_id)
    return action_result(say="Stopping. What the run has already done is not undone.")


@router.post("/runs/{run_id:int}/follow-up")
def follow_up(ctx: Ctx, run_id: int, prompt: Annotated[str, Form()] = "") -> Response:
    targets.follow_up(ctx, run_id, prompt.replace("\r\n", "\n"))
    return action_result()


@router.post("/runs/{run_id:int}/mark/{state}")
def set_read(ctx: Ctx, run_id: int, state: Literal["read", "unread"]) -> Response:
    inbox.set_read(ctx, run_id, read=state == "read")
    return action_result(go="/inbox" if state == "unread" else None)


@router.post("/runs/{run_id:int}/allow-refused")
def allow_refused(ctx: Ctx, run_id: int, subject: Annotated[str, Form()] = "") -> Response:
    automation = approvals.allow_refused(ctx, run_id, [subject.replace("\r\n", "\n")] if subject else None)
    return action_result(say=f"Later runs of {automation.name} may do this.")


@router.post("/runs/{run_id:int}/apply")
def apply(ctx: Ctx, run_id: int) -> Response:
    note = review.apply(ctx, run_id).note()
    return action_result(say=f"Applied to the workspace. Nothing was staged or committed. {note}".strip())


@router.get("/runs/{run_id:int}/apply-target")
def show_apply_target(request: Request, ctx: Ctx, run_id: int) -> Response:
    """Says where Apply would write. It is a separate request, since it runs git, perhaps remotely."""
    try:
        note = review.apply_target(ctx, run_id).note()
    except Problem as problem:
        note = str(problem)
    return fragment(request, "runs/apply_target_update.html", note=note)


@router.post("/runs/{run_id:int}/keep")
def keep_as_branch(ctx: Ctx, run_id: int) -> Response:
    return action_result(say=f"Kept as the branch {review.keep_as_branch(ctx, run_id)}.")


@router.post("/runs/{run_id:int}/discard")
def discard(ctx: Ctx, run_id: int) -> Response:
    review.discard(ctx, run_id)
    return action_result()


@router.post("/approvals/{approval_id:int}/{choice}")
def answer_approval(ctx: Ctx, approval_id: int, choice: approvals.Choice) -> Response:
    approvals.answer(ctx, approval_id, choice)
    return action_result()


def _header(tx: Session, run_id: int) -> dict[str, Any]:
    return {
        "run": (run := runs.get(tx, run_id)),
        "offers": approvals.offers(tx, run),
        "change": tx.get(Change, run_id),
        "task": tx.get(CloudTask, run_id),
        "event": events.event_of(tx, run_id),
        "approvals": [each.approval for each in approvals.waiting(tx) if each.approval.run_id == run_id],
        "undelivered": alerting.failed_deliveries(tx, run_id=run_id),
    }
