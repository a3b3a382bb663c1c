"""API routes for a run's change, and for comments on its lines."""

from collections.abc import Sequence
from contextlib import suppress

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from pydantic import Field

from app.api.parameters import Ctx, Page, Paging
from app.api.runs import get_run
from app.api.schemas import Kept, Reply, RunOut
from app.core.diffs.lines import Side
from app.core.diffs.listing import FileStatus
from app.core.evidence.evidence import Edit, Evidence
from app.core.fields import OptionalWholeNumber, StorableText, StrictModel, WholeNumber
from app.core.problems import Problem
from app.runs import later_turns
from app.runs.delivery import actions as delivery
from app.runs.review import actions as review
from app.runs.review import changes, comments, diffs
from app.runs.review.whereabouts import Places, places_of, whereabouts_of
from app.store import changes as stored
from app.store import runs
from app.store.pages import Listing
from app.store.tables import ChangeState
from app.store.tables.columns import MAX_ID

MERGE_SECONDS = 20

router = APIRouter(tags=["runs"])


class FileOut(Reply):
    id: str = Field(description="Changes whenever the file's diff does.")
    path: str
    status: FileStatus
    renamed_from: str | None
    insertions: int
    deletions: int
    is_binary: bool
    is_generated: bool = Field(description="Such as a lock file. The dashboard starts with it folded.")
    is_applied: bool = Field(False, description="True if your checkout has it while others await review.")


class ChangeOut(Reply):
    state: ChangeState | None = Field(None, description="Null if the run changed nothing.")
    branch: str | None = None
    pull_request_url: str | None = None
    reason: str | None = Field(None, description="Why it is merged, obsolete, discarded or closed.")
    files: Sequence[FileOut] = ()


class EvidenceOut(Reply):
    per_test: bool = Field(description="False where the exit code decided, or nothing was checked.")
    mended: list[str]
    broken: list[str]
    still_failing: list[str] = Field(description="Known failures: they fail on the base too.")
    flaky: list[str]
    removed: list[str]
    added: list[str]
    added_that_fail_without: list[str]
    rewritten: list[str] = Field(description="They pass only as the change has edited them.")
    passing: int
    errors: dict[str, str] = Field(description="By test or command, for the first 200.")
    edits: list[Edit] = Field(description="The old and new lines behind `rewritten`.")


class FilesToApply(StrictModel):
    paths: list[StorableText] | None = Field(
        None, min_length=1, description="Only these files. By default, all."
    )
    file_ids: list[StorableText] | None = Field(
        None, min_length=1, description="In place of `paths`. It is a 409 if one of them has changed since."
    )


class Refusal(StrictModel):
    reason: StorableText | None = Field(None, max_length=2000, description="Later runs are told of it.")


class CheckAgain(StrictModel):
    on_new_base: bool = Field(False, description="First move the change to the base branch as it is today.")


class PullRequestOut(Reply):
    url: str | None = Field(description="Null for a remote that opens none, which has only the branch.")
    branch: str | None


@router.get("/runs/{run_id:int}/change")
def get_change(ctx: Ctx, run_id: int) -> ChangeOut:
    """Returns what the run did to files, and what has become of that."""
    with ctx.db.read() as tx:
        if (change := stored.outline(tx, runs.get(tx, run_id).id)) is None:
            return ChangeOut()
        files = [FileOut.model_validate(file) for file in stored.files(tx, run_id)]
    if change.applied_to and change.state is ChangeState.AWAITING_REVIEW:
        with suppress(Problem):
            applied = set(whereabouts_of(ctx, run_id).applied)
            files = [file.model_copy(update={"is_applied": file.id in applied}) for file in files]
    facts = {name: getattr(change, name) for name in ChangeOut.model_fields.keys() - {"files"}}
    return ChangeOut(**facts, files=files)


@router.get("/runs/{run_id:int}/evidence")
def get_evidence(ctx: Ctx, run_id: int) -> EvidenceOut:
    """Compares each test's result before and after the run's change."""
    with ctx.db.read() as tx:
        return EvidenceOut.model_validate(stored.evidence_of(tx, runs.get(tx, run_id).id) or Evidence())


