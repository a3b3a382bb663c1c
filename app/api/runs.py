"""API routes for runs and their sessions, changes and approvals."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from app.api.schemas import (
    AllowLists,
    Applied,
    ApprovalOut,
    Ctx,
    Decision,
    EventOut,
    FilesToApply,
    FollowUp,
    IdQuery,
    Kept,
    Listing,
    Paging,
    RunOut,
    ToAllow,
    TurnOut,
)
from app.automations import targets
from app.core.statuses import Status
from app.runs import approvals
from app.runs.review import actions as review
from app.runs.review import changes
from app.store import history, runs, sessions, turns
from app.store.history import RunFilter

router = APIRouter(tags=["runs"])


@router.get("/runs")
def list_runs(
    ctx: Ctx, paging: Paging, automation_id: IdQuery = None, status: Status | None = None
) -> Listing[RunOut]:
    """Newest first."""
    with ctx.db.read() as tx:
        page = history.full_runs(
            tx, RunFilter(automation_id, status), cursor=paging.cursor, limit=paging.limit
        )
    return Listing(items=[RunOut.model_validate(run) for run in page.items], next=page.next)


@router.get("/runs/{run_id:int}")
def get_run(ctx: Ctx, run_id: int) -> RunOut:
    with ctx.db.read() as tx:
        return RunOut.model_validate(runs.get(tx, run_id))


@router.post("/runs/{run_id:int}/stop")
def stop_run(ctx: Ctx, run_id: int) -> RunOut:
    """Idempotent. A running run becomes `cancelled` once its processes have ended."""
    return RunOut.model_validate(targets.stop(ctx, run_id))


@router.post("/runs/{run_id:int}/follow-ups", status_code=202)
def send_follow_up(ctx: Ctx, run_id: int, body: FollowUp) -> RunOut:
    """The run's `follow_up` is null again when the agent has answered."""
    return RunOut.model_validate(targets.follow_up(ctx, run_id, body.prompt))


@router.get("/runs/{run_id:int}/events")
def list_events(ctx: Ctx, run_id: int, paging: Paging) -> Listing[EventOut]:
    """The session, oldest first."""
    with ctx.db.read() as tx:
        page = sessions.events(tx, runs.get(tx, run_id).id, cursor=paging.cursor, limit=paging.limit)
    return Listing(items=[EventOut.model_validate(event) for event in page.items], next=page.next)


@router.get("/runs/{run_id:int}/turns")
def list_turns(ctx: Ctx, run_id: int, paging: Paging) -> Listing[TurnOut]:
    """Oldest first."""
    with ctx.db.read() as tx:
        return paging.listing(
            [TurnOut.model_validate(turn) for turn in turns.of_run(tx, runs.get(tx, run_id).id)]
        )


@router.post("/runs/{run_id:int}/apply")
def apply_change(ctx: Ctx, run_id: int, body: FilesToApply | None = None) -> Applied:
    """Writes the change to the workspace's files, and neither stages nor commits it."""
    return Applied.model_validate(review.apply(ctx, run_id, body.paths if body else None))


@router.post("/runs/{run_id:int}/keep")
def keep_change(ctx: Ctx, run_id: int) -> Kept:
    return Kept(branch=review.keep_as_branch(ctx, run_id))


@router.post("/runs/{run_id:int}/discard")
def discard_change(ctx: Ctx, run_id: int) -> RunOut:
    review.discard(ctx, run_id)
    return get_run(ctx, run_id)


@router.post("/runs/{run_id:int}/allow-refused")
def allow_refused(ctx: Ctx, run_id: int, body: ToAllow | None = None) -> AllowLists:
    """Adds what the run was refused to its automation's allow-lists."""
    automation = approvals.allow_refused(ctx, run_id, body.subjects if body else None)
    return AllowLists.model_validate(automation.definition)


@router.get("/runs/{run_id:int}/diff", response_class=PlainTextResponse)
def get_diff(ctx: Ctx, run_id: int) -> Response:
    """A patch for `git apply`; empty where nothing changed."""
    saved_as = f'attachment; filename="run-{run_id}.patch"'
    return PlainTextResponse(changes.patch_of(ctx, run_id), headers={"Content-Disposition": saved_as})


@router.get("/approvals")
def list_approvals(ctx: Ctx, paging: Paging) -> Listing[ApprovalOut]:
    """Those that are waiting."""
    with ctx.db.read() as tx:
        return paging.listing([ApprovalOut.of(waiting.approval) for waiting in approvals.waiting(tx)])


@router.post("/approvals/{approval_id:int}")
def answer_approval(ctx: Ctx, approval_id: int, body: Decision) -> ApprovalOut:
    return ApprovalOut.of(approvals.answer(ctx, approval_id, body.decision))
