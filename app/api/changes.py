"""API routes for a run's change."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from app.api.runs import get_run
from app.api.schemas import (
    Applied,
    Ctx,
    FilesToApply,
    Kept,
    RunOut,
)
from app.runs.delivery.actions import wait_for_push
from app.runs.review import actions as review
from app.runs.review import changes

router = APIRouter(tags=["runs"])


@router.post("/runs/{run_id:int}/apply")
def apply_change(ctx: Ctx, run_id: int, body: FilesToApply | None = None) -> Applied:
    """Writes the change to the workspace's files, and neither stages nor commits it."""
    return Applied.model_validate(review.apply(ctx, run_id, body.paths if body else None))


@router.post("/runs/{run_id:int}/keep")
def keep_change(ctx: Ctx, run_id: int) -> Kept:
    branch = review.keep_as_branch(ctx, run_id)
    wait_for_push(ctx, run_id)
    return Kept(branch=branch)


@router.post("/runs/{run_id:int}/discard")
def discard_change(ctx: Ctx, run_id: int) -> RunOut:
    review.discard(ctx, run_id)
    return get_run(ctx, run_id)


@router.get("/runs/{run_id:int}/diff", response_class=PlainTextResponse)
def get_diff(ctx: Ctx, run_id: int) -> Response:
    """A patch for `git apply`; empty where nothing changed."""
    saved_as = f'attachment; filename="run-{run_id}.patch"'
    return PlainTextResponse(changes.patch_of(ctx, run_id), headers={"Content-Disposition": saved_as})
