"""The actions of the morning brief's section in Settings."""

from fastapi import APIRouter, Response

from app.inbox import brief
from app.web.rendering import Ctx, FormText, action_result

router = APIRouter(prefix="/settings/brief")


@router.post("")
def save_brief(ctx: Ctx, kind: FormText = "", time: FormText = "") -> Response:
    brief.choose(ctx, {"kind": kind, "time": time} if kind else None)
    return action_result(say="Saved.")


@router.post("/send")
def send_brief(ctx: Ctx) -> Response:
    brief.send_now(ctx)
    return action_result(say="The brief is on its way.")
