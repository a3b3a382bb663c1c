"""A run's Session and Activity tabs, and the actions on a run."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from app.automations import targets
from app.runs import approvals, inbox
from app.store import activity, runs, sessions
from app.store.activity import ActivityFilter
from app.web.layout import page
from app.web.rendering import Ctx, Cursor, Position, action_result, fragment
from app.web.views.github import router as github_actions
from app.web.views.run_header import run_header

ACTIVITY_ROWS = 200

router = APIRouter()
router.include_router(github_actions)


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


@router.post("/approvals/{approval_id:int}/{choice}")
def answer_approval(ctx: Ctx, approval_id: int, choice: approvals.Choice) -> Response:
    approvals.answer(ctx, approval_id, choice)
    return action_result()
