"""Keeps a checked change as a branch, pushes it, and opens its one draft pull request."""

from contextlib import suppress
from typing import TYPE_CHECKING

from app.context import Context
from app.core.problems import Conflict, Invalid, Unavailable
from app.core.runs.warnings import after_warnings
from app.hosts.remote_calls import remote_call
from app.machine import remotes
from app.runs.review import actions, worktrees
from app.runs.review.titles import title_of
from app.store import github as stored
from app.store import runs
from app.store.tables import Change, ChangeState, Run
from app.workspaces import branches
from app.workspaces.repository import Repository

if TYPE_CHECKING:
    from app.github.client import GitHub


class NothingToPush(Conflict):
    """Trying again cannot help, and nobody needs to act."""


def require_checked(run: Run) -> None:
    if not run.checked:
        raise Conflict(
            "Only a change that passed its check becomes a pull request. Keep it as a branch instead."
        )


def can_be_offered(ctx: Context, run_id: int) -> bool:
    """Whether the run has a checked change, and its workspace a remote on GitHub. It runs git."""
    if (run := actions.find(ctx, run_id)).checked:
        with suppress(Conflict, Invalid), worktrees.for_a_page():
            return bool(repository_to_propose_to(ctx, run, run_id))
    return False


@remote_call
def repository_to_propose_to(ctx: Context, run_id: int) -> str:
    run, _ = _to_propose(ctx, run_id)
    repository = worktrees.repository_of(ctx, run)
    on_github = _on_github(ctx, run, repository)
    if not repository.remote_for(run.definition.base_branch or "HEAD"):
        raise Conflict(f"{repository.top} has no remote to push to. Add one named origin.")
    return on_github


def open_draft(ctx: Context, github: "GitHub", run_id: int, *, body: str) -> str:
    """Returns its address. Call it on the host that has the run's repository."""
    from app.github import issues

    run, change = _to_propose(ctx, run_id)
    # These come first, so that a refusal leaves the change as it is.
    require_checked(run)
    repository = worktrees.repository_of(ctx, run)
    on_github = _on_github(ctx, run, repository)
    upstream = branches.published_base(
        repository, run.definition.base_branch or "", run.commit_of_base_branch or ""
    )
    with ctx.db.read() as tx:
        event = stored.event_of(tx, run.id)

    github.before_write()
    is_kept = change.state is ChangeState.KEPT
    branch = (is_kept and change.branch) or actions.keep_as_branch(ctx, run_id, once_ended=not run.is_active)
    branches.push(repository, repository.remote_for(branch) or upstream.remote, branch)
    return issues.open_draft_pull_request(
        github,
        on_github,
        branch=branch,
        base=upstream.branch,
        title=title_of(ctx, run, repository, body),
        body=after_warnings(run.warnings, f"**{run.evidence}**\n\n{body}" if run.evidence else body),
        own=event.link_from(on_github) if event else "",
        key=run.created_at.isoformat(),
    ).html_url


def push_again(ctx: Context, github: "GitHub", run_id: int, on_github: str) -> str:
    """Pushes the kept branch to its open pull request, and returns that one's address."""
    from app.github import issues

    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), tx.get(Change, run_id)
    if not (change and (branch := change.branch)):
        raise NothingToPush("This run's change is on no branch.")
    # A push would bring back a branch that was deleted when its pull request was merged.
    if not (pull := issues.pull_request_from(github, on_github, branch, state="open")):
        raise NothingToPush(f"The pull request is no longer open, so the commit is only on your {branch}.")
    repository = worktrees.repository_of(ctx, run)
    remote = repository.remote_for(branch) or repository.remote_for(run.definition.base_branch or "HEAD")
    github.before_write()
    branches.push(repository, remote or "origin", branch)
    return pull.html_url


def _to_propose(ctx: Context, run_id: int) -> tuple[Run, Change]:
    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), tx.get(Change, run_id)
    if not (change and run.base_commit and change.state in (ChangeState.AWAITING_REVIEW, ChangeState.KEPT)):
        raise NothingToPush("This run has no change that awaits review or is kept as a branch.")
    if run.follow_up:
        raise Unavailable("A follow-up is still at work on the change.")
    return run, change


def _on_github(ctx: Context, run: Run, repository: Repository) -> str:
    return remotes.repository_for(ctx, run.definition.changed(workspace=str(repository.top)), pushing=True)
