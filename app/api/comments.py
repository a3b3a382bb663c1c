"""API routes for comments on the lines of a run's change."""

from fastapi import APIRouter

from app.api.change_schemas import CommentOut, CommentText, NewComment, ReviewToSend
from app.api.schemas import Ctx, Listing, Paging, RunOut
from app.runs import review_turns
from app.runs.review import comments
from app.store import runs

router = APIRouter()


@router.get("/runs/{run_id:int}/comments")
def list_comments(ctx: Ctx, run_id: int, paging: Paging) -> Listing[CommentOut]:
    """Those that are not sent yet."""
    with ctx.db.read() as tx:
        waiting = comments.of_run(tx, runs.get(tx, run_id).id)
        return paging.listing([CommentOut.model_validate(comment) for comment in waiting])


@router.post("/runs/{run_id:int}/comments", status_code=201)
def add_comment(ctx: Ctx, run_id: int, body: NewComment) -> CommentOut:
    return CommentOut.model_validate(
        comments.add(
            ctx, run_id, body.path, body.text, side=body.side, line=body.line, start_line=body.start_line
        )
    )


@router.post("/runs/{run_id:int}/comments/send", status_code=202)
def send_comments(ctx: Ctx, run_id: int, body: ReviewToSend | None = None) -> RunOut:
    """Sends them all as one follow-up."""
    return RunOut.model_validate(review_turns.send_comments(ctx, run_id, body.prompt if body else ""))


@router.patch("/runs/{run_id:int}/comments/{comment_id:int}")
def edit_comment(ctx: Ctx, run_id: int, comment_id: int, body: CommentText) -> CommentOut:
    return CommentOut.model_validate(comments.edit(ctx, run_id, comment_id, body.text))


@router.delete("/runs/{run_id:int}/comments/{comment_id:int}", status_code=204)
def delete_comment(ctx: Ctx, run_id: int, comment_id: int) -> None:
    comments.delete(ctx, run_id, comment_id)
