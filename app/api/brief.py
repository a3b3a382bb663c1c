"""API routes for the morning brief."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.schemas import Ctx
from app.core.fields import StrictModel
from app.core.preferences import BriefSchedule
from app.inbox import brief
from app.store import preferences

router = APIRouter(prefix="/brief", tags=["inbox"])


class BriefChoice(StrictModel):
    schedule: BriefSchedule | None = Field(description="In the machine's zone. Null turns the brief off.")


class BriefOut(BaseModel):
    schedule: BriefSchedule | None
    next_at: datetime | None


@router.get("")
def get_brief(ctx: Ctx) -> BriefOut:
    with ctx.db.read() as tx:
        return BriefOut(schedule=preferences.read(tx).brief, next_at=brief.next_due(ctx, tx))


@router.put("")
def choose_brief(ctx: Ctx, body: BriefChoice) -> BriefOut:
    brief.choose(ctx, body.schedule)
    return get_brief(ctx)


@router.post("/send", status_code=202)
def send_brief(ctx: Ctx) -> None:
    """Sends one now, besides the daily one."""
    brief.send_now(ctx)
