"""Stores what a run changed. The stored patch is what is checked, reviewed, applied and kept."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sqlmodel import Session

from app.context import Context
from app.core.diffs.listing import PatchFile, list_files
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
from app.system.git import Git, GitFailed
from app.workspaces import in_place
from app.workspaces.repository import Repository
from app.workspaces.tracking.scanning import Omission
from app.workspaces.tracking.tracker import STATE_FILE, ChangeTracker
from app.workspaces.trees import CommittedFiles
from app.workspaces.worktrees import Worktree, cause_of, is_whole, put_away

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


def with_run(ctx: Context, run_id: int) -> tuple[Run, Change | None]:
    with ctx.db.read() as tx:
        return runs.get(tx, run_id), tx.get(Change, run_id)


def find(ctx: Context, run_id: int) -> Change | None:
    return with_run(ctx, run_id)[1]


def patch_of(ctx: Context, run_id: int) -> bytes:
    return change.patch if (change := find(ctx, run_id)) else b""


def starting_patch(ctx: Context, run_id: int) -> tuple[bytes, str | None]:
    """Returns the patch that a later turn's new worktree starts with, and a note on where it came from."""
    earlier = find(ctx, run_id)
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
    if worktree.is_provisional or worktree.tracker.patch() == before:
        return False
    store_for_review(ctx, run, worktree)
    with ctx.db.write() as tx:
        if change := outline(tx, run.id):
            change.by_hand = True
    return True


def collect(worktree: Worktree) -> None:
    """Brings the worktree's tracker up to date with its files."""
    try:
        worktree.tracker.collect()
    except TimeoutError:
        raise
    except (GitFailed, OSError) as failure:
        top = worktree.repository.top
        cause = cause_of(failure) if top.exists() else f"There is no folder at {top}."
        raise GitFailed(
            f"The run's change could not be recorded. {cause}",
            f"Its files are kept in {worktree.path}. Put that right, and it is soon offered for review.",
        ) from None


def store_for_review(ctx: Context, run: Run, worktree: Worktree) -> bool:
    """Stores the change as last collected, less an unfinished attempt. Returns whether it awaits review."""
    tracker = worktree.tracker
    tracker.end_attempts()
    if worktree.is_provisional or not run.definition.keep_changes:
        return False
    patch = tracker.patch()
    files = list_against(tracker.git, tracker.state.base, patch)
    warnings = list(_left_out_warnings(tracker, worktree.run_folder.left_out))

    def store() -> bool:
        with ctx.db.write() as tx:
            # With no change yet, it is as if an empty one had been discarded.
            row, change = runs.get(tx, run.id), _stored_or_empty(tx, run, ChangeState.DISCARDED)
            row.warnings = replacing(row.warnings, [WarningKind.FILES_LEFT_OUT], warnings)
            is_discarded = change.state is ChangeState.DISCARDED
            known = (b"", change.applied_patch, change.kept_patch) if is_discarded else (change.patch,)
            if patch in known:
                return change.state is ChangeState.AWAITING_REVIEW
            forget_check(tx, row)
            return _replace(tx, change, patch, files)

    return retry_while_away(store)


def store_and_tidy(ctx: Context, run: Run, worktree: Worktree, *, keep: bool) -> None:
    """Stores the change, and removes a worktree that has nothing to review, unless told to `keep` it."""
    if store_for_review(ctx, run, worktree):
        worktree.tracker.own_its_objects()
    elif not keep:
        worktree.remove()


def collect_abandoned(ctx: Context, run: Run, *, keep: bool = False) -> None:
    """Stores the change of a run that ended before it could: by a crash, a stop or a full disk."""
    path = worktrees.path_of(ctx, run)
    if path and is_whole(path):
        put_away(path)
        worktree = worktrees.worktree_of(ctx, run)
        collect(worktree)
        store_and_tidy(ctx, run, worktree, keep=keep)
    elif path and path.parent.exists():
        worktrees.remove(ctx, run)
    elif run.definition.workspace:
        workspace, snapshots = Path(run.definition.workspace), ctx.folder.run(run.id).snapshots
        in_place.tidy_after_kill(workspace, snapshots)
        if (snapshots / STATE_FILE).exists():
            store_made_in_place(ctx, run, ChangeTracker.in_place(Repository.at(workspace), snapshots))


