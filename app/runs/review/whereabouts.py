"""Asks git what the user's checkout and the change's branch hold of a change at this moment."""

from dataclasses import dataclass
from typing import Self

from app.context import Context
from app.core.problems import Conflict
from app.core.text.formatting import counted
from app.hosts.remote_calls import remote_call
from app.runs.review import changes, worktrees
from app.store import runs
from app.store.tables import ChangeState, Run
from app.workspaces.merging.applying import presence_in_checkout
from app.workspaces.merging.presence import Edits, Presence
from app.workspaces.repository import Repository, current_branch
from app.workspaces.trees import scratch_objects


@dataclass(frozen=True)
class Checkout:
    folder: str
    # None on a detached HEAD.
    branch: str | None
    base_branch: str | None

    @classmethod
    def of(cls, run: Run, checkout: Repository) -> Self:
        return cls(str(checkout.top), current_branch(checkout.top), run.definition.base_branch)

    def note(self) -> str:
        """Names the branch, unless it is the run's base."""
        if self.branch == self.base_branch:
            return ""
        where = f"the branch {self.branch}" if self.branch else "a detached HEAD"
        return f"The workspace is on {where}, and the run began on {self.base_branch}."


@dataclass(frozen=True)
class Holding:
    """What one place has of a change."""

    text: str
    is_checked: bool = False


@dataclass(frozen=True)
class Whereabouts:
    checkout: Holding | None
    branch: Holding | None
    note: str
    # Whether files that were applied have been undone since.
    can_apply_again: bool


@remote_call
def whereabouts_of(ctx: Context, run_id: int) -> Whereabouts:
    with ctx.db.read() as tx:
        run = runs.get(tx, run_id)
    if not ((change := changes.find(ctx, run_id)) and run.base_commit):
        raise Conflict("This run has no change.")
    is_checked, in_checkout, on_branch, note, found = changes.is_checked(run, None), None, None, "", []
    with worktrees.for_a_page():
        repository = worktrees.repository_of(ctx, run)
        if change.branch:
            on_branch = _on_branch(repository, run, change.patch, change.branch, is_checked=is_checked)
        if change.applied_to or change.state is ChangeState.AWAITING_REVIEW:
            note = Checkout.of(run, checkout := checkout_for(run, repository)).note()
        if change.applied_to:
            found = list(presence_in_checkout(checkout, run.base_commit, change.patch).values())
            in_checkout = _in_checkout(found, is_checked=is_checked)
    return Whereabouts(
        in_checkout, on_branch, note, change.state is ChangeState.APPLIED and Presence.ABSENT in found
    )


def checkout_for(run: Run, repository: Repository) -> Repository:
    if not repository.is_bare:
        return repository
    if folder := repository.checkout_of(run.definition.base_branch or ""):
        return Repository.at(folder)
    raise Conflict(
        f"{repository.top} is a bare repository with no checkout of {run.definition.base_branch}. "
        "Keep the change as a branch."
    )


def _in_checkout(found: list[Presence], *, is_checked: bool) -> Holding:
    if (there := found.count(Presence.THERE)) == len(found):
        return Holding("Your checkout has the whole change.", is_checked)
    part = f"{there} of its {counted(len(found), 'file')}" if there else "none of its files"
    return Holding(f"Your checkout has {part} as the diff shows them.")


def _on_branch(repository: Repository, run: Run, patch: bytes, branch: str, *, is_checked: bool) -> Holding:
    if not (tip := repository.git.commit(f"refs/heads/{branch}")):
        return Holding(f"The branch {branch} is gone.")
    with scratch_objects(repository) as git:
        edits = Edits.of(git, run.base_commit or "", patch)
        if not Edits(git, edits.after, tip).files:
            return Holding(f"The branch {branch} has exactly this change.", is_checked)
        has = (
            "this change, among other work" if edits.are_all(Presence.THERE, tip) else "another version of it"
        )
        return Holding(f"The branch {branch} has {has}.")
