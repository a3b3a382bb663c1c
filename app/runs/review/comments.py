"""Keeps the user's comments on the lines of a change, until they are sent as a follow-up."""

from collections.abc import Sequence

from sqlmodel import Session, col, select

from app.context import Context
from app.core.diffs.comments import quote
from app.core.diffs.lines import Side
from app.core.problems import Conflict, Invalid, NotFound
from app.core.text.formatting import storable
from app.runs.review import diffs
from app.store import runs
from app.store.tables import ReviewComment
from app.store.tables.columns import MAX_ID

MOST_COMMENTS = 200
COMMENT_CHARACTERS = 10_000


def of_run(tx: Session, run_id: int) -> Sequence[ReviewComment]:
    """File by file, and from the top."""
    order = col(ReviewComment.path), col(ReviewComment.line), col(ReviewComment.id)
    return tx.exec(select(ReviewComment).where(ReviewComment.run_id == run_id).order_by(*order)).all()


def add(
    ctx: Context, run_id: int, id_or_path: str, text: str, *, side: Side, line: int, start_line: int | None
) -> ReviewComment:
    text, file = _checked(text), diffs.find_file(ctx, run_id, id_or_path)
    first, last = sorted((start_line or line, line))
    try:
        quoted = quote(diffs.lines_of(ctx, run_id, file), side, first, last)
    except Invalid:
        quoted = quote(diffs.lines_of(ctx, run_id, file, whole=True), side, first, last)
    with ctx.db.write() as tx:
        if runs.get(tx, run_id).session_id is None:
            raise Conflict("This run has no conversation, so no agent would read a comment.")
        if len(of_run(tx, run_id)) >= MOST_COMMENTS:
            raise Conflict(f"A review holds {MOST_COMMENTS} comments at most. Send these first.")
        comment = ReviewComment(
            run_id=run_id,
            file_id=file.id,
            path=file.path,
            side=side,
            start_line=first,
            line=last,
            quote=storable(quoted),
            text=text,
        )
        tx.add(comment)
    return comment


def edit(ctx: Context, run_id: int, comment_id: int, text: str) -> ReviewComment:
    with ctx.db.write() as tx:
        comment = _get(tx, run_id, comment_id)
        comment.text = _checked(text)
    return comment


def delete(ctx: Context, run_id: int, comment_id: int) -> None:
    with ctx.db.write() as tx:
        tx.delete(_get(tx, run_id, comment_id))


def _get(tx: Session, run_id: int, comment_id: int) -> ReviewComment:
    if comment_id <= MAX_ID and (comment := tx.get(ReviewComment, comment_id)) and comment.run_id == run_id:
        return comment
    raise NotFound(f"Run {run_id} has no comment {comment_id}. It may have been sent or deleted.")


def _checked(text: str) -> str:
    text = storable(text).replace("\r\n", "\n").strip()
    if not 0 < len(text) <= COMMENT_CHARACTERS:
        raise Invalid(f"Write a comment of 1 to {COMMENT_CHARACTERS:,} characters.", field="text")
    return text
