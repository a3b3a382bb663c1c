"""API routes for the outbox: writes to GitHub and alerts that have not been delivered."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import AliasPath, Field

from app.api.parameters import Ctx, Page, Paging
from app.api.schemas import Reply, RunOut
from app.outbox import alert_delivery, github_writes, overview
from app.runs.delivery import actions as delivery
from app.store import runs
from app.store.pages import Listing
from app.store.tables import WriteState

router = APIRouter(tags=["outbox"])


class WriteOut(Reply):
    id: int
    run_id: int
    kind: str = Field(
        validation_alias=AliasPath("content", "kind"),
        description="`comment`, `labels`, `pull_request`, `push`, `close` or `hand_over`.",
    )
    description: str
    state: WriteState
    created_at: datetime
    attempts: int
    failure: str | None = Field(description="Why the last attempt failed.")
    url: str | None


class AlertOut(Reply):
    title: str
    run_id: int | None
    failure: str | None = Field(description="Null while it waits behind an earlier alert.")


class OutboxOut(Reply):
    refused: list[WriteOut]
    held_up: list[WriteOut]
    alerts: list[AlertOut]


@router.get("/outbox")
def get_outbox(ctx: Ctx) -> OutboxOut:
    """Lists the writes that GitHub has refused or not yet taken, and the alerts that are undelivered."""
    with ctx.db.read() as tx:
        outbox = overview.read(tx)
    return OutboxOut(
        refused=[WriteOut.model_validate(each.write) for each in outbox.refused],
        held_up=[WriteOut.model_validate(each.write) for each in outbox.held_up],
        alerts=[AlertOut.model_validate(alert) for alert in outbox.alerts],
    )


@router.post("/outbox/writes/retry", status_code=204)
def retry_all_writes(ctx: Ctx, page: Page) -> None:
    """Tries all undelivered writes now, except refused hand-overs. A rate limit is still waited out."""
    delivery.retry_all(ctx)
    page.say("Trying again.")


@router.post("/outbox/alerts/retry", status_code=204)
def retry_alerts(ctx: Ctx, page: Page) -> None:
    alert_delivery.retry(ctx)
    page.say("Trying again.")


@router.post("/outbox/alerts/discard", status_code=204)
def discard_alerts(ctx: Ctx) -> None:
    alert_delivery.discard(ctx)


@router.get("/runs/{run_id:int}/writes")
def list_writes(ctx: Ctx, run_id: int, paging: Paging) -> Listing[WriteOut]:
    """Lists the run's comments, labels, pull requests and hand-over to GitHub, oldest first."""
    with ctx.db.read() as tx:
        writes = github_writes.of_run(tx, runs.get(tx, run_id).id)
    return paging.listing([WriteOut.model_validate(write) for write in writes])


@router.post("/runs/{run_id:int}/writes/retry")
def retry_writes(ctx: Ctx, page: Page, run_id: int) -> RunOut:
    """Sends the writes that wait or were refused. A refused hand-over is retried as a new run."""
    if (run := delivery.retry(ctx, run_id)).id != run_id:
        page.go(f"/runs/{run.id}")
    else:
        with ctx.db.read() as tx:
            is_left = bool(github_writes.undelivered_of(tx, run_id))
        page.say("GitHub has still not taken it." if is_left else "Nothing is left to send.")
    return RunOut.model_validate(run)


@router.post("/runs/{run_id:int}/writes/discard")
def discard_writes(ctx: Ctx, run_id: int) -> RunOut:
    """Gives up the writes that wait or were refused."""
    return RunOut.model_validate(delivery.discard(ctx, run_id))
