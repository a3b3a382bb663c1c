"""A run's Changes tab, and the actions on its change."""

from fastapi import APIRouter, Request, Response

from app.core.problems import Problem
from app.runs.delivery.actions import wait_for_push
from app.runs.review import actions as review
from app.web.layout import page
from app.web.markup import DIFF_BYTES
from app.web.rendering import Ctx, action_result, fragment
from app.web.views.run_header import run_header

router = APIRouter()


@router.get("/runs/{run_id:int}/changes")
def show_changes(request: Request, ctx: Ctx, run_id: int) -> Response:
    with ctx.db.read() as tx:
        return page(request, "runs/changes.html", **run_header(tx, run_id), shown_bytes=DIFF_BYTES)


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
    branch = review.keep_as_branch(ctx, run_id)
    return action_result(say=f"Kept as the branch {branch}. {wait_for_push(ctx, run_id)}".strip())


@router.post("/runs/{run_id:int}/discard")
def discard(ctx: Ctx, run_id: int) -> Response:
    review.discard(ctx, run_id)
    return action_result()
