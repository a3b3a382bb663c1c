"""What the user can do with a worktree's change."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from app.context import Context
from app.core.problems import Conflict
from app.hosts.remote_calls import remote_call
from app.machine import remotes
from app.runs.review import changes
from app.store import runs
from app.store.signals import RUNS, announce
from app.store.tables import Change, ChangeState, Run
from app.workspaces.snapshots import apply_patch
from app.workspaces.worktrees import Worktree


def patch_of(ctx: Context, run_id: int) -> bytes:
    with ctx.db.read() as tx:
        change = tx.get(Change, runs.get(tx, run_id).id)
    return change.patch if change else b""


def apply(ctx: Context, run_id: int) -> None:
    _apply(ctx, _find(ctx, run_id), run_id)


def keep_as_branch(ctx: Context, run_id: int) -> str:
    return _keep_as_branch(ctx, _find(ctx, run_id), run_id)


def discard(ctx: Context, run_id: int) -> None:
    _discard(ctx, _find(ctx, run_id), run_id)


def open_pull_request(ctx: Context, run_id: int) -> str:
    """Keep a checked change as a branch, push it, and return the address of its draft pull request."""
    run = _find(ctx, run_id)
    if not run.checked:
        raise Conflict(
            "Only a change that passed its check becomes a pull request. Keep it as a branch instead."
        )
    return _open_pull_request(ctx, run, run_id)


def keep_own_change(ctx: Context, run_id: int) -> str:
    """For a run whose agent has finished, but which has not yet ended."""
    return _keep(ctx, run_id, once_ended=False)


@remote_call
def _apply(ctx: Context, run_id: int) -> None:
    with _settling(ctx, run_id, ChangeState.APPLIED) as (_, change, worktree):
        apply_patch(Path(worktree.repository), change.patch)


@remote_call
def _keep_as_branch(ctx: Context, run_id: int) -> str:
    return _keep(ctx, run_id, once_ended=True)


@remote_call
def _open_pull_request(ctx: Context, run_id: int) -> str:
    from app.github.client import connect_signed_in
    from app.runs.review import pull_requests

    with ctx.db.read() as tx:
        run, change = runs.get(tx, run_id), tx.get(Change, run_id)
    # Asked first, so that a workspace that is not on GitHub leaves the change as it is.
    remotes.repository_for(ctx, run.definition, pushing=True)
    with connect_signed_in(ctx.settings) as github:
        if not (change and change.branch):
            _keep(ctx, run_id, once_ended=True)
        return pull_requests.open_draft(ctx, github, run_id, body=run.output or "")


def _keep(ctx: Context, run_id: int, *, once_ended: bool) -> str:
    with _settling(ctx, run_id, ChangeState.KEPT, once_ended=once_ended) as (run, change, worktree):
        name = run.definition.name
        change.branch = worktree.keep_as_branch(
            f"dawnrun/{name.lower()}-{run.id}", f"{name}\n\n{run.summary}"
        )
    return change.branch


@remote_call
def _discard(ctx: Context, run_id: int) -> None:
    with _settling(ctx, run_id, ChangeState.DISCARDED):
        pass


@contextmanager
def _settling(
    ctx: Context, run_id: int, state: ChangeState, *, once_ended: bool = True
) -> Iterator[tuple[Run, Change, Worktree]]:
    """If the body succeeds, the change gets its new state and the worktree goes. The patch is kept."""
    with changes.reviewing:
        with ctx.db.read() as tx:
            run, change = runs.get(tx, run_id), tx.get(Change, run_id)
        worktree = changes.worktree_of(ctx, run)
        if not (worktree and change and change.state is ChangeState.AWAITING_REVIEW):
            raise Conflict("This run has no change that awaits review.")
        if once_ended and run.is_busy:
            raise Conflict("The agent is still at work on this change. Wait for it, or stop it.")
        if once_ended and state is not ChangeState.DISCARDED:
            changes.require_as_reviewed(ctx, change, worktree)
        yield run, change, worktree
        change.state = state
        with ctx.db.write() as tx:
            tx.merge(change)
            runs.get(tx, run_id).unread_since = None
            announce(tx, RUNS)
        worktree.remove()


def _find(ctx: Context, run_id: int) -> Run:
    with ctx.db.read() as tx:
        return runs.get(tx, run_id)
