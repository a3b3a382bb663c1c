"""Decides what has become of open changes, and records it with all that follows."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from sqlmodel import Session

from app.context import Context
from app.core.problems import Problem
from app.core.runs.findings import FindingState, Mention
from app.core.runs.statuses import Status
from app.core.runs.warnings import WarningKind, replacing
from app.outbox import github_writes
from app.runs.review import changes, whereabouts, worktrees
from app.store import changes as stored
from app.store import findings, runs, sessions
from app.store.tables import Change, ChangeState, Run
from app.workspaces.base import Base
from app.workspaces.merging.presence import Presence
from app.workspaces.repository import Repository

# They ask the user to act on a change that is still open.
_WHILE_OPEN = (WarningKind.NOT_COMMITTED, WarningKind.CONFLICTS, WarningKind.UNCHECKED_FOLLOW_UP)


def record(tx: Session, run: Run, state: ChangeState, reason: str | None, *, now: datetime) -> None:
    """Ends a change. The finding that it was to fix is resolved by a merge, and otherwise returns."""
    change = stored.outline(tx, run.id)
    assert change, "only a change has a fate"
    for each in (change, *stored.earlier_parts(tx, run, change)):
        each.state, each.reason, each.is_behind = state, reason, False
    run.unread_since, run.unread_for, run.warnings = None, None, replacing(run.warnings, _WHILE_OPEN)
    for finding, _ in findings.of_run(tx, run.id, [Mention.FIXING]):
        if state is ChangeState.MERGED:
            findings.resolve(finding, f"Its fix, from run {run.id}, is merged.", now=now)
        elif state is not ChangeState.OBSOLETE and finding.state is not FindingState.DISMISSED:
            findings.reopen(finding, now=now)
    # Discarding a follow-up's edits leaves those that were kept. The user's reason is not for the public.
    if state is ChangeState.OBSOLETE or (state is ChangeState.DISCARDED and not change.kept_patch):
        why = reason if state is ChangeState.OBSOLETE else "The change was discarded."
        github_writes.close_pull_request(tx, run, change, why or "", now=now)
    if not run.is_busy:
        sessions.append(tx, run.id, "notice", f"The change is {state}. {reason or ''}".strip(), at=now)


def end(ctx: Context, run: Run, state: ChangeState, reason: str) -> None:
    """Records a fate, and removes the worktree. Call it while the run is `locked`."""
    with ctx.db.write() as tx:
        record(tx, runs.get(tx, run.id), state, reason, now=ctx.clock.now())
    worktrees.remove(ctx, run)


def end_as_obsolete(ctx: Context, run_id: int, reason: str) -> None:
    """Retires another run's change, unless it is in use or has edits by hand."""
    with suppress(Problem), worktrees.locked(run_id):
        with ctx.db.read() as tx:
            run = runs.get(tx, run_id)
        if run.is_busy or run.executor != ctx.executor:
            return
        changes.take_in_edits(ctx, run, worktrees.worktree_of(ctx, run))
        if (change := changes.find(ctx, run_id)) and change.is_open and not change.by_hand:
            end(ctx, run, ChangeState.OBSOLETE, reason)


def compare_all(
    ctx: Context, repository: Repository, base: Base, followed: Sequence[stored.Followed]
) -> None:
    """Compares changes with their base branch, unless nothing has moved since the last time."""
    tips = repository.tips()
    for run, change in followed:
        branches = tips.get(run.definition.base_branch or ""), tips.get(change.branch or "")
        facts = f"{change.version} {base.commit} {bool(base.stale_because)} {branches}"
        if run.executor != ctx.executor or (change.compared_with == facts and not change.is_split):
            continue
        # A worktree or a commit that has gone is told when the user next acts on the change.
        with suppress(Problem), worktrees.locked(run.id):
            with ctx.db.read() as tx:
                run = runs.get(tx, run.id)
            if not run.is_busy:
                compare(ctx, run, repository, base)
                _note_comparison(ctx, run, repository, base, facts)


def compare(ctx: Context, run: Run, repository: Repository, base: Base) -> None:
    """Records that git has merged a change, taken it back or lost its branch. Call it while `locked`."""
    changes.take_in_edits(ctx, run, worktrees.worktree_of(ctx, run, repository=repository))
    if not ((change := changes.find(ctx, run.id)) and change.patch):
        return
    name, commit_of = run.definition.base_branch, repository.git.commit
    # What the user has merged counts before it is pushed.
    tips = {base.commit, commit_of(f"refs/heads/{name}") or base.commit}
    state = whereabouts.state_in_git(repository, run, change, tips)
    if state is ChangeState.MERGED and state is not change.state:
        end(ctx, run, state, f"{name} has it.")
    elif base.stale_because:
        return
    elif state is ChangeState.CLOSED and state is not change.state:
        end(ctx, run, state, f"It was taken back out of {name}.")
    elif state is ChangeState.KEPT and not commit_of(f"refs/heads/{change.branch}"):
        # Deleting a lasting branch is the way to start it again.
        state = ChangeState.OBSOLETE if run.definition.has_lasting_branch else ChangeState.CLOSED
        end(ctx, run, state, f"Its branch {change.branch} was deleted.")


def _note_comparison(ctx: Context, run: Run, repository: Repository, base: Base, facts: str) -> None:
    """Stores whether a change needs a turn, and forgets an applied part that the user has undone."""
    if not (change := changes.find(ctx, run.id)):
        return
    is_behind = base.commit != run.commit_of_base_branch or (
        change.state is ChangeState.KEPT and whereabouts.on_branch(repository, run, change) != "exactly"
    )
    is_undone = (
        change.is_split and Presence.THERE not in whereabouts.in_checkout(repository, run, change).values()
    )
    with ctx.db.write() as tx:
        run, change = runs.get(tx, run.id), tx.get_one(Change, run.id)
        if is_undone:
            change.is_split, run.checked = False, changes.is_checked(run, None)
        # A kill or an edit by hand leaves it unchecked, and early releases gathered no evidence.
        is_unchecked = run.definition.check and not (run.check_result and run.evidence)
        if change.compared_with != facts:
            change.is_behind = is_behind or bool(is_unchecked and run.status is not Status.CANCELLED)
        change.compared_with = facts
