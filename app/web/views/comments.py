"""The actions on comments in a run's Changes tab."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from app.core.diffs.lines import Side
from app.runs import review_turns
from app.runs.review import comments
from app.store.tables.columns import MAX_ID
from app.web.rendering import Ctx, FormText, action_result

LineNumber = Annotated[int, Form(ge=1, le=MAX_ID)]
Text = Annotated[str, Form()]

router = APIRouter()


@router.post("/runs/{run_id:int}/comments")
def add_comment(
    ctx: Ctx,
    run_id: int,
    file: FormText,
    side: Annotated[Side, Form()],
    start_line: LineNumber,
    line: LineNumber,
    text: Text = "",
) -> Response:
    comments.add(ctx, run_id, file, text, side=side, line=line, start_line=start_line)
    return action_result()


@router.post("/runs/{run_id:int}/comments/send")
def send_comments(ctx: Ctx, run_id: int, prompt: Text = "") -> Response:
    review_turns.send_comments(ctx, run_id, prompt.replace("\r\n", "\n"))
    return action_result(say="Sent as a follow-up. The agent answers in the session.")


@router.post("/runs/{run_id:int}/comments/{comment_id:int}")
def edit_comment(ctx: Ctx, run_id: int, comment_id: int, text: Text = "") -> Response:
    comments.edit(ctx, run_id, comment_id, text)
    return action_result()


@router.post("/runs/{run_id:int}/comments/{comment_id:int}/delete")
def delete_comment(ctx: Ctx, run_id: int, comment_id: int) -> Response:
    comments.delete(ctx, run_id, comment_id)
    return action_result()
