"""What the user can do with a worktree's change: apply it, keep it as a branch, or discard it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from app.context import Context
from app.core.diffs.listing import PatchFile
from app.core.problems import Conflict
from app.core.runs.warnings import RunWarning, WarningKind, replacing
from app.core.text.formatting import counted
from app.hosts.remote_calls import remote_call
from app.outbox import github_writes
from app.runs.review import changes, lasting_branches, worktrees
from app.store import runs
from app.store.tables import Change, ChangeState, Run
from app.system.folders import remove_folder
from app.workspaces import branches
from app.workspaces.commits import lacks_a_signature
from app.workspaces.merging.applying import apply_patch
from app.workspaces.repository import Repository, current_branch
from app.workspaces.worktrees import Worktree, is_whole

UNSIGNED = (
    "You sign your commits, and git could not sign those on {branch} with nobody there. "
    "Unlock the key in its agent, or sign them with `git rebase --force-rebase --gpg-sign`."
)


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


@dataclass(frozen=True)
class Applied(ApplyTarget):
    files_left: int
    # Whether the workspace had these edits already, so that no file was written.
    was_there: bool
    # Whether all that the workspace has of the change by now is what passed the check.
    checked: bool

    def in_words(self) -> str:
        if self.was_there:
            done = "The workspace already has these edits, so no file was written."
        else:
            done = "Applied to the workspace. Nothing was staged or committed."
        rest = f"{counted(self.files_left, 'file')} left to review." if self.files_left else ""
        return " ".join(filter(None, (done, rest, self.note())))


def apply_target(ctx: Context, run_id: int) -> ApplyTarget:
    return _apply_target(ctx, find(ctx, run_id), run_id)


def apply(ctx: Context, run_id: int, paths: list[str] | None = None) -> Applied:
    """With `paths`, only those files, and the rest stay to review."""
    return _apply(ctx, find(ctx, run_id), run_id, paths)


def keep_as_branch(ctx: Context, run_id: int) -> str:
    """On the automation's lasting branch, if it has one."""
    return _keep_as_branch(ctx, find(ctx, run_id), run_id, aside=False)


def set_aside(ctx: Context, run_id: int) -> str:
    """Keeps a change that nobody has reviewed, and so never on a lasting branch."""
    return _keep_as_branch(ctx, find(ctx, run_id), run_id, aside=True)


def discard(ctx: Context, run_id: int) -> None:
    _discard(ctx, find(ctx, run_id), run_id)


def find(ctx: Context, run_id: int) -> Run:
    with ctx.db.read() as tx:
        return runs.get(tx, run_id)


def keep_here(ctx: Context, run_id: int, *, once_ended: bool, summary: str = "", aside: bool = False) -> str:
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
            # The agent's own commits might hold a secret, in a message or in a file that it later mended.
            git_dirs=() if run.definition.secrets else worktree.git_dirs,
            message=f"{run.definition.name}\n\n{summary or run.summary}",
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
def _apply_target(ctx: Context, run_id: int) -> ApplyTarget:
    run = find(ctx, run_id)
    with worktrees.for_a_page():
        return _target(run, _checkout_for(run, worktrees.repository_of(ctx, run)))


@remote_call
def _apply(ctx: Context, run_id: int, paths: list[str] | None) -> Applied:
    with _reviewing(ctx, run_id) as (run, change):
        worktree = _as_reviewed(ctx, run)
        checkout = _checkout_for(run, worktree.repository)
        target = _target(run, checkout)
        files = change.listing or ()
        worktree.share_large_files()
        try:
            outcome = apply_patch(
                checkout,
                worktree.base_commit,
                change.patch,
                applied=change.applied_patch or b"",
                paths=paths and _with_old_names(files, paths),
            )
        except Conflict as conflict:
            raise Conflict(f"{target.note()} {conflict}".strip()) from None
        change.applied_to, change.is_split = target.branch or "a detached HEAD", not outcome.is_all
        if outcome.is_all:
            change.was_there = outcome.was_there and not change.applied_patch
            change.state, change.applied_patch = ChangeState.APPLIED, None
        else:
            change.applied_patch = outcome.applied
        changes.set_listing(change, files)
    left = sum(not file.is_applied for file in change.listing or ()) if change.is_split else 0
    checked = find(ctx, run_id).checked
    return Applied(**vars(target), files_left=left, was_there=outcome.was_there, checked=checked)


@remote_call
def _keep_as_branch(ctx: Context, run_id: int, aside: bool) -> str:
    return keep_here(ctx, run_id, once_ended=True, aside=aside)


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
        was_split = change.is_split
        yield run, change
        with ctx.db.write() as tx:
            tx.merge(change)
            row = runs.get(tx, run_id)
            row.unread_since = None
            row.warnings = replacing(row.warnings, [WarningKind.NOT_COMMITTED])
            if change.is_split != was_split:
                row.checked = changes.is_checked(row, change)
            github_writes.update_pull_request(tx, row, change, now=ctx.clock.now())
        if change.state is not ChangeState.AWAITING_REVIEW:
            worktrees.remove(ctx, run)


def _as_reviewed(ctx: Context, run: Run) -> Worktree:
    """Work that the diff lacks, such as an edit by hand, must not go unseen with the worktree."""
    worktree = worktrees.worktree_of(ctx, run)
    if is_whole(worktree.path):
        reviewed = changes.patch_of(ctx, run.id)
        changes.collect(worktree)
        changes.store_for_review(ctx, run, worktree)
        if changes.patch_of(ctx, run.id) != reviewed:
            raise Conflict("The worktree had changed since this diff was made. Review the new diff first.")
    return worktree


def _branch_for(ctx: Context, run: Run, change: Change, repository: Repository, *, is_lasting: bool) -> str:
    """Returns the change's branch. A new name is stored first, so that a kill never leads to a second."""
    wanted, lasting = f"dawnrun/{run.definition.name.lower()}", lasting_branches.name_of(ctx, run)
    if is_lasting:
        name = lasting or branches.free_name(repository, wanted, lasting_branches.names_of_others(ctx, run))
        lasting_branches.remember(ctx, run, name)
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
