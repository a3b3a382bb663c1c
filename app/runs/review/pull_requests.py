"""From a change that is kept as a branch to its draft pull request. Doing it twice opens only one."""

from app.context import Context
from app.core.problems import Conflict
from app.core.secrets import Mask
from app.github import issues
from app.github.client import GitHub
from app.machine import remotes
from app.runs.review import changes
from app.store import runs
from app.store.signals import RUNS, announce
from app.store.tables import Change


def open_draft(ctx: Context, github: GitHub, run_id: int, *, body: str) -> str:
    """Return its address. Call it on the host that has the branch."""
    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), tx.get(Change, run_id)
    definition, worktree = run.definition, changes.worktree_of(ctx, run)
    if not (worktree and change and change.branch and definition.base_branch):
        raise Conflict("This run has no change that is kept as a branch.")
    repository = remotes.repository_for(ctx, definition, pushing=True)
    worktree.push(change.branch)
    pull = issues.open_draft_pull_request(
        github,
        repository,
        branch=change.branch,
        base=definition.base_branch,
        title=definition.name,
        body=Mask(github.secrets).apply(body),
    )
    with ctx.db.write() as tx:
        tx.get_one(Change, run_id).pull_request_url = pull.html_url
        announce(tx, RUNS)
    return pull.html_url
