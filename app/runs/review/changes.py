"""Stores what a run changed. The stored patch is what is checked, reviewed, applied and kept."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from sqlmodel import Session

from app.context import Context
from app.core.diffs.listing import PatchFile, list_files, with_applied
from app.core.limits import MIB, PATCH_BYTES
from app.core.runs.statuses import CheckResult
from app.core.runs.warnings import Effect, RunWarning, WarningKind, any_has, listed, replacing
from app.core.text.formatting import storable
from app.core.text.secrets import Mask
from app.runs.review import worktrees
from app.store import runs
from app.store.changes import outline
from app.store.database import retry_while_away
from app.store.tables import Change, ChangeState, Run, RunEvidence
from app.workspaces.committed_files import CommittedFiles
from app.workspaces.git import Git, GitFailed
from app.workspaces.tracking.scanning import Omission
from app.workspaces.tracking.tracker import ChangeTracker
from app.workspaces.trees import Patch
from app.workspaces.worktrees import Worktree, is_whole, put_away

WHY_OMITTED = {
    Omission.IGNORED: ("which git ignores", "If the change needs them, un-ignore them and run it again."),
    Omission.TOO_LARGE: (
        f"which would take the patch past {PATCH_BYTES // MIB} MiB",
        "Copy those that you need.",
    ),
    Omission.HOLDS_SECRET: ("where a secret's value was found", "Have the agent read it from the variable."),
    Omission.UNREADABLE: ("which cannot be read", "Change their permissions to see them."),
    Omission.IN_SUBMODULE: ("which are inside a submodule", "Commit them in the submodule's own repository."),
}


def find(ctx: Context, run_id: int) -> Change | None:
    with ctx.db.read() as tx:
        return tx.get(Change, runs.get(tx, run_id).id)


def patch_of(ctx: Context, run_id: int) -> bytes:
    return change.patch if (change := find(ctx, run_id)) else b""


def awaits_review(ctx: Context, run_id: int) -> bool:
    def look() -> bool:
        with ctx.db.read() as tx:
            change = outline(tx, run_id)
            return change is not None and change.state is ChangeState.AWAITING_REVIEW

    return retry_while_away(look)


def starting_patch(ctx: Context, run_id: int) -> tuple[bytes, str | None]:
    """The patch that a follow-up's new worktree starts with, and a note on where it came from."""
    with ctx.db.read() as tx:
        earlier = tx.get(Change, run_id)
    if earlier is None or earlier.state is ChangeState.DISCARDED:
        return (earlier.applied_patch or earlier.kept_patch or b"") if earlier else b"", None
    fate = "awaits review" if earlier.state is ChangeState.AWAITING_REVIEW else f"is {earlier.state}"
    where = f" as {earlier.pull_request_url or earlier.branch}" * (earlier.state is ChangeState.KEPT)
    return earlier.patch, f"It starts with the earlier change, which {fate}{where}."


def take_in_edits(ctx: Context, run: Run, worktree: Worktree) -> bool:
    """Adds what has been edited by hand in a worktree to its change. Returns whether anything had."""
    if not is_whole(worktree.path):
        return False
    before = patch_of(ctx, run.id)
    collect(worktree)
    if worktree.is_provisional or worktree.tracker.patch().patch == before:
        return False
    store_for_review(ctx, run, worktree)
    with ctx.db.write() as tx:
        if change := outline(tx, run.id):
            change.by_hand = True
    return True


def collect(worktree: Worktree) -> None:
    """Bring the worktree's tracker up to date with its files."""
    try:
        worktree.tracker.collect()
    except (GitFailed, OSError) as failure:
        if isinstance(failure, TimeoutError):
            raise
        cause = failure.cause if isinstance(failure, GitFailed) else f"{failure}."
        if not worktree.repository.top.exists():
            cause = f"There is no folder at {worktree.repository.top}."
        raise GitFailed(
            f"The run's change could not be recorded. {cause}",
            f"Its files are kept in {worktree.path}. Put that right, and it is soon offered for review.",
        ) from None


def store_for_review(ctx: Context, run: Run, worktree: Worktree) -> bool:
    """Store the change as it was last collected, with its warnings. Returns whether it awaits review."""
    tracker = worktree.tracker
    if worktree.is_provisional or not run.definition.keep_changes:
        return False
    found = tracker.patch()
    files = list_against(tracker.git, tracker.state.base, found.patch)
    warnings = list(_left_out_warnings(tracker, worktree.run_folder.left_out))

    def store() -> bool:
        with ctx.db.write() as tx:
            row, change = runs.get(tx, run.id), tx.get(Change, run.id)
            row.warnings = replacing(row.warnings, [WarningKind.FILES_LEFT_OUT], warnings)
            if (
                change
                and change.state is ChangeState.DISCARDED
                and found.patch in (b"", change.applied_patch, change.kept_patch)
            ):
                return False
            if found.patch != (change.patch if change else b"") or (
                change and change.state is ChangeState.DISCARDED
            ):
                forget_check(tx, row)
                if change := _replace(tx, run.id, change, found):
                    set_listing(change, files)
            return change is not None and change.state is ChangeState.AWAITING_REVIEW

    return retry_while_away(store)


