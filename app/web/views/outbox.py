"""The dashboard's actions on what the outbox has not delivered."""

from fastapi import APIRouter, Response

from app.automations import targets
from app.outbox import alert_delivery, github_writes
from app.runs.delivery import actions as delivery
from app.web.rendering import Ctx, action_result

router = APIRouter()


@router.post("/outbox/writes/retry")
def retry_all_writes(ctx: Ctx) -> Response:
    delivery.retry_all(ctx)
    return action_result(say="Trying again.")


@router.post("/outbox/alerts/retry")
def retry_alerts(ctx: Ctx) -> Response:
    alert_delivery.retry(ctx)
    return action_result(say="Trying again.")


@router.post("/outbox/alerts/discard")
def discard_alerts(ctx: Ctx) -> Response:
    alert_delivery.discard(ctx)
    return action_result()


@router.post("/runs/{run_id:int}/writes/retry")
def retry_writes(ctx: Ctx, run_id: int) -> Response:
    if (run := delivery.retry(ctx, run_id)).id != run_id:
        return action_result(go=f"/runs/{run.id}")
    with ctx.db.read() as tx:
        is_left = bool(github_writes.undelivered_of(tx, run_id))
    return action_result(say="GitHub has still not taken it." if is_left else "Nothing is left to send.")


@router.post("/runs/{run_id:int}/writes/discard")
def discard_writes(ctx: Ctx, run_id: int) -> Response:
    delivery.discard(ctx, run_id)
    return action_result()


@router.post("/runs/{run_id:int}/again")
def run_again(ctx: Ctx, run_id: int) -> Response:
    return action_result(go=f"/runs/{targets.run_again(ctx, run_id).run.id}")
