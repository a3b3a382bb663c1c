"""Keeps a checked change as a branch, pushes it, and opens its one draft pull request."""

from typing import TYPE_CHECKING

from app.context import Context
from app.core.problems import Conflict
from app.core.secrets import Mask
from app.core.warnings import after_warnings
from app.hosts.remote_calls import remote_call
from app.machine import remotes
from app.runs.review import actions, worktrees
from app.store import runs
from app.store.tables import Change, ChangeState
from app.workspaces import branches

if TYPE_CHECKING:
    from app.github.client import GitHub


def open_pull_request(ctx: Context, run_id: int) -> str:
    """Returns its address."""
    if not (run := actions.find(ctx, run_id)).checked:
        raise Conflict(
            "Only a change that passed its check becomes a pull request. Keep it as a branch instead."
        )
    return _open_pull_request(ctx, run, run_id)


def open_draft(ctx: Context, github: "GitHub", run_id: int, *, body: str, once_ended: bool) -> str:
    """Call it on the host that has the run's repository."""
    from app.github import issues

    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), tx.get(Change, run_id)
    if not (change and run.base_commit and change.state in (ChangeState.AWAITING_REVIEW, ChangeState.KEPT)):
        raise Conflict("This run has no change that awaits review or is kept as a branch.")
    # These come first, so that a refusal leaves the change as it is.
    repository = worktrees.repository_of(ctx, run)
    on_github = remotes.repository_for(
        ctx, run.definition.changed(workspace=str(repository.top)), pushing=True
    )
    upstream = branches.published_base(repository, run.definition.base_branch or "", run.base_commit)

    is_kept = change.state is ChangeState.KEPT
    branch = (is_kept and change.branch) or actions.keep_here(ctx, run_id, once_ended=once_ended)
    branches.push(repository, repository.remote_for(branch) or upstream.remote, branch)
    body = Mask(github.secrets).apply(after_warnings(run.warnings, body))
    pull = issues.open_draft_pull_request(
        github, on_github, branch=branch, base=upstream.branch, title=run.definition.name, body=body
    )
    with ctx.db.write() as tx:
        tx.get_one(Change, run_id).pull_request_url = pull.html_url
    return pull.html_url


@remote_call
def _open_pull_request(ctx: Context, run_id: int) -> str:
    from app.github.client import connect_signed_in

    with connect_signed_in(ctx.settings) as github:
        return open_draft(ctx, github, run_id, body=actions.find(ctx, run_id).output or "", once_ended=True)