def store_and_tidy(ctx: Context, run: Run, worktree: Worktree) -> None:
    """A worktree with nothing to review is removed. An attempt that was cut short is undone."""
    worktree.tracker.undo_attempt()
    worktree.tracker.fall_back_to(None)
    if not store_for_review(ctx, run, worktree):
        worktree.remove()
    else:
        worktree.tracker.own_its_objects()


def collect_abandoned(ctx: Context, run: Run, *, keep: bool = False) -> None:
    """Finish with a worktree whose run ended before it could: by a crash, a stop or a full disk.

    With `keep` it stays even if it holds no change, for a run that will go on in it.
    """
    path = worktrees.path_of(ctx, run)
    if path and is_whole(path):
        put_away(path)
        worktree = worktrees.worktree_of(ctx, run)
        collect(worktree)
        if keep:
            store_for_review(ctx, run, worktree)
        elif _was_discarded(ctx, run, worktree):
            worktree.remove()
        else:
            store_and_tidy(ctx, run, worktree)
    elif path and path.parent.exists():
        worktrees.remove(ctx, run)


def store_made_in_place(ctx: Context, run: Run, tracker: ChangeTracker) -> None:
    """A follow-up's edits are added to the earlier ones."""
    found, top = tracker.patch(), tracker.git.folder
    warnings = list(_left_out_warnings(tracker, top))
    files = (
        list_against(tracker.git, tracker.state.base, patch_of(ctx, run.id) + found.patch) if found else ()
    )

    def add() -> None:
        with ctx.db.write() as tx:
            row, earlier = runs.get(tx, run.id), tx.get(Change, run.id)
            row.warnings = tuple(dict.fromkeys((*(row.warnings or ()), *warnings))) or None
            sums = {
                name: getattr(earlier, name) + value if earlier else value
                for name, value in vars(found).items()
            }
            if found:
                change = earlier or Change(run_id=run.id, state=ChangeState.MADE_IN_PLACE, **sums)
                tx.add(change.sqlmodel_update(sums))
                set_listing(change, files)

    if found or warnings:
        retry_while_away(add)


def list_against(git: Git, base: str, patch: bytes) -> tuple[PatchFile, ...]:
    """The attributes are the base's, so that a change cannot name its own files as generated there."""
    return (
        list_files(patch, attributes=CommittedFiles(git, base).text(".gitattributes") or "") if patch else ()
    )


def set_listing(change: Change, files: Iterable[PatchFile]) -> None:
    change.listing, change.version = with_applied(files, change.applied_patch or b""), change.version + 1


def forget_check(tx: Session, run: Run) -> Run:
    """Takes away all that a check or a review has said of a change that has since moved on."""
    run.checked, run.check_result = False, None
    run.warnings = replacing(
        run.warnings, [*WarningKind.having(Effect.OF_THE_CHECK), WarningKind.REVIEW_OBJECTS]
    )
    if (stored := tx.get(RunEvidence, run.id)) and stored.evidence.is_of_a_change:
        tx.delete(stored)
        run.evidence = None
    return run


def is_checked(run: Run, change: Change | None) -> bool:
    """Whether the latest check passed, and vouches for what the user gets."""
    is_doubted = any_has(run.warnings, Effect.NOT_CHECKED)
    has_passed = run.check_result is CheckResult.PASSED and run.definition.check_command is not None
    return has_passed and not is_doubted and not (change and change.is_split)


def _was_discarded(ctx: Context, run: Run, worktree: Worktree) -> bool:
    """True when a crash came between Discard and the removal of the worktree."""
    with ctx.db.read() as tx:
        change = tx.get(Change, run.id)
    if change is None or change.state is not ChangeState.DISCARDED:
        return False
    return change.patch == worktree.tracker.patch().patch


def _replace(tx: Session, run_id: int, change: Change | None, found: Patch) -> Change | None:
    """The branch, the pull request and what was applied stay, so that the next review adds to them."""
    if change is None:
        tx.add(change := Change(run_id=run_id, state=ChangeState.AWAITING_REVIEW, **vars(found)))
        return change
    if change.state is ChangeState.APPLIED:
        change.applied_patch = change.patch
    elif change.state is ChangeState.KEPT:
        change.kept_patch = change.patch
    if not (found or change.applied_patch or change.kept_patch):
        tx.delete(change)
        return None
    change.state, change.was_there, change.reason = ChangeState.AWAITING_REVIEW, False, None
    return change.sqlmodel_update(vars(found))


def _left_out_warnings(tracker: ChangeTracker, kept_in: Path) -> Iterator[RunWarning]:
    omitted = tracker.omitted_work()
    for omission, (why, fix) in WHY_OMITTED.items():
        if names := sorted(name for name in omitted if omitted[name] is omission):
            message = f"The change lacks {listed(names)}, {why}. They are in {kept_in}. {fix}"
            yield RunWarning(
                WarningKind.FILES_LEFT_OUT, storable(Mask(tracker.secret_values()).apply(message))
            )
