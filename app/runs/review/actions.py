"""What the user can do with a worktree's change: merge it, apply it, keep it as a branch, or discard it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from app.context import Context
from app.core.diffs.listing import PatchFile
from app.core.problems import Conflict
from app.core.runs.statuses import CheckResult
from app.core.runs.warnings import RunWarning, WarningKind, listed, replacing
from app.core.text.formatting import counted
from app.core.text.secrets import Mask
from app.hosts.remote_calls import remote_call
from app.outbox import github_writes
from app.runs.review import changes, fates, lasting_branches, worktrees
from app.runs.review.titles import commit_message
from app.runs.review.whereabouts import Checkout, checkout_for
from app.store import runs
from app.store.tables import Change, ChangeState, Run
from app.store.tables.runs import OPEN_STATES
from app.system.folders import remove_folder
from app.workspaces import branches
from app.workspaces.base import fetch_base
from app.workspaces.commits import lacks_a_signature
from app.workspaces.merging.advancing import advance, tip_to_build_on
from app.workspaces.merging.applying import apply_patch
from app.workspaces.merging.catching_up import moved_branch, tip_with_remote
from app.workspaces.repository import Repository
from app.workspaces.worktrees import Worktree

UNSIGNED = (
    "You sign your commits, and git could not sign those on {branch} with nobody there. "
    "Unlock the key in its agent, or sign them with `git rebase --force-rebase --gpg-sign`."
)


_TO_REVIEW = (ChangeState.AWAITING_REVIEW,)
MERGEABLE = (*OPEN_STATES, ChangeState.APPLIED)


@dataclass(frozen=True)
class Applied(Checkout):
    files_left: int
    # Whether the workspace had these edits already, so that no file was written.
    was_there: bool
    # Whether all that the workspace has of the change by now is what passed the check.
    checked: bool
    rewritten: list[str]

    def in_words(self) -> str:
        if self.was_there:
            done = "The workspace already has these edits, so no file was written."
        else:
            done = "Applied to the workspace. Nothing was staged or committed."
        rest = f"{counted(self.files_left, 'file')} left to review." if self.files_left else ""
        own = (
            f"Your own edits in {listed(self.rewritten)} stay, and are not Checked." if self.rewritten else ""
        )
        return " ".join(filter(None, (done, rest, own, self.note())))


def apply(ctx: Context, run_id: int, paths: list[str] | None = None) -> Applied:
    """With `paths`, only those files, and the rest stay to review."""
    return _apply(ctx, find(ctx, run_id), run_id, paths)


def keep_as_branch(ctx: Context, run_id: int) -> str:
    """On the automation's lasting branch, if it has one."""
    return _keep_as_branch(ctx, find(ctx, run_id), run_id, aside=False)


def set_aside(ctx: Context, run_id: int) -> str:
    """Keeps a change that nobody has reviewed, and so never on a lasting branch."""
    return _keep_as_branch(ctx, find(ctx, run_id), run_id, aside=True)


def discard(ctx: Context, run_id: int, reason: str | None = None) -> None:
    """Refuses a change. A branch on which it was kept stays."""
    _discard(ctx, find(ctx, run_id), run_id, Mask(ctx.secrets()).apply(reason or "").strip() or None)


def find(ctx: Context, run_id: int) -> Run:
    with ctx.db.read() as tx:
        return runs.get(tx, run_id)


def keep_here(ctx: Context, run_id: int, *, once_ended: bool, answer: str = "", aside: bool = False) -> str:
    """Call it on the host that has the worktree."""
    with _reviewing(ctx, run_id, once_ended=once_ended) as (run, change):
        worktree = _as_reviewed(ctx, run) if once_ended else worktrees.worktree_of(ctx, run)
        is_lasting = run.definition.has_lasting_branch and not aside
        change.branch = _branch_for(ctx, run, change, worktree.repository, is_lasting=is_lasting)
        worktree.share_large_files()
        branches.commit_to(
            worktree.repository,
            change.branch,
            worktree.base_commit,
            change.patch,
            kept=change.kept_patch or b"",
            git_dirs=_with_commits(run, worktree),
            message=commit_message(ctx, run, worktree.repository, answer),
        )
        change.state, change.kept_patch, change.is_split = ChangeState.KEPT, None, False
    is_unsigned = lacks_a_signature(worktree.repository, f"refs/heads/{change.branch}")
    with ctx.db.write() as tx:
        row, message = runs.get(tx, run_id), UNSIGNED.format(branch=change.branch)
        row.warnings = replacing(
            row.warnings, [WarningKind.UNSIGNED], [RunWarning(WarningKind.UNSIGNED, message)] * is_unsigned
        )
    return change.branch


