"""Asks git what the base branch, the user's checkout and the change's own branch hold of it right now."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from app.context import Context
from app.core.diffs.listing import shown_path
from app.core.problems import Conflict
from app.hosts.remote_calls import on_the_runs_host
from app.runs.review import changes, worktrees
from app.store import runs
from app.store.changes import FOLLOWED
from app.store.tables import Change, ChangeState, Run
from app.workspaces.base import upstream_of
from app.workspaces.merging.applying import as_they_are
from app.workspaces.merging.presence import Edits, Presence
from app.workspaces.repository import Repository, current_branch
from app.workspaces.trees import patched, scratch_objects

MERGED_ON_GITHUB = "Its pull request was merged."

OnBranch = Literal["exactly", "with other work", "another version", "no branch"]


@dataclass
class Whereabouts:
    # Of the whole change, on its own base.
    is_checked: bool
    # What upkeep would record, and the commits that the base branch has gained, both without a fetch.
    state: ChangeState
    newer_commits: int
    on_branch: OnBranch | None
    # Whether a remote had all of its branch when git last heard.
    is_pushed: bool
    # The ids of the files whose edits the checkout has.
    applied: list[str] = field(default_factory=list)
    note: str = ""


@on_the_runs_host
def whereabouts_of(ctx: Context, run_id: int) -> Whereabouts:
    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), tx.get(Change, run_id)
    if not (change and run.base_commit and (name := run.definition.base_branch)):
        raise Conflict("This run has no change.")
    with worktrees.for_a_page():
        git = (repository := worktrees.repository_of(ctx, run)).git
        refs = f"refs/heads/{name}", f"refs/remotes/{upstream_of(repository, name)}"
        tips = set(filter(None, map(git.commit, refs)))
        found = Whereabouts(
            changes.is_checked(run, None),
            state_in_git(repository, run, change, tips),
            git.count(*tips, f"^{run.base_commit}"),
            on_branch(repository, run, change),
            bool(
                change.branch
                and git.commit(f"refs/heads/{change.branch}") in _pushed_tips(repository, change)
            ),
        )
        if change.applied_to:
            there = in_checkout(repository, run, change)
            found.applied = [each.id for each in change.listing or () if there[each.path] is Presence.THERE]
        if change.state in (ChangeState.AWAITING_REVIEW, ChangeState.APPLIED):
            found.note = off_its_base(current_branch(worktrees.checkout_for(run, repository).top), name)
    return found


def state_in_git(repository: Repository, run: Run, change: Change, tips: Collection[str]) -> ChangeState:
    """Returns `merged` if one of the base's tips has taken a change, and `closed` if that was undone."""
    since = run.commit_of_base_branch or ""
    # A pull request may have been edited before its merge, and then git never had this patch.
    is_merged = change.state is ChangeState.MERGED and change.reason != MERGED_ON_GITHUB
    if change.state not in FOLLOWED or not tips or (set(tips) == {since} and not is_merged):
        return change.state
    with scratch_objects(repository) as git:
        # On a lasting branch, these include the work of the earlier runs.
        edits = Edits(git, since, patched(git, run.base_commit or "", change.patch))
        # A branch that is only behind the other has no say.
        tips = git("merge-base", "--independent", *tips).split()
        if takers := [tip for tip in tips if edits.were_taken(since=since, by=tip)]:
            is_undone = any(edits.are_all(Presence.ABSENT, tip) for tip in takers)
        elif is_merged:
            is_undone = all(edits.are_all(Presence.ABSENT, tip) for tip in tips)
        else:
            return change.state
    return ChangeState.CLOSED if is_undone else ChangeState.MERGED


def is_in_remote_base(repository: Repository, run: Run, change: Change) -> bool:
    upstream, since = (
        upstream_of(repository, run.definition.base_branch or ""),
        run.commit_of_base_branch or "",
    )
    with scratch_objects(repository) as git:
        edits = Edits(git, since, patched(git, run.base_commit or "", change.patch))
        return edits.were_taken(since=since, by=f"refs/remotes/{upstream}")


def on_branch(repository: Repository, run: Run, change: Change) -> OnBranch | None:
    if not change.branch:
        return None
    if not (tip := repository.git.commit(f"refs/heads/{change.branch}")):
        return "no branch"
    with scratch_objects(repository) as git:
        edits = Edits.of(git, run.base_commit or "", change.patch)
        if not Edits(git, edits.after, tip).files:
            return "exactly"
        return "with other work" if edits.are_all(Presence.THERE, tip) else "another version"


def is_shared(repository: Repository, run: Run, change: Change) -> bool:
    """Returns whether others may have built on a kept change's branch, so that its history must stay."""
    return change.by_hand or run.definition.has_lasting_branch or bool(_pushed_tips(repository, change))


def _pushed_tips(repository: Repository, change: Change) -> list[str]:
    refs = (f"refs/remotes/{remote}/{change.branch}" for remote in repository.remotes)
    return list(filter(None, map(repository.git.commit, refs)))


def in_checkout(repository: Repository, run: Run, change: Change) -> dict[str, Presence]:
    """Says for each file of a change whether the checkout has its edits."""
    with scratch_objects(worktrees.checkout_for(run, repository)) as git:
        edits = Edits.of(git, run.base_commit or "", change.patch)
        files = as_they_are(git, edits.before, edits.files)
        return {shown_path(path): presence for path, presence in edits.presence_in(files)}


def off_its_base(branch: str | None, base_branch: str | None) -> str:
    """Returns a sentence that names the checkout's branch, unless that is the run's base."""
    where = f"the branch {branch}" if branch else "a detached HEAD"
    return (
        "" if branch == base_branch else f"The workspace is on {where}, and the run began on {base_branch}."
    )
