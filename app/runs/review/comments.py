"""Keeps the user's comments on the lines of a change, and turns them into one prompt for the agent."""

import re
from collections.abc import Iterable, Sequence

from sqlmodel import Session, col, select

from app.context import Context
from app.core.diffs.lines import KINDS, Line, Side
from app.core.problems import Conflict, Invalid, NotFound
from app.core.text.formatting import storable
from app.runs.review import diffs
from app.store import runs
from app.store.tables import ReviewComment
from app.store.tables.columns import MAX_ID

MOST_COMMENTS = 200
COMMENT_CHARACTERS = 10_000

QUOTED_LINES = 20
QUOTED_CHARACTERS = 300
SIGNS = {kind: sign for sign, kind in KINDS.items()}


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
        quoted = _quote(diffs.lines_of(ctx, run_id, file), side, first, last)
    except Invalid:
        quoted = _quote(diffs.lines_of(ctx, run_id, file, whole=True), side, first, last)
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


def as_prompt(comments: Iterable[ReviewComment], message: str) -> str:
    parts = [_in_words(comment) for comment in comments]
    opening = "I have reviewed your change. Act on each comment below, and say what you did about it."
    return "\n\n".join(filter(None, [message.strip(), opening if parts else "", *parts]))


def _quote(lines: Sequence[Line], side: Side, start: int, end: int) -> str:
    """Returns these lines as the diff has them, so that the agent finds them even if they have moved."""
    chosen = [line for line in lines if start <= (line.number(side) or 0) <= end]
    if not chosen or (chosen[0].number(side), chosen[-1].number(side)) != (start, end):
        raise Invalid(
            f"The {side} side of this file has no {_span_of(start, end)}. Choose others.", field="line"
        )
    quoted = [SIGNS[line.kind] + line.text[:QUOTED_CHARACTERS].rstrip() for line in chosen]
    return "\n".join(
        quoted if len(quoted) <= QUOTED_LINES else [*quoted[: QUOTED_LINES - 1], " …", quoted[-1]]
    )


def _get(tx: Session, run_id: int, comment_id: int) -> ReviewComment:
    if comment_id <= MAX_ID and (comment := tx.get(ReviewComment, comment_id)) and comment.run_id == run_id:
        return comment
    raise NotFound(f"Run {run_id} has no comment {comment_id}. It may have been sent or deleted.")


def _checked(text: str) -> str:
    text = storable(text).replace("\r\n", "\n").strip()
    if not 0 < len(text) <= COMMENT_CHARACTERS:
        raise Invalid(f"Write a comment of 1 to {COMMENT_CHARACTERS:,} characters.", field="text")
    return text


def _span_of(start: int, end: int) -> str:
    return f"line {end}" if start == end else f"lines {start} to {end}"


def _in_words(comment: ReviewComment) -> str:
    # Longer than any run of backticks in the file, which therefore cannot end the quotation.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", comment.quote))])
    place = _span_of(comment.start_line, comment.line)
    before = " before the change" if comment.side is Side.OLD else ""
    return f"{comment.path}, {place}{before}:\n{fence}diff\n{comment.quote}\n{fence}\n{comment.text}"
