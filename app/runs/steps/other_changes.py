"""Keeps a run from doing the work of a change that is open, or from offering one that was refused."""

from collections.abc import Collection
from contextlib import suppress

from sqlalchemy import ColumnElement
from sqlmodel import col

from app.core.diffs.listing import same_edits
from app.core.evidence.evidence import Results
from app.core.runs.events import untrusted_block, visible_excerpt
from app.core.runs.statuses import Cause, CheckResult, Reason, RunSkipped
from app.core.runs.warnings import WarningKind, listed
from app.core.text.formatting import counted
from app.runs.checking.failures import name_of
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.review import changes, fates
from app.store import changes as stored
from app.store.changes import Followed
from app.store.tables import Change, ChangeState, Run
from app.store.tables.runs import OPEN_STATES
from app.workspaces.base import Base
from app.workspaces.git import GitFailed
from app.workspaces.merging.applying import presence_in_checkout
from app.workspaces.merging.presence import Edits, Presence
from app.workspaces.repository import Repository
from app.workspaces.trees import scratch_objects

TOLD = 20


def compare_with(turn: LiveTurn, repository: Repository, base: Base) -> None:
    """Brings the states of the other changes up to date with the base that a new run has fetched."""
    if others := _others(turn):
        fates.compare_all(turn.ctx, repository, base, others)


def in_words(turn: LiveTurn) -> str:
    """Returns the part of the briefing that lists the changes which are open or were refused."""
    refused = _of_this_automation(turn, col(Change.state).in_(stored.REFUSED), limit=TOLD)
    lists = {"open": [each for each in _others(turn) if each.change.is_open][:TOLD], "refused": refused}
    facts = {name: [_facts(*each) for each in found] for name, found in lists.items() if found}
    if not (facts and turn.definition.in_worktree):
        return ""
    opening = "A list of earlier changes follows. Repeat none, and learn from why the user refused some."
    return untrusted_block("changes", dict(facts), opening=opening)


def require_room(turn: LiveTurn) -> None:
    """Skips a run that nobody has asked for, once its automation has all the open changes that it may."""
    definition = turn.definition
    if turn.run.cause is Cause.MANUAL or not definition.in_worktree:
        return
    found = _of_this_automation(turn, stored.IS_OPEN)
    waiting = [each.run.id for each in found if each.change.state is ChangeState.AWAITING_REVIEW]
    # A fix is started only for what no open change mends, so it need not wait for one.
    if waiting and definition.skip_while_awaiting_review and not definition.only_if_check_fails:
        message = f"The change from run {waiting[0]} awaits review. Merge, keep or discard it."
        raise RunSkipped(Reason.AWAITING_REVIEW, message)
    recent = turn.ctx.clock.now() - stored.UPKEEP_LASTS
    count = sum(run.id in waiting or run.created_at > recent for run, _ in found)
    if count >= definition.max_open_changes and not (
        definition.has_lasting_branch or definition.is_made_afresh
    ):
        message = f"It has {counted(count, 'open change')}, which is its limit. Merge or discard one."
        raise RunSkipped(Reason.AWAITING_REVIEW, " ".join(filter(None, [turn.run.evidence, message])))


def mending(turn: LiveTurn, base: Results) -> dict[str, int]:
    """Returns the run whose change already mends a failure of the base, for each that has one."""
    return {
        key: run.id
        for run, change in _others(turn)
        if (keys := base.failures.keys() & set(change.mends or ())) and _is_on_its_way(turn, run, change)
        for key in keys
    }


def retire_needless(turn: LiveTurn, base: Results) -> None:
    """Retires the automation's fixes of failures that the base no longer has."""
    for run, change in _others(turn):
        if run.automation_id == turn.run.automation_id and (reason := why_needless(change, base)):
            fates.end_as_obsolete(turn.ctx, run.id, reason)


def why_needless(change: Change, base: Results) -> str | None:
    if change.mends and not change.by_hand and all(map(base.rules_out, change.mends)):
        return f"The base now passes without it: {listed(map(name_of, change.mends))}."
    return None


def retire_replaced(turn: LiveTurn) -> None:
    """Retires the open changes of which this run's new one does all the work."""
    own = turn.read(lambda tx: stored.outline(tx, turn.run.id))
    if not (own and turn.run.is_active) or turn.definition.has_lasting_branch:
        return
    for run, change in _others(turn):
        is_renewed = turn.definition.is_made_afresh and run.automation_id == turn.run.automation_id
        if is_renewed or (turn.run.checked and change.mends and set(change.mends) <= set(own.mends or ())):
            fates.end_as_obsolete(turn.ctx, run.id, f"The change of run {turn.run.id} replaces it.")


def drop_if_repeated(turn: LiveTurn, directory: WorkingDirectory) -> str | None:
    """Undoes a patch that was refused or is open already, and makes that the run's quiet answer."""
    worktree, definition = directory.worktree, turn.definition
    if not (worktree and directory.change_id and turn.run.is_active and definition.keep_changes):
        return None
    states: Collection[ChangeState] = stored.REFUSED
    if not definition.has_lasting_branch and (turn.run.cause is not Cause.MANUAL or definition.checks_first):
        states = (*states, *OPEN_STATES)
    made = worktree.tracker.patch()
    alike = (
        Change.insertions == made.insertions,
        Change.deletions == made.deletions,
        Change.files == made.files,
    )
    for run, change in _of_this_automation(turn, col(Change.state).in_(states), *alike, limit=TOLD):
        if same_edits(made.patch, changes.patch_of(turn.ctx, run.id)):
            worktree.rebuild(patch=b"", keep_dependencies=True)
            fate = "is still open." if change.is_open else f"was refused. {change.reason or ''}"
            turn.outcome.answer = f"It made the same change as run {run.id}, which {fate}".strip()
            turn.outcome.is_quiet = True
            return turn.outcome.answer
    return None


def _is_on_its_way(turn: LiveTurn, run: Run, change: Change) -> bool:
    """Returns whether a change can be expected to reach the base, and has not reached it yet."""
    if change.is_open:
        conflicts = any(each.kind is WarningKind.CONFLICTS for each in run.warnings or ())
        return run.is_busy or (run.check_result is CheckResult.PASSED and not conflicts)
    base, patch = run.base_commit or "", changes.patch_of(turn.ctx, run.id)
    with suppress(GitFailed):
        if turn.repository and change.state is ChangeState.APPLIED:
            return Presence.ABSENT not in presence_in_checkout(turn.repository, base, patch).values()
        if turn.repository and turn.run.base_commit:
            # The user has merged it, and not pushed it yet.
            with scratch_objects(turn.repository) as git:
                return not Edits.of(git, base, patch).were_taken(since=base, by=turn.run.base_commit)
    return False


def _others(turn: LiveTurn) -> list[Followed]:
    if not turn.definition.in_worktree:
        return []
    return turn.read(lambda tx: stored.beside(tx, turn.run, now=turn.ctx.clock.now()))


def _of_this_automation(
    turn: LiveTurn, *conditions: ColumnElement[bool] | bool, limit: int | None = None
) -> list[Followed]:
    its_own = Run.automation_id == turn.run.automation_id, Run.id != turn.run.id
    return turn.read(lambda tx: stored.newest(tx, *its_own, *conditions, limit=limit))


def _facts(run: Run, change: Change) -> dict[str, object]:
    texts = {"summary": run.summary, "branch": change.branch, "reason": change.reason}
    texts["mends"] = listed(map(name_of, change.mends or ()))
    return {"run": run.id} | {name: visible_excerpt(text, 1000) for name, text in texts.items() if text}