def store_made_in_place(ctx: Context, run: Run, tracker: ChangeTracker) -> None:
    """Stores what a turn did in the workspace itself, after what earlier turns did there."""
    tracker.finish()
    before, warnings = patch_of(ctx, run.id), list(_left_out_warnings(tracker, tracker.git.folder))
    # It may have been stored just before a kill.
    patch = b"" if before.endswith(tracker.patch()) else before + tracker.patch()
    files = list_against(tracker.git, tracker.state.base, patch)

    def add() -> None:
        with ctx.db.write() as tx:
            row = runs.get(tx, run.id)
            row.warnings = tuple(dict.fromkeys((*(row.warnings or ()), *warnings))) or None
            if patch:
                tx.add(with_patch(_stored_or_empty(tx, run, ChangeState.MADE_IN_PLACE), patch, files))

    if patch or warnings:
        retry_while_away(add)


def list_against(git: Git, base: str, patch: bytes) -> tuple[PatchFile, ...]:
    """Lists a patch's files. The base's attributes say which are generated, so that a change cannot."""
    attributes = CommittedFiles(git, base).text(".gitattributes") if patch else None
    return list_files(patch, attributes=attributes or "")


def counts_of(files: Sequence[PatchFile]) -> dict[str, int]:
    """Returns the columns of `Change` that sum up its files."""
    insertions, deletions = sum(each.insertions for each in files), sum(each.deletions for each in files)
    return {"files": len(files), "insertions": insertions, "deletions": deletions}


def with_patch(change: Change, patch: bytes, files: tuple[PatchFile, ...]) -> Change:
    change.patch, change.listing, change.version = patch, files, change.version + 1
    return change.sqlmodel_update(counts_of(files))


def forget_check(tx: Session, run: Run) -> Run:
    """Takes away all that a check or a review has said of a change that has since moved on."""
    run.checked, run.check_result = False, None
    run.warnings = replacing(
        run.warnings, [*WarningKind.having(Effect.OF_THE_CHECK), WarningKind.REVIEW_OBJECTS]
    )
    if (stored := tx.get(RunEvidence, run.id)) and stored.evidence.is_of_a_change:
        tx.delete(stored)
    # Beside a change, even what is said of the base would be read as said of the change.
    run.evidence = None
    return run


def is_checked(run: Run, change: Change | None) -> bool:
    """Returns whether the latest check passed, and vouches for what the user gets."""
    is_doubted = any_has(run.warnings, Effect.NOT_CHECKED)
    has_passed = run.check_result is CheckResult.PASSED and run.definition.check_command is not None
    return has_passed and not is_doubted and not (change and change.is_split)


def _stored_or_empty(tx: Session, run: Run, state: ChangeState) -> Change:
    empty = Change(run_id=run.id, state=state, patch=b"", files=0, insertions=0, deletions=0)
    return tx.get(Change, run.id) or empty


def _replace(tx: Session, change: Change, patch: bytes, files: tuple[PatchFile, ...]) -> bool:
    """Stores a new patch for review, if any is left. What was taken of the old one stays on record."""
    if change.state in (ChangeState.APPLIED, ChangeState.MERGED):
        change.applied_patch = change.patch
    if change.state in (ChangeState.KEPT, ChangeState.MERGED):
        change.kept_patch = change.patch
    # The failure is mended by now, which must not make this obsolete.
    change.by_hand |= change.state is ChangeState.MERGED
    if not (patch or change.applied_patch or change.kept_patch):
        tx.delete(change)
        return False
    change.state, change.reason = ChangeState.AWAITING_REVIEW, None
    tx.add(with_patch(change, patch, files))
    return True


def _left_out_warnings(tracker: ChangeTracker, kept_in: Path) -> Iterator[RunWarning]:
    omitted, mask = tracker.omitted_work(), Mask(tracker.secret_values())
    for omission, (why, fix) in WHY_OMITTED.items():
        if names := sorted(name for name in omitted if omitted[name] is omission):
            message = f"The change lacks {listed(names)}, {why}. They are in {kept_in}. {fix}"
            yield RunWarning(WarningKind.FILES_LEFT_OUT, storable(mask.apply(message)))
