"""What the user can do with a worktree's change: merge it, apply it, keep it as a branch, or discard it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, Field

from app.context import Context
from app.core.diffs.listing import PatchFile
from app.core.problems import Conflict
from app.core.runs.statuses import CheckResult
from app.core.runs.warnings import RunWarning, WarningKind, listed, replacing
from app.core.text.formatting import counted
from app.core.text.secrets import Mask
from app.hosts.remote_calls import on_the_runs_host
from app.outbox import github_writes
from app.runs.review import changes, committing, fates, worktrees
from app.runs.review.whereabouts import keeps_its_history, off_its_base
from app.store import runs
from app.store.tables import Change, ChangeState, Run
from app.store.tables.runs import OPEN_STATES
from app.system.folders import remove_folder
from app.workspaces import branches
from app.workspaces.base import fetch_base
from app.workspaces.checkout import advance, apply_patch, tip_to_build_on
from app.workspaces.merging import has_other_work
from app.workspaces.repository import current_branch
from app.workspaces.worktrees import Worktree

UNSIGNED = (
    "You sign your commits, and git could not sign those on {} with nobody there. "
    "Unlock the key in its agent, or sign them with `git rebase --force-rebase --gpg-sign`."
)


_TO_REVIEW = (ChangeState.AWAITING_REVIEW,)


class Applied(BaseModel):
    folder: str
    branch: str | None = Field(description="Null on a detached HEAD.")
    base_branch: str | None
    files_left: int
    was_there: bool = Field(description="True if the workspace had the edits, so that nothing was written.")
    checked: bool = Field(description="False for a part of a change, even if the whole passed its check.")
    rewritten: list[str] = Field(description="Files in which you have since replaced the applied lines.")

    def in_words(self) -> str:
        if self.was_there:
            done = "The workspace already has these edits, so no file was written."
        else:
            done = "Applied to the workspace. Nothing was staged or committed."
        rest = f"{counted(self.files_left, 'file')} left to review." if self.files_left else ""
        own = f"Your own edits in {listed(self.rewritten)} stay, unchecked." if self.rewritten else ""
        return " ".join(filter(None, (done, rest, own, off_its_base(self.branch, self.base_branch))))


def find(ctx: Context, run_id: int) -> Run:
    with ctx.db.read() as tx:
        return runs.get(tx, run_id)


@on_the_runs_host
def apply(ctx: Context, run_id: int, paths: list[str] | None = None) -> Applied:
    """Writes a change to the checkout. With `paths`, only those files, and the rest stay to review."""
    with _reviewing(ctx, run_id, states=(*_TO_REVIEW, ChangeState.APPLIED)) as (run, change):
        worktree = _as_reviewed(ctx, run)
        checkout = worktrees.checkout_for(run, worktree.repository)
        branch, is_again = current_branch(checkout.top), change.state is ChangeState.APPLIED
        _note_first(ctx, change, applied_to=branch or "a detached HEAD")
        earlier = change.patch if is_again else change.applied_patch or b""
        chosen = paths and _with_old_names(change.listing or (), paths)
        try:
            outcome = apply_patch(checkout, worktree.base_commit, change.patch, earlier, chosen)
        except Conflict as conflict:
            raise Conflict(f"{off_its_base(branch, run.definition.base_branch)} {conflict}".strip()) from None
        if is_again and outcome.was_there:
            raise Conflict("This run has no change that awaits review. It is applied already.")
        change.is_split, change.version = bool(outcome.left), change.version + 1
        change.state = ChangeState.AWAITING_REVIEW if change.is_split else ChangeState.APPLIED
        change.applied_patch = outcome.applied if change.is_split else None
    return Applied(
        folder=str(checkout.top),
        branch=branch,
        base_branch=run.definition.base_branch,
        files_left=sum(file.path in outcome.left for file in change.listing or ()),
        was_there=outcome.was_there,
        checked=changes.is_checked(run, change) and not outcome.rewritten,
        rewritten=outcome.rewritten,
    )


@on_the_runs_host
def keep_as_branch(
    ctx: Context, run_id: int, *, once_ended: bool = True, answer: str = "", aside: bool = False
) -> str:
    """Commits a change to its branch. Put `aside`, it gets one of its own in place of a lasting one."""
    with _reviewing(ctx, run_id, once_ended=once_ended) as (run, change):
        worktree = _as_reviewed(ctx, run)
        repository, base = worktree.repository, worktree.base_commit
        branch = committing.branch_for(ctx, run, change, repository, aside=aside)
        _note_first(ctx, change, branch=branch)
        stages = committing.stages_of(ctx, run, repository, change.patch, answer)
        branches.commit_to(repository, branch, base, stages, _with_commits(run, worktree), change.kept_patch)
        change.state, change.kept_patch, change.is_split = ChangeState.KEPT, None, False
        run.warnings = replacing(run.warnings, [WarningKind.UNSIGNED])
        if branches.lacks_a_signature(repository, f"refs/heads/{branch}"):
            run.warnings = (*(run.warnings or ()), RunWarning(WarningKind.UNSIGNED, UNSIGNED.format(branch)))
    return branch


@on_the_runs_host
def merge_if_current(ctx: Context, run_id: int, *, once_ended: bool = True) -> str | None:
    """Merges a change that has passed on its branch's tip. Returns None if it must be checked there first."""
    states = (*OPEN_STATES, ChangeState.APPLIED)
    with _reviewing(ctx, run_id, states=states, once_ended=once_ended) as (run, change):
        if run.definition.has_lasting_branch and change.state is not ChangeState.KEPT:
            raise Conflict("Commit this change to its lasting branch first, and then merge that.")
        worktree, name = _as_reviewed(ctx, run), run.definition.base_branch or ""
        repository, patch = worktree.repository, change.patch
        base = tip_to_build_on(repository, name, fetch_base(repository, name).commit)
        tip = committing.kept_tip(repository, change)
        has_passed = run.check_result is CheckResult.PASSED or not run.definition.check
        if base != run.base_commit or not has_passed or has_other_work(repository, tip, base, patch):
            return None
        stages = committing.stages_of(ctx, run, repository, patch)
        # With the branch's own commits in the base, a forge sees that its pull request is merged.
        if tip and keeps_its_history(repository, run, change, base=base, tip=tip):
            commit = branches.commit_on_both(repository, base, stages[-1], (base, tip))
        else:
            commit = branches.commit_on_base(repository, base, stages, _with_commits(run, worktree))
        advance(repository, name, commit)
        change.state, change.is_split = ChangeState.MERGED, False
        change.reason = f"Committed to {name} as {commit[:10]}. Nothing was pushed."
    return change.reason


