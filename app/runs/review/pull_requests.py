"""Pushes a checked change as a branch, and opens its one draft pull request where the remote has such."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from app.context import Context
from app.core.github.writes import Push
from app.core.problems import Conflict, Invalid, Unavailable
from app.core.runs.statuses import TurnCause
from app.core.runs.warnings import after_warnings
from app.hosts.remote_calls import remote_call
from app.machine import remotes
from app.runs.review import actions, changes, worktrees
from app.runs.review.committing import title_of
from app.runs.review.whereabouts import on_branch
from app.store import github as stored
from app.store import runs, turns
from app.store.tables import Change, ChangeState, QueuedWrite, Run
from app.workspaces import pushing
from app.workspaces.base import Upstream, fetch
from app.workspaces.branches import tip_with_remote
from app.workspaces.repository import Repository

if TYPE_CHECKING:
    from app.github.client import GitHub

BEING_CHECKED = "Someone else has committed to its branch, so both are first checked together."


class NothingToPush(Conflict):
    """Trying again cannot help, and nobody needs to act."""


def require_checked(run: Run) -> None:
    if not run.checked:
        raise Conflict("Only a change that passed its check is pushed. Keep it as a branch instead.")


@remote_call
def repository_on_github(ctx: Context, run_id: int) -> str | None:
    """Returns where a run's pull request goes, or None for another remote. Raises if there is no remote."""
    run = actions.find(ctx, run_id)
    repository = worktrees.repository_of(ctx, run)
    if not repository.remote_for(run.definition.base_branch or "HEAD"):
        raise Conflict(f"{repository.top} has no remote to push to. Add one named origin.")
    definition = run.definition.changed(workspace=str(repository.top))
    with suppress(Invalid):
        return remotes.repository_for(ctx, definition, pushing=True)
    return None


def push_to_github(ctx: Context, write: QueuedWrite, push: Push, github: "GitHub", name: str) -> str:
    """Pushes the branch, and returns the address of its pull request in the repository with that name."""
    from app.github import issues

    run, change = to_push(ctx, write.run_id)
    # A push would bring back a branch that was deleted when its pull request was merged.
    pull = None if push.opens else issues.pull_request_from(github, name, change.branch or "", state="open")
    if not (pull or push.opens):
        if not push.only_moves:
            # What it has gained since is no part of that pull request's fate.
            with ctx.db.write() as tx:
                tx.get_one(Change, run.id).pull_request_url = None
        raise NothingToPush(f"The pull request is no longer open, so the commit is only on {change.branch}.")
    repository, target, base = _prepare(ctx, write, push, github.before_write)
    pushing.push(repository, target)
    if pull:
        return pull.html_url
    with ctx.db.read() as tx:
        event = stored.event_of(tx, run.id)
    return issues.open_draft_pull_request(
        github,
        name,
        branch=target.branch,
        base=base,
        title=title_of(ctx, run, repository, push.body),
        body=_description(run, push.body),
        own=event.link_from(name) if event else "",
        key=f"{write.id} {write.created_at.isoformat()}",
    ).html_url


def push_elsewhere(ctx: Context, write: QueuedWrite, push: Push, before: Callable[[], None]) -> str | None:
    """Pushes the branch, and returns the address of its request if the remote has opened one."""
    repository, target, base = _prepare(ctx, write, push, before)
    run, change = to_push(ctx, write.run_id)
    if push.only_moves:
        # Git cannot tell that a request on Gitea was closed, and a push to it would open it again.
        pushing.push(repository, target)
        return change.pull_request_url
    answer = push.body or run.output or ""
    title, text = title_of(ctx, run, repository, answer), _description(run, answer)
    url = change.pull_request_url
    return pushing.push_with_request(repository, target, base, title, text, is_open=bool(url)) or url


def to_push(ctx: Context, run_id: int) -> tuple[Run, Change]:
    run, change = changes.with_run(ctx, run_id)
    if not (change and change.is_open and run.base_commit):
        raise NothingToPush("This run has no change that awaits review or is kept as a branch.")
    if run.follow_up:
        raise Unavailable("A follow-up is still at work on the change.")
    return run, change


def _prepare(
    ctx: Context, write: QueuedWrite, push: Push, before: Callable[[], None]
) -> tuple[Repository, Upstream, str]:
    """Makes the change's branch fit to push. Returns its repository, where it goes, and the base there."""
    run, change = to_push(ctx, write.run_id)
    repository = worktrees.repository_of(ctx, run)
    # These come first, so that a refusal leaves the change as it is.
    if push.opens:
        require_checked(run)
    name = run.definition.base_branch or ""
    try:
        base = pushing.published_base(repository, name, run.commit_of_base_branch or "")
    except Conflict as refusal:
        raise NothingToPush(refusal) if push.only_moves else refusal from None
    before()
    if push.opens and change.state is not ChangeState.KEPT:
        actions.keep_as_branch(ctx, run.id, once_ended=not run.is_active)
        run, change = to_push(ctx, run.id)
    branch = change.branch or ""
    target = Upstream(repository.remote_for(branch) or base.remote, branch)
    if not (fetch(repository, target).commit or push.opens):
        raise NothingToPush(f"{target} was deleted, so the commit is only on your {branch}.")
    if _has_others_work(repository, run, change, branch):
        _check_first(ctx, write, run, branch)
    return repository, target, base.branch


def _has_others_work(repository: Repository, run: Run, change: Change, branch: str) -> bool:
    """Returns whether the branch, here or on the remote, has commits that the run's check has not seen."""
    if not (tip := tip_with_remote(repository, branch)):
        raise NothingToPush(f"The branch {branch} was deleted.")
    is_all_of_it = run.checked and change.state is ChangeState.KEPT and not run.definition.has_lasting_branch
    return tip != repository.tip(branch) or (is_all_of_it and on_branch(repository, run, change) != "exactly")


def _check_first(ctx: Context, write: QueuedWrite, run: Run, branch: str) -> None:
    """Holds the push up for a turn that joins the commits and checks them. It is given one such turn."""
    if write.failure == BEING_CHECKED:
        raise Conflict(
            f"Someone else has committed to {branch}, and Dawnrun could not build on that, so nothing was "
            "pushed. The two must pass the check together, and the branch must not be checked out."
        )
    with ctx.db.write() as tx:
        if (run := runs.get(tx, run.id)).is_busy:
            raise Unavailable(f"Someone else has committed to {branch} while the run was at work.")
        run.stop_requested = False
        turns.enqueue(tx, run, TurnCause.REFRESH, now=ctx.clock.now())
    raise Unavailable(BEING_CHECKED)


def _description(run: Run, answer: str) -> str:
    return after_warnings(run.warnings, f"**{run.evidence}**\n\n{answer}" if run.evidence else answer)