@router.get("/runs/{run_id:int}/places")
def get_places(ctx: Ctx, run_id: int) -> Places:
    """Says where to go on with the run's work, in an editor or a terminal."""
    return places_of(ctx, run_id)


@router.post("/runs/{run_id:int}/check", status_code=202)
def check_again(ctx: Ctx, run_id: int, body: CheckAgain | None = None) -> RunOut:
    """Runs the check again. The run's `follow_up` is null when it has ended, and `checked` has its result."""
    return RunOut.model_validate(
        later_turns.check_again(ctx, run_id, on_new_base=bool(body and body.on_new_base))
    )


@router.post("/runs/{run_id:int}/refresh", status_code=202)
def refresh_change(ctx: Ctx, run_id: int) -> RunOut:
    """Does the change's upkeep now. The run's `follow_up` is null when that has ended."""
    return RunOut.model_validate(later_turns.refresh(ctx, run_id))


@router.post("/runs/{run_id:int}/merge", responses={202: {"model": RunOut}})
def merge_change(ctx: Ctx, page: Page, response: Response, run_id: int) -> RunOut:
    """Commits the change to its base branch once it has passed on that branch's tip, and pushes nothing.

    If that check takes more than 20 seconds, the answer is 202, and the merge follows when it passes.
    """
    merged = later_turns.merge(ctx, run_id, wait_seconds=MERGE_SECONDS)
    page.say(merged or "The change is being checked on today's base, and is merged if it passes.")
    response.status_code = 200 if merged else 202
    return get_run(ctx, run_id)


@router.post("/runs/{run_id:int}/apply")
def apply_change(ctx: Ctx, page: Page, run_id: int, body: FilesToApply | None = None) -> review.Applied:
    """Writes the change to the workspace's files, and neither stages nor commits it."""
    body = body or FilesToApply()
    paths = diffs.paths_of(ctx, run_id, body.file_ids) if body.file_ids else body.paths
    applied = review.apply(ctx, run_id, paths)
    page.say(applied.in_words())
    return applied


@router.post("/runs/{run_id:int}/keep")
def keep_change(ctx: Ctx, page: Page, run_id: int) -> Kept:
    """Commits the change to a branch, and leaves the workspace's checkout as it is."""
    branch = review.keep_as_branch(ctx, run_id)
    page.say(f"Kept as the branch {branch}. {delivery.wait_for_push(ctx, run_id)}")
    return Kept(branch=branch)


@router.post("/runs/{run_id:int}/discard")
def discard_change(ctx: Ctx, run_id: int, body: Refusal | None = None) -> RunOut:
    """Gives up the change and removes its worktree. Its patch can still be read."""
    review.discard(ctx, run_id, body.reason if body else None)
    return get_run(ctx, run_id)


@router.post("/runs/{run_id:int}/pull-request")
def open_pull_request(ctx: Ctx, page: Page, run_id: int) -> PullRequestOut:
    """Pushes a checked change as a branch, and opens a draft pull request if the remote can. Idempotent."""
    url, branch = delivery.open_pull_request(ctx, run_id), get_change(ctx, run_id).branch
    page.say(f"The branch {branch} is pushed{', and its draft pull request is open' if url else ''}.")
    return PullRequestOut(url=url, branch=branch)


@router.get("/runs/{run_id:int}/diff", response_class=PlainTextResponse)
def get_diff(ctx: Ctx, run_id: int) -> Response:
    """Returns the change as a patch for `git apply`, which is empty if nothing changed."""
    saved_as = f'attachment; filename="run-{run_id}.patch"'
    return PlainTextResponse(changes.patch_of(ctx, run_id), headers={"Content-Disposition": saved_as})


class CommentText(StrictModel):
    text: StorableText


class NewComment(CommentText):
    path: StorableText = Field(description="The file's path, or its `id` in the change.")
    line: WholeNumber = Field(ge=1, le=MAX_ID)
    start_line: OptionalWholeNumber = Field(None, ge=1, le=MAX_ID, description="For a range, its first line.")
    side: Side = Field(Side.NEW, description="With `old`, the numbers are those before the change.")


class CommentOut(Reply):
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
