"""Decides what has become of open changes, and records it with all that follows."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime

from sqlmodel import Session

from app.context import Context
from app.core.problems import Problem
from app.core.runs.findings import FindingState, Mention
from app.core.runs.statuses import Status
from app.core.runs.warnings import WarningKind, replacing
from app.runs.review import changes, worktrees
from app.store import changes as stored
from app.store import findings, runs, sessions
from app.store.tables import Change, ChangeState, Run
from app.workspaces.base import Base
from app.workspaces.merging.presence import Edits, Presence
from app.workspaces.repository import Repository
from app.workspaces.trees import scratch_objects

# They ask the user to act on a change that is still open.
_WHILE_OPEN = (WarningKind.NOT_COMMITTED, WarningKind.CONFLICTS, WarningKind.UNCHECKED_FOLLOW_UP)


def record(tx: Session, run: Run, state: ChangeState, reason: str | None, *, now: datetime) -> None:
    """Ends a change. The finding that it was to fix is resolved by a merge, and otherwise returns."""
    change = stored.outline(tx, run.id)
    assert change, "only a change has a fate"
    change.state, change.reason, change.is_behind = state, reason, False
    run.unread_since, run.unread_for, run.warnings = None, None, replacing(run.warnings, _WHILE_OPEN)
    for finding, _ in findings.of_run(tx, run.id, [Mention.FIXING]):
        if state is ChangeState.MERGED:
            findings.resolve(finding, f"Its fix, from run {run.id}, is merged.", now=now)
        elif state is not ChangeState.OBSOLETE and finding.state is not FindingState.DISMISSED:
            findings.reopen(finding, now=now)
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
    """Compares changes with their base branch, unless no branch has moved since the last time."""
    tips = repository.tips()
    for run, change in followed:
        if run.executor == ctx.executor and change.compared_with != _state_of(run, change, base, tips):
            # A worktree or a commit that has gone is told when the user next acts on the change.
            with suppress(Problem), worktrees.locked(run.id):
                with ctx.db.read() as tx:
                    run = runs.get(tx, run.id)
                if not run.is_busy:
                    compare(ctx, run, repository, base)


def compare(ctx: Context, run: Run, repository: Repository, base: Base) -> None:
    """Records whether git has merged a change, taken it back or left it behind. Call it while `locked`."""
    changes.take_in_edits(ctx, run, worktrees.worktree_of(ctx, run, repository=repository))
    if not ((change := changes.find(ctx, run.id)) and change.state in stored.FOLLOWED and change.patch):
        return
    tips, name = repository.tips(), run.definition.base_branch
    with scratch_objects(repository) as git:
        edits = Edits.of(git, run.base_commit or "", change.patch)
        # What the user has merged counts before it is pushed.
        state = _state_in_git(run, change, edits, {base.commit, tips.get(name or "", base.commit)})
        on_branch = tips.get(change.branch or "") if change.state is ChangeState.KEPT else edits.after
        has_others_work = on_branch is not None and bool(Edits(git, edits.after, on_branch).files)
    if state is ChangeState.MERGED and state is not change.state:
        end(ctx, run, state, f"{name} has it.")
    elif state is ChangeState.CLOSED and not base.stale_because:
        end(ctx, run, state, f"It was taken back out of {name}.")
    elif state is ChangeState.KEPT and on_branch is None and not base.stale_because:
        # Deleting a lasting branch is the way to start it again.
        state = ChangeState.OBSOLETE if run.definition.has_lasting_branch else ChangeState.CLOSED
        end(ctx, run, state, f"Its branch {change.branch} was deleted.")
    needs_a_check = run.definition.check and not run.check_result and run.status is not Status.CANCELLED
    is_behind = base.commit != run.commit_of_base_branch or has_others_work or needs_a_check
    with ctx.db.write() as tx:
        if row := stored.outline(tx, run.id):
            row.compared_with = None if base.stale_because else _state_of(run, change, base, tips)
            row.is_behind = row.is_open and bool(is_behind) and not run.is_busy


def _state_in_git(run: Run, change: Change, edits: Edits, tips: Collection[str]) -> ChangeState:
    is_absent = all(edits.are_all(Presence.ABSENT, tip) for tip in tips)
    since = run.commit_of_base_branch or ""
    if change.state is ChangeState.MERGED or any(edits.were_taken(since=since, by=tip) for tip in tips):
        return ChangeState.CLOSED if is_absent else ChangeState.MERGED
    return change.state


def _state_of(run: Run, change: Change, base: Base, tips: dict[str, str]) -> str:
    return f"{base.commit} {tips.get(run.definition.base_branch or '')} {tips.get(change.branch or '')}"
