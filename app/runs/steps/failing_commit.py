"""Starts a worktree at the commit on which a workflow failed, if that is on a branch of the repository."""

from app.core.definition import Isolation
from app.core.github.event import FailedWorkflow
from app.core.runs.offline import says_remote_is_away
from app.core.runs.statuses import Outage, Reason, RunFailed, RunSkipped
from app.machine import remotes
from app.runs.execution.live import LiveRun
from app.store import github
from app.workspaces.base import Base, Fetched, Upstream, fetch, upstream_of
from app.workspaces.repository import Repository


def base_of(run: LiveRun, repository: Repository) -> Base | None:
    """Returns None for a run that no failed workflow started, or that gets no worktree of its own."""
    with run.ctx.db.read() as tx:
        event = github.event_of(tx, run.id)
    if not (event and event.workflow and run.definition.isolation is Isolation.WORKTREE):
        return None
    own = remotes.repository_for(run.ctx, run.definition, pushing=True)
    if own.lower() != event.repository.lower():
        raise RunFailed(
            Reason.WORKSPACE_ERROR,
            f"The workflow failed in {event.repository}, and the workspace's remote is {own}. "
            "Choose a checkout of the repository that is watched.",
        )
    workflow = event.workflow
    _require_on_its_branch(repository, workflow)
    _make_it_the_base_branch(run, repository, workflow.branch)
    return Base(workflow.commit, f"The base is {workflow.commit[:10]} on {workflow.branch}, where CI failed.")


def _require_on_its_branch(repository: Repository, workflow: FailedWorkflow) -> None:
    """A fork's commits can be fetched by their ids too, so only the branch is asked for."""
    git, branch = repository.git, workflow.branch
    remote = repository.remote_for(branch)
    fetched = (
        fetch(repository, Upstream(remote, branch)) if remote else Fetched(git.commit(f"refs/heads/{branch}"))
    )
    if fetched.commit and git.ask("merge-base", "--is-ancestor", workflow.commit, fetched.commit) is not None:
        return
    if fetched.failure:
        message = f"The failing commit is not here. {fetched.failure} Check the network and git's sign-in."
        if says_remote_is_away(fetched.failure):
            raise Outage(message, Reason.WORKSPACE_ERROR)
        raise RunFailed(Reason.WORKSPACE_ERROR, message)
    raise RunSkipped(
        Reason.NOTHING_NEW,
        f"The commit {workflow.commit[:10]} is no longer on {branch}, which was rewritten or deleted.",
    )


def _make_it_the_base_branch(run: LiveRun, repository: Repository, branch: str) -> None:
    """A pull request must be against the branch that failed."""
    chosen = upstream_of(repository, run.definition.base_branch or "")
    if not (chosen and chosen.branch == branch):
        run.definition = run.definition.changed(base_branch=branch)
        run.remember(config=run.row.definition.changed(base_branch=branch).model_dump_json())