@remote_call
def merge_if_current(ctx: Context, run_id: int) -> str | None:
    """Merges a change that has passed on its branch's tip. Returns None if it must be checked there first."""
    with _reviewing(ctx, run_id, states=MERGEABLE) as (run, change):
        if run.definition.has_lasting_branch and change.state is not ChangeState.KEPT:
            raise Conflict("Commit this change to its lasting branch first, and then merge that.")
        repository, name = _as_reviewed(ctx, run).repository, run.definition.base_branch or ""
        tip = tip_to_build_on(repository, name, fetch_base(repository, name).commit)
        own_tip = (
            tip_with_remote(repository, change.branch or "") if change.state is ChangeState.KEPT else None
        )
        is_on_branch = (
            not own_tip or moved_branch(repository, own_tip, new_base=tip).patch.patch == change.patch
        )
        has_passed = run.check_result is CheckResult.PASSED or not run.definition.check
        if tip == run.base_commit and is_on_branch and has_passed:
            return _merge(ctx, run, change, own_tip)
    return None


def merge_here(ctx: Context, run_id: int, *, branch_tip: str | None) -> str:
    """Merges the change that a turn has just checked on its branch's tip."""
    with _reviewing(ctx, run_id, states=MERGEABLE, once_ended=False) as (run, change):
        return _merge(ctx, run, change, branch_tip)


def _merge(ctx: Context, run: Run, change: Change, branch_tip: str | None) -> str:
    worktree, name = worktrees.worktree_of(ctx, run), run.definition.base_branch or ""
    repository, base = worktree.repository, worktree.base_commit
    message = commit_message(ctx, run, repository)
    worktree.share_large_files()
    # A branch's own history is kept where others have a part in it, or it needs no merge.
    is_shared = change.by_hand or run.definition.has_lasting_branch
    if branch_tip and (is_shared or repository.git.is_ancestor(base, branch_tip)):
        commit = branches.commit_on_both(
            repository, base, branch_tip, base=base, patch=change.patch, message=message
        )
    else:
        commit = branches.commit_on_base(
            repository, base, change.patch, _with_commits(run, worktree), message
        )
    advance(repository, name, commit)
    change.state, change.is_split = ChangeState.MERGED, False
    change.reason = f"Committed to {name} as {commit[:10]}. Nothing was pushed."
    return change.reason


@remote_call
def _apply(ctx: Context, run_id: int, paths: list[str] | None) -> Applied:
    with _reviewing(ctx, run_id, states=(*_TO_REVIEW, ChangeState.APPLIED)) as (run, change):
        worktree = _as_reviewed(ctx, run)
        checkout = checkout_for(run, worktree.repository)
        target, is_again = Checkout.of(run, checkout), change.state is ChangeState.APPLIED
        files = change.listing or ()
        worktree.share_large_files()
        try:
            outcome = apply_patch(
                checkout,
                worktree.base_commit,
                change.patch,
                applied=change.patch if is_again else change.applied_patch or b"",
                paths=paths and _with_old_names(files, paths),
            )
        except Conflict as conflict:
            raise Conflict(f"{target.note()} {conflict}".strip()) from None
        if is_again and outcome.was_there:
            raise Conflict("This run has no change that awaits review. It is applied already.")
        change.applied_to, change.is_split = target.branch or "a detached HEAD", not outcome.is_all
        if outcome.is_all:
            change.was_there = outcome.was_there and not change.applied_patch
            change.state, change.applied_patch = ChangeState.APPLIED, None
        else:
            change.state, change.applied_patch = ChangeState.AWAITING_REVIEW, outcome.applied
        changes.set_listing(change, files)
    left = sum(not file.is_applied for file in change.listing or ()) if change.is_split else 0
    checked = find(ctx, run_id).checked and not outcome.rewritten
    return Applied(
        **vars(target),
        files_left=left,
        was_there=outcome.was_there,
        checked=checked,
        rewritten=outcome.rewritten,
    )


