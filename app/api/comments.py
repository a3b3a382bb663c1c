"""API routes for comments on the lines of a run's change."""

from fastapi import APIRouter
from pydantic import Field

from app.api.parameters import Ctx, Page, Paging
from app.api.schemas import FromRow, RunOut
from app.core.diffs.lines import Side
from app.core.fields import StorableText, StrictModel, WholeNumber
from app.runs import later_turns
from app.runs.review import comments
from app.store import runs
from app.store.pages import Listing
from app.store.tables.columns import MAX_ID

router = APIRouter(tags=["runs"])


class CommentText(StrictModel):
    text: StorableText


class NewComment(CommentText):
    path: StorableText = Field(description="The file's path, or its `id` in the change.")
    line: WholeNumber = Field(ge=1, le=MAX_ID)
    start_line: WholeNumber | None = Field(None, ge=1, le=MAX_ID, description="For a range, its first line.")
    side: Side = Field(Side.NEW, description="With `old`, the numbers are those before the change.")


class CommentOut(FromRow):
    id: int
    path: str
    side: Side
    start_line: int
    line: int
    quote: str
    text: str


class ReviewToSend(StrictModel):
    prompt: StorableText = Field("", description="A message to go before the comments.")


@router.get("/runs/{run_id:int}/comments")
def list_comments(ctx: Ctx, run_id: int, paging: Paging) -> Listing[CommentOut]:
    """Lists the comments on the run's change that are not sent yet."""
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
def send_comments(ctx: Ctx, page: Page, run_id: int, body: ReviewToSend | None = None) -> RunOut:
    """Sends all waiting comments to the agent, as one follow-up."""
    page.say("Sent as a follow-up. The agent answers in the session.")
    return RunOut.model_validate(later_turns.send_comments(ctx, run_id, body.prompt if body else ""))


@router.patch("/runs/{run_id:int}/comments/{comment_id:int}")
def edit_comment(ctx: Ctx, run_id: int, comment_id: int, body: CommentText) -> CommentOut:
    return CommentOut.model_validate(comments.edit(ctx, run_id, comment_id, body.text))


@router.delete("/runs/{run_id:int}/comments/{comment_id:int}", status_code=204)
def delete_comment(ctx: Ctx, run_id: int, comment_id: int) -> None:
    comments.delete(ctx, run_id, comment_id)
