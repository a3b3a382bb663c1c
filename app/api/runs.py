"""API routes for runs and their sessions and approvals."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.api.schemas import (
    AllowLists,
    ApprovalOut,
    Ctx,
    Decision,
    EventOut,
    FollowUp,
    IdQuery,
    Listing,
    Paging,
    RunOut,
    ToAllow,
    TurnOut,
)
from app.automations import targets
from app.core.fields import StorableText
from app.core.runs.statuses import Status
from app.runs import approvals
from app.store import history, runs, sessions, turns
from app.store.history import RunFilter

Words = Annotated[StorableText, Query(max_length=500)]

router = APIRouter(tags=["runs"])


@router.get("/runs")
def list_runs(
    ctx: Ctx, paging: Paging, automation_id: IdQuery = None, status: Status | None = None, q: Words = ""
) -> Listing[RunOut]:
    """Newest first. `q` finds words in names, answers and findings, and has no syntax."""
    with ctx.db.read() as tx:
        page = history.full_runs(
            tx, RunFilter(automation_id, status, text=q), cursor=paging.cursor, limit=paging.limit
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


@router.post("/runs/{run_id:int}/allow-refused")
def allow_refused(ctx: Ctx, run_id: int, body: ToAllow | None = None) -> AllowLists:
    """Adds what the run was refused to its automation's allow-lists."""
    automation = approvals.allow_refused(ctx, run_id, body.subjects if body else None)
    return AllowLists.model_validate(automation.definition)


@router.get("/approvals")
def list_approvals(ctx: Ctx, paging: Paging) -> Listing[ApprovalOut]:
    """Those that are waiting."""
    with ctx.db.read() as tx:
        return paging.listing([ApprovalOut.of(waiting.approval) for waiting in approvals.waiting(tx)])


@router.post("/approvals/{approval_id:int}")
def answer_approval(ctx: Ctx, approval_id: int, body: Decision) -> ApprovalOut:
    return ApprovalOut.of(approvals.answer(ctx, approval_id, body.decision))