@remote_call
def _keep_as_branch(ctx: Context, run_id: int, aside: bool) -> str:
    return keep_here(ctx, run_id, once_ended=True, aside=aside)


@remote_call
def _discard(ctx: Context, run_id: int, reason: str | None) -> None:
    states = _TO_REVIEW if find(ctx, run_id).definition.has_lasting_branch else OPEN_STATES
    with _reviewing(ctx, run_id, states=states) as (_, change):
        change.state, change.reason = ChangeState.DISCARDED, reason
    remove_folder(ctx.folder.run(run_id).left_out)


@contextmanager
def _reviewing(
    ctx: Context, run_id: int, *, states: Collection[ChangeState] = _TO_REVIEW, once_ended: bool = True
) -> Iterator[tuple[Run, Change]]:
    """Stores what the block did to the change. Once nothing is left to review, the worktree goes."""
    with worktrees.locked(run_id):
        run, change = find(ctx, run_id), changes.find(ctx, run_id)
        if not (change and change.state in states):
            fate = f" It is {change.state}. {change.reason or ''}".rstrip() if change else ""
            raise Conflict(f"This run has no change that awaits review.{fate}")
        if once_ended and run.is_busy:
            raise Conflict("Dawnrun is still at work on this change. Wait for it, or stop it.")
        before = change.model_dump()
        yield run, change
        if change.model_dump() == before:
            return
        with ctx.db.write() as tx:
            tx.merge(change)
            row = runs.get(tx, run_id)
            row.unread_since = None
            if change.is_split != before["is_split"]:
                row.checked = changes.is_checked(row, change)
            row.warnings = replacing(row.warnings, [WarningKind.NOT_COMMITTED])
            github_writes.update_pull_request(tx, row, change, now=ctx.clock.now())
            if change.state in (ChangeState.MERGED, ChangeState.DISCARDED):
                fates.record(tx, row, change.state, change.reason, now=ctx.clock.now())
        if change.state is not ChangeState.AWAITING_REVIEW:
            worktrees.remove(ctx, run)


def _as_reviewed(ctx: Context, run: Run) -> Worktree:
    """Work that the diff lacks, such as an edit by hand, must not go unseen with the worktree."""
    if changes.take_in_edits(ctx, run, worktree := worktrees.worktree_of(ctx, run)):
        raise Conflict("The worktree had changed since this diff was made. Review the new diff first.")
    return worktree


def _with_commits(run: Run, worktree: Worktree) -> Sequence[Path]:
    """The agent's own commits might hold a secret, in a message or in a file that it later mended."""
    return () if run.definition.secrets else worktree.git_dirs


def _branch_for(ctx: Context, run: Run, change: Change, repository: Repository, *, is_lasting: bool) -> str:
    """Returns the change's branch. A new name is stored first, so that a kill never leads to a second."""
    wanted, lasting = f"dawnrun/{run.definition.name.lower()}", lasting_branches.name_of(ctx, run)
    if is_lasting:
        name = lasting or lasting_branches.claim_name(ctx, run, repository, wanted)
    else:
        own = change.branch if change.branch != lasting else None
        name = own or branches.free_name(repository, f"{wanted}-{run.id}")
    with ctx.db.write() as tx:
        tx.get_one(Change, run.id).branch = name
    return name


def _with_old_names(files: Sequence[PatchFile], paths: list[str]) -> list[str]:
    """A renamed file goes whole, under either of its names."""
    chosen = set(paths)
    return [*chosen.union(*(file.paths for file in files if chosen.intersection(file.paths)))]
