"""What the user can do with a worktree's change."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from app.context import Context
from app.core.problems import Conflict
from app.runs import changes
from app.runs.errands import errand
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


@errand
def _apply(ctx: Context, run_id: int) -> None:
    with _settling(ctx, run_id, ChangeState.APPLIED) as (_, change, worktree):
        apply_patch(Path(worktree.repository), change.patch)


@errand
def _keep_as_branch(ctx: Context, run_id: int) -> str:
    with _settling(ctx, run_id, ChangeState.KEPT) as (run, change, worktree):
        name = run.definition.name
        change.branch = worktree.keep_as_branch(
            f"dawnrun/{name.lower()}-{run.id}", f"{name}\n\n{run.summary}"
        )
    return change.branch


@errand
def _discard(ctx: Context, run_id: int) -> None:
    with _settling(ctx, run_id, ChangeState.DISCARDED):
        pass


@contextmanager
def _settling(ctx: Context, run_id: int, state: ChangeState) -> Iterator[tuple[Run, Change, Worktree]]:
    """If the body succeeds, the change gets its new state and the worktree goes. The patch is kept."""
    with changes.reviewing:
        with ctx.db.read() as tx:
            run, change = runs.get(tx, run_id), tx.get(Change, run_id)
        worktree = changes.worktree_of(ctx, run)
        if not (worktree and change and change.state is ChangeState.AWAITING_REVIEW):
            raise Conflict("This run has no change that awaits review.")
        if run.is_busy:
            raise Conflict("The agent is still at work on this change. Wait for it, or stop it.")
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