def discard(ctx: Context, run_id: int, reason: str | None = None) -> None:
    """Refuses a change. A branch on which it was kept stays."""
    _discard(ctx, run_id, Mask(ctx.secrets()).apply(reason or "").strip() or None)


@on_the_runs_host
def _discard(ctx: Context, run_id: int, reason: str | None) -> None:
    states = _TO_REVIEW if find(ctx, run_id).definition.has_lasting_branch else OPEN_STATES
    with _reviewing(ctx, run_id, states=states) as (run, change):
        # First, since a worktree that a kill left behind would be offered for review again.
        worktrees.remove(ctx, run)
        change.state, change.reason = ChangeState.DISCARDED, reason
    remove_folder(ctx.folder.run(run_id).left_out)


@contextmanager
def _reviewing(
    ctx: Context, run_id: int, *, states: Collection[ChangeState] = _TO_REVIEW, once_ended: bool = True
) -> Iterator[tuple[Run, Change]]:
    """Stores what the block did to the change and the warnings. With nothing to review, the worktree goes."""
    with worktrees.locked(run_id):
        run, change = changes.with_run(ctx, run_id)
        if not (change and change.state in states):
            fate = f"It is {change.state.replace('_', ' ')}. {change.reason or ''}" if change else ""
            raise Conflict(f"This run has no change that awaits review. {fate}".rstrip())
        if once_ended and run.is_busy:
            raise Conflict("Dawnrun is still at work on this change. Wait for it, or stop it.")
        before = change.model_dump()
        yield run, change
        if change.model_dump() == before:
            return
        with ctx.db.write() as tx:
            tx.merge(change)
            row = runs.get(tx, run_id)
            row.unread_since, row.warnings = None, replacing(run.warnings, [WarningKind.NOT_COMMITTED])
            if change.is_split != before["is_split"]:
                row.checked = changes.is_checked(row, change)
            github_writes.update_pull_request(tx, row, change, now=ctx.clock.now())
            if change.state in (ChangeState.MERGED, ChangeState.DISCARDED):
                fates.record(tx, row, change.state, change.reason, now=ctx.clock.now())
        if change.state is not ChangeState.AWAITING_REVIEW:
            worktrees.remove(ctx, run)


def _note_first(ctx: Context, change: Change, **where: str) -> None:
    """Stores where git is about to put a change, so that it is looked for there after a kill."""
    with ctx.db.write() as tx:
        tx.merge(change.sqlmodel_update(where))


def _as_reviewed(ctx: Context, run: Run) -> Worktree:
    """Returns the worktree, ready to be handed over, unless it has edits that the diff does not show."""
    worktree = worktrees.worktree_of(ctx, run)
    if not run.is_busy and changes.take_in_edits(ctx, run, worktree):
        raise Conflict("The worktree had changed since this diff was made. Review the new diff first.")
    worktree.share_large_files()
    return worktree


def _with_commits(run: Run, worktree: Worktree) -> Sequence[Path]:
    """Returns where the agent's own commits are, unless their messages or files might hold a secret."""
    return () if run.definition.secrets else worktree.git_dirs


def _with_old_names(files: Sequence[PatchFile], paths: list[str]) -> list[str]:
    """Adds the other name of each renamed file, which is applied whole."""
    chosen = set(paths)
    return [*chosen.union(*(file.paths for file in files if chosen.intersection(file.paths)))]
