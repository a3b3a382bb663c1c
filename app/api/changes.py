"""API routes for a run's change."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from app.api import comments
from app.api.change_schemas import Applied, ChangeOut, CheckAgain, FileOut, FilesToApply, PlacesOut
from app.api.refusals import TEXT_ROUTE_REFUSALS
from app.api.runs import get_run
from app.api.schemas import Ctx, Kept, RunOut
from app.runs import review_turns
from app.runs.delivery.actions import wait_for_push
from app.runs.review import actions as review
from app.runs.review import changes
from app.runs.review.places import places_of
from app.store import changes as stored
from app.store import runs

router = APIRouter(tags=["runs"])
router.include_router(comments.router)


@router.get("/runs/{run_id:int}/change")
def get_change(ctx: Ctx, run_id: int) -> ChangeOut:
    with ctx.db.read() as tx:
        if (change := stored.outline(tx, runs.get(tx, run_id).id)) is None:
            return ChangeOut()
        files = [FileOut.model_validate(file) for file in stored.files(tx, run_id)]
    return ChangeOut(
        state=change.state, branch=change.branch, pull_request_url=change.pull_request_url, files=files
    )


@router.get("/runs/{run_id:int}/places")
def get_places(ctx: Ctx, run_id: int) -> PlacesOut:
    """Where to go on with the run's work, in an editor or a terminal."""
    return PlacesOut.model_validate(places_of(ctx, review.find(ctx, run_id), run_id))


@router.post("/runs/{run_id:int}/check", status_code=202)
def check_again(ctx: Ctx, run_id: int, body: CheckAgain | None = None) -> RunOut:
    """The run's `follow_up` is null again when the check has ended, and `checked` has its result."""
    return RunOut.model_validate(
        review_turns.check_again(ctx, run_id, on_new_base=bool(body and body.on_new_base))
    )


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


@router.get("/runs/{run_id:int}/diff", response_class=PlainTextResponse, responses=TEXT_ROUTE_REFUSALS)
def get_diff(ctx: Ctx, run_id: int) -> Response:
    """A patch for `git apply`; empty where nothing changed."""
    saved_as = f'attachment; filename="run-{run_id}.patch"'
    return PlainTextResponse(changes.patch_of(ctx, run_id), headers={"Content-Disposition": saved_as})
