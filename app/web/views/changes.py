"""A run's Changes tab, and the parts of it that load later."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.api.parameters import Ctx
from app.core.definition import LOCAL_HOST
from app.core.evidence.evidence import ERRORS_KEPT
from app.core.problems import Problem, Unavailable
from app.core.runs.statuses import TurnCause
from app.runs import later_turns
from app.runs.review import actions as review
from app.runs.review import comments, diffs, pull_requests, worktrees
from app.runs.review.whereabouts import Places, places_of, whereabouts_of
from app.store import changes, runs, turns
from app.web.diffs import shown_lines, side_by_side
from app.web.layout import page
from app.web.rendering import fragment
from app.web.views.runs import run_header

LINES_AT_ONCE = 1000

router = APIRouter()


@router.get("/runs/{run_id:int}/changes")
def show_changes(request: Request, ctx: Ctx, run_id: int) -> Response:
    with ctx.db.read() as tx:
        header, waiting = run_header(tx, run_id), comments.of_run(tx, run_id)
        last_turn = next(reversed(turns.of_run(tx, run_id)), None)
        evidence = changes.evidence_of(tx, run_id)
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
        evidence=evidence,
        tests_shown=ERRORS_KEPT,
        last_turn=last_turn,
        # Another host's folders are of no use to this machine's editor.
        places=places_of(ctx, run_id) if run.host == LOCAL_HOST else Places(),
        can_check=not later_turns.why_not(TurnCause.CHECK, run, change),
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


@router.get("/runs/{run_id:int}/whereabouts")
def show_whereabouts(request: Request, ctx: Ctx, run_id: int) -> Response:
    """Says what git holds of the change. It is a separate request, since it runs git, perhaps remotely."""
    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), changes.outline(tx, run_id)
    try:
        found, trouble = whereabouts_of(ctx, run_id), None
    except Problem as problem:
        found, trouble = None, str(problem)
    return fragment(
        request, "changes/whereabouts_update.html", run=run, change=change, found=found, trouble=trouble
    )


@router.get("/runs/{run_id:int}/pull-request")
def offer_pull_request(request: Request, ctx: Ctx, run_id: int) -> Response:
    """Renders the button, if it can work. It is a separate request, since it runs git, perhaps remotely."""
    run = review.find(ctx, run_id)
    try:
        pull_requests.require_checked(run)
        with worktrees.for_a_page():
            offer = "pull request" if pull_requests.repository_on_github(ctx, run, run_id) else "push"
    except Problem as problem:
        # The button's own request names a host that is away.
        offer = "push" if isinstance(problem, Unavailable) else ""
    return fragment(request, "github/pull_request_update.html", run_id=run_id, offer=offer)
