"""Moves a change's patch, and a kept change's branch, to today's base."""

from dataclasses import dataclass
from functools import partial

from sqlmodel import Session

from app.core.diffs.listing import list_files
from app.core.runs.statuses import TurnCause
from app.core.runs.warnings import WarningKind, replacing
from app.outbox import github_writes
from app.runs.execution.live import LiveTurn
from app.runs.review import changes, committing, fates, worktrees
from app.runs.review.whereabouts import keeps_its_history
from app.store.tables import Change, ChangeState, Run
from app.workspaces import branches
from app.workspaces.base import fetch_base
from app.workspaces.checkout import tip_to_build_on
from app.workspaces.merging import has_other_work, moved_branch, moved_patch
from app.workspaces.repository import Repository
from app.workspaces.trees import differences


@dataclass(frozen=True)
class Move:
    repository: Repository
    # As it is before the move.
    change: Change
    # The base branch's commit, and the one that the patch is against, which may hold a lasting branch.
    base: str
    start: str
    patch: bytes
    conflicts: list[str]
    # Of a kept change's branch, with what others have pushed to it.
    branch_tip: str | None
    is_of_a_fix: bool


def plan(turn: LiveTurn) -> Move | None:
    """Works out the change against today's base. Returns None if none is left to move."""
    ctx, name, repository = turn.ctx, turn.definition.base_branch or "", turn.repository
    assert repository, "a worktree run has one"
    with worktrees.locked(turn.run.id), turn.control.calling_a_remote():
        fetched = fetch_base(repository, name)
        fates.compare(ctx, turn.run, repository, fetched)
        turn.reload()
        change, is_merge = changes.find(ctx, turn.run.id), turn.row.cause is TurnCause.MERGE
        if not (change and (change.is_open or (is_merge and change.state is ChangeState.APPLIED))):
            turn.transcript.notice(f"The change is {change.state}. {change.reason or ''}" if change else None)
            return None
        base = tip_to_build_on(repository, name, fetched.commit) if is_merge else fetched.commit
        # The branch is the truth about a kept change, whoever has added to it.
        if tip := committing.kept_tip(repository, change):
            start, moved = base, moved_branch(repository, tip, base)
        else:
            start = committing.starting_commit(ctx, turn.run, repository, base)
            old_base, earlier = turn.run.base_commit or "", (change.applied_patch, change.kept_patch)
            moved = moved_patch(repository, change.patch, old_base, start, earlier=earlier)
        if not (moved.patch or moved.conflicts):
            fates.end(ctx, turn.run, ChangeState.MERGED, f"{name} has it.")
            turn.transcript.notice(f"Today's {name} has this change already, so nothing is left to review.")
            return None
    if not turn.row.cause.is_upkeep:
        turn.warn(WarningKind.STALE_BASE, fetched.warning)
    turn.transcript.notice(fetched.note)
    conflicts = sorted({*moved.conflicts, *_generated_on_both_sides(turn, repository, start, moved.patch)})
    is_of_a_fix = bool(change.mends) or turn.definition.only_if_check_fails
    return Move(repository, change, base, start, moved.patch, conflicts, tip, is_of_a_fix)


def store(turn: LiveTurn, move: Move, patch: bytes) -> None:
    """Replaces the run's base and its patch in one step, and forgets what was known of the old ones."""
    repository, old_base, change = move.repository, turn.run.base_commit or "", move.change
    files = changes.list_against(repository.git, move.start, patch)

    def moved(part: bytes | None) -> bytes | None:
        found = part and moved_patch(repository, part, old_base, move.start)
        return found.patch or None if found and not found.conflicts else None

    applied, kept = moved(change.applied_patch), moved(change.kept_patch)
    tip = None if turn.definition.has_lasting_branch else move.branch_tip
    by_hand = change.by_hand or has_other_work(repository, tip, old_base, change.patch)

    def write(tx: Session, run: Run) -> Run:
        row = changes.with_patch(tx.get_one(Change, run.id), patch, files)
        row.applied_patch, row.kept_patch, row.by_hand = applied, kept, by_hand
        # What was applied of it may be in the new base, and then the check sees it with the rest.
        row.is_split = change.is_split and bool(applied)
        run.base_commit, run.base_branch_commit = move.start, move.base if move.base != move.start else None
        run.warnings = replacing(run.warnings, [WarningKind.CONFLICTS])
        return changes.forget_check(tx, run)

    turn.run = turn.write(write)
    turn.transcript.notice(f"The change is on today's {turn.definition.base_branch}, at {move.start[:10]}.")


def bring_branch_along(turn: LiveTurn, move: Move) -> None:
    """Gives a kept change's branch, and its pull request, what has just been checked. It forces no push."""
    repository, branch, tip = move.repository, move.change.branch, move.branch_tip
    change = changes.find(turn.ctx, turn.run.id)
    if not (branch and tip and change) or repository.checkout_of(branch):
        return
    before, start = repository.tip(branch), move.start
    if keeps_its_history(repository, turn.run, change, base=start, tip=tip):
        stage = branches.Stage(change.patch, f"Bring {branch} up to date with {turn.definition.base_branch}")
        commit = branches.commit_on_both(repository, start, stage, (tip, start))
    else:
        stages = committing.stages_of(turn.ctx, turn.run, repository, change.patch)
        commit = branches.commit_on_base(repository, start, stages)
    branches.move(repository, branch, commit, replacing=tip)
    if commit != before:
        only_moves, now = not turn.row.cause.has_agent, turn.ctx.clock.now()
        turn.write(partial(github_writes.update_pull_request, change=change, only_moves=only_moves, now=now))


def _generated_on_both_sides(turn: LiveTurn, repository: Repository, start: str, patch: bytes) -> set[str]:
    """Returns lock files and the like that both have changed, which only their own tools can merge."""
    generated = {file.path for file in list_files(patch) if file.is_generated}
    if not generated or turn.definition.has_lasting_branch:
        return set()
    return generated & differences(repository.git, turn.run.base_commit or "", start).keys()
