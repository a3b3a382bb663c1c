"""What the user can do with a worktree's change: apply it, keep it as a branch, or discard it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from app.context import Context
from app.core.problems import Conflict
from app.hosts.remote_calls import remote_call
from app.outbox import github_writes
from app.runs.review import changes, worktrees
from app.store import runs
from app.store.tables import Change, ChangeState, Run
from app.system.folders import remove_folder
from app.workspaces import branches
from app.workspaces.applying import apply_patch
from app.workspaces.repository import Repository, current_branch
from app.workspaces.worktrees import Worktree, is_whole


@dataclass(frozen=True)
class ApplyTarget:
    folder: str
    # None on a detached HEAD.
    branch: str | None
    base_branch: str | None

    def note(self) -> str:
        """Names the branch, unless it is the run's base."""
        if self.branch == self.base_branch:
            return ""
        where = f"the branch {self.branch}" if self.branch else "a detached HEAD"
        return f"The workspace is on {where}, and the run began on {self.base_branch}."


def apply_target(ctx: Context, run_id: int) -> ApplyTarget:
    return _apply_target(ctx, find(ctx, run_id), run_id)


def apply(ctx: Context, run_id: int, paths: list[str] | None = None) -> ApplyTarget:
    """With `paths`, only those files, and the rest stay to review."""
    return _apply(ctx, find(ctx, run_id), run_id, paths)


def keep_as_branch(ctx: Context, run_id: int) -> str:
    return _keep_as_branch(ctx, find(ctx, run_id), run_id)


def discard(ctx: Context, run_id: int) -> None:
    _discard(ctx, find(ctx, run_id), run_id)


def find(ctx: Context, run_id: int) -> Run:
    with ctx.db.read() as tx:
        return runs.get(tx, run_id)


def keep_here(ctx: Context, run_id: int, *, once_ended: bool) -> str:
    """Call it on the host that has the worktree."""
    with _reviewing(ctx, run_id, once_ended=once_ended) as (run, change):
        worktree = _as_reviewed(ctx, run) if once_ended else worktrees.worktree_of(ctx, run)
        repository, base, name = worktree.repository, worktree.base_commit, run.definition.name
        message = f"{name}\n\n{run.summary}"
        if change.branch and repository.git.commit(f"refs/heads/{change.branch}"):
            branches.add_to_branch(
                repository, change.branch, base, change.patch, kept=change.kept_patch or b"", message=message
            )
        else:
            wanted = change.branch or f"dawnrun/{name.lower()}-{run.id}"
            change.branch = branches.keep_as_branch(
                repository, base, change.patch, head=worktree.head(), name=wanted, message=message
            )
        change.state, change.kept_patch = ChangeState.KEPT, None
    return change.branch


@remote_call
def _apply_target(ctx: Context, run_id: int) -> ApplyTarget:
    run = find(ctx, run_id)
    return _target(run, _checkout_for(run, worktrees.repository_of(ctx, run)))


@remote_call
def _apply(ctx: Context, run_id: int, paths: list[str] | None) -> ApplyTarget:
    with _reviewing(ctx, run_id) as (run, change):
        worktree = _as_reviewed(ctx, run)
        checkout = _checkout_for(run, worktree.repository)
        target = _target(run, checkout)
        try:
            applied, is_all = apply_patch(
                checkout, worktree.base_commit, change.patch, applied=change.applied_patch or b"", paths=paths
            )
        except Conflict as conflict:
            raise Conflict(f"{target.note()} {conflict}".strip()) from None
        change.applied_to = target.branch or "a detached HEAD"
        change.state, change.applied_patch = (
            (ChangeState.APPLIED, None) if is_all else (change.state, applied)
        )
    return target


@remote_call
def _keep_as_branch(ctx: Context, run_id: int) -> str:
    return keep_here(ctx, run_id, once_ended=True)


@remote_call
def _discard(ctx: Context, run_id: int) -> None:
    with _reviewing(ctx, run_id) as (_, change):
        change.state = ChangeState.DISCARDED
    remove_folder(ctx.folder.run(run_id).left_out)


@contextmanager
def _reviewing(ctx: Context, run_id: int, *, once_ended: bool = True) -> Iterator[tuple[Run, Change]]:
    """Stores what the block did to the change. Once nothing is left to review, the worktree goes."""
    with worktrees.locked(run_id):
        with ctx.db.read() as tx:
            run, change = runs.get(tx, run_id), tx.get(Change, run_id)
        if not (change and change.state is ChangeState.AWAITING_REVIEW):
            raise Conflict("This run has no change that awaits review.")
        if once_ended and run.is_busy:
            raise Conflict("The agent is still at work on this change. Wait for it, or stop it.")
        yield run, change
        with ctx.db.write() as tx:
            tx.merge(change)
            runs.get(tx, run_id).unread_since = None
            github_writes.update_pull_request(tx, run, change, now=ctx.clock.now())
        if change.state is not ChangeState.AWAITING_REVIEW:
            worktrees.remove(ctx, run)


def _as_reviewed(ctx: Context, run: Run) -> Worktree:
    """Work that the diff lacks, such as an edit by hand, must not go unseen with the worktree."""
    worktree = worktrees.worktree_of(ctx, run)
    if is_whole(worktree.path):
        reviewed = changes.patch_of(ctx, run.id)
        changes.collect(ctx, run, worktree)
        changes.store_for_review(ctx, run, worktree)
        if changes.patch_of(ctx, run.id) != reviewed:
            raise Conflict("The worktree had changed since this diff was made. Review the new diff first.")
    return worktree


def _checkout_for(run: Run, repository: Repository) -> Repository:
    if not repository.is_bare:
        return repository
    if folder := repository.checkout_of(run.definition.base_branch or ""):
        return Repository.at(folder)
    raise Conflict(
        f"{repository.top} is a bare repository with no checkout of {run.definition.base_branch}. "
        "Keep the change as a branch."
    )


def _target(run: Run, checkout: Repository) -> ApplyTarget:
    return ApplyTarget(str(checkout.top), current_branch(checkout.top), run.definition.base_branch)
