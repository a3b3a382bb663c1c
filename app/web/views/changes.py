"""A run's Changes tab, and the actions on its change."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from app.core.definition import LOCAL_HOST
from app.core.problems import Conflict, Problem
from app.runs import review_turns
from app.runs.delivery.actions import wait_for_push
from app.runs.review import actions as review
from app.runs.review import comments, diffs
from app.runs.review.places import Places, places_of
from app.store import changes, turns
from app.web.diffs.rows import shown_lines, side_by_side
from app.web.layout import page
from app.web.rendering import Ctx, action_result, fragment
from app.web.views.comments import router as comment_actions
from app.web.views.run_header import run_header

LINES_AT_ONCE = 1000

router = APIRouter()
router.include_router(comment_actions)


@router.get("/runs/{run_id:int}/changes")
def show_changes(request: Request, ctx: Ctx, run_id: int) -> Response:
    with ctx.db.read() as tx:
        header, waiting = run_header(tx, run_id), comments.of_run(tx, run_id)
        last_turn = next(reversed(turns.of_run(tx, run_id)), None)
        # The list can be long, so a live update leaves it out. The page fetches it when it has changed.
        files = () if "hx-request" in request.headers else changes.files(tx, run_id)
        patch = changes.patch_if_small(tx, run_id) if files else b""
    run, change = header["run"], header["change"]
    return page(
        request,
        "runs/changes.html",
        **header,
        files=files,
        small_patch=patch.decode(errors="replace"),
        comments=waiting,
        last_turn=last_turn,
        # Another host's folders are of no use to this machine's editor.
        places=places_of(ctx, run, run_id) if run.host == LOCAL_HOST else Places(),
        can_check=not review_turns.why_no_check(run, change),
        can_move=not review_turns.why_no_check(run, change, on_new_base=True),
    )


@router.get("/runs/{run_id:int}/changes/files")
def show_files(request: Request, ctx: Ctx, run_id: int) -> Response:
    return fragment(request, "changes/_files.html", files=diffs.files_of(ctx, run_id))


@router.get("/runs/{run_id:int}/changes/files/{file_id}")
def show_diff(
    request: Request,
    ctx: Ctx,
    run_id: int,
    file_id: str,
    split: bool = False,
    whole: bool = False,
    start: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    file = diffs.find_file(ctx, run_id, file_id)
    lines, end = diffs.lines_of(ctx, run_id, file, whole=whole), start + LINES_AT_ONCE
    shown = shown_lines(file.path, lines[start:end])
    # A file that is new or deleted has only one side.
    pairs = side_by_side(shown) if split and file.has_both_sides else None
    return fragment(
        request, "changes/diff.html", file=file, shown=shown, pairs=pairs, end=end, left=len(lines) - end
    )


@router.post("/runs/{run_id:int}/apply")
def apply(ctx: Ctx, run_id: int) -> Response:
    return action_result(say=review.apply(ctx, run_id).in_words())


@router.post("/runs/{run_id:int}/apply-chosen")
def apply_chosen(ctx: Ctx, run_id: int, files: Annotated[str, Form()] = "") -> Response:
    """`files` holds their ids, so that a file that has changed since it was shown is not applied unseen."""
    chosen, paths = files.split(), {file.id: file.path for file in diffs.files_of(ctx, run_id)}
    if not (chosen and paths.keys() >= set(chosen)):
        raise Conflict("The change is no longer the one in which these files were chosen. Choose them again.")
    return action_result(say=review.apply(ctx, run_id, [paths[each] for each in chosen]).in_words())


@router.post("/runs/{run_id:int}/check")
def check_again(ctx: Ctx, run_id: int, on_new_base: Annotated[bool, Form()] = False) -> Response:
    review_turns.check_again(ctx, run_id, on_new_base=on_new_base)
    return action_result()


@router.get("/runs/{run_id:int}/apply-target")
def show_apply_target(request: Request, ctx: Ctx, run_id: int) -> Response:
    """Says where Apply would write. It is a separate request, since it runs git, perhaps remotely."""
    try:
        note = review.apply_target(ctx, run_id).note()
    except Problem as problem:
        note = str(problem)
    return fragment(request, "runs/apply_target_update.html", note=note)


@router.post("/runs/{run_id:int}/keep")
def keep_as_branch(ctx: Ctx, run_id: int) -> Response:
    branch = review.keep_as_branch(ctx, run_id)
    return action_result(say=f"Kept as the branch {branch}. {wait_for_push(ctx, run_id)}".strip())


@router.post("/runs/{run_id:int}/discard")
def discard(ctx: Ctx, run_id: int) -> Response:
    review.discard(ctx, run_id)
    return action_result()
