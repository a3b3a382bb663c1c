"""Keeps a run from doing the work of a change that is open, or from offering one that was refused."""

from collections.abc import Collection
from contextlib import suppress

from sqlalchemy import ColumnElement
from sqlmodel import col

from app.core.diffs.listing import list_files, same_edits
from app.core.evidence.evidence import Results
from app.core.problems import Problem
from app.core.runs.events import untrusted_block, visible_excerpt
from app.core.runs.statuses import Cause, CheckResult, Reason, RunSkipped, Status
from app.core.runs.warnings import WarningKind, listed
from app.core.text.formatting import counted
from app.runs.checking.failures import name_of
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.review import changes, fates, whereabouts
from app.store import changes as stored
from app.store.changes import Followed
from app.store.tables import Change, ChangeState, Run
from app.store.tables.runs import OPEN_STATES
from app.workspaces.base import Base
from app.workspaces.merging import Presence
from app.workspaces.repository import Repository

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
    has_a_limit = not (definition.has_lasting_branch or definition.is_made_afresh)
    if has_a_limit and count >= definition.max_open_changes:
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


def on_their_way(turn: LiveTurn) -> list[int]:
    """Returns the other runs whose changes can be expected to reach the base."""
    return [run.id for run, change in _others(turn) if _is_on_its_way(turn, run, change)]


def retire_needless(turn: LiveTurn, base: Results) -> None:
    """Retires the automation's fixes of failures that the base no longer has."""
    for run, change in _others(turn):
        if run.automation_id == turn.run.automation_id and (reason := _why_needless(run, change, base)):
            fates.end_as_obsolete(turn.ctx, run.id, reason)


def retire_replaced(turn: LiveTurn) -> None:
    """Retires the open changes of which this run's new one does all the work, however old they are."""
    if turn.run.is_active and (own := turn.read(lambda tx: stored.outline(tx, turn.run.id))):
        for old in (*_others(turn), *_of_this_automation(turn, stored.IS_OPEN)):
            if reason := _why_replaced(*old, by=Followed(turn.run, own)):
                fates.end_as_obsolete(turn.ctx, old.run.id, reason)


def why_obsolete(turn: LiveTurn, change: Change, base: Results | None) -> str | None:
    """Returns why the turn's own change is no longer needed, if it is not."""
    reasons = [_why_needless(turn.run, change, base) if base else None]
    reasons += [_why_replaced(turn.run, change, by=each) for each in _others(turn)]
    return None if change.by_hand else next(filter(None, reasons), None)


def drop_if_repeated(turn: LiveTurn, directory: WorkingDirectory) -> str | None:
    """Undoes a patch that was refused or is open already, and makes that the run's quiet answer."""
    worktree, definition = directory.worktree, turn.definition
    if not (worktree and directory.change_id and turn.run.is_active and definition.keep_changes):
        return None
    states: Collection[ChangeState] = stored.REFUSED
    if not definition.has_lasting_branch and (turn.run.cause is not Cause.MANUAL or definition.checks_first):
        states = (*states, *OPEN_STATES)
    made = worktree.tracker.patch()
    alike = [getattr(Change, name) == count for name, count in changes.counts_of(list_files(made)).items()]
    for run, change in _of_this_automation(turn, col(Change.state).in_(states), *alike, limit=TOLD):
        if same_edits(made, changes.patch_of(turn.ctx, run.id)):
            worktree.rebuild(patch=b"", keep_dependencies=True)
            # What is installed may be the dropped patch's.
            worktree.tracker.state.needs_setup = bool(definition.setup_command)
            fate = "is still open." if change.is_open else f"was refused. {change.reason or ''}"
            turn.outcome.answer = f"It made the same change as run {run.id}, which {fate}".strip()
            turn.outcome.is_quiet = True
            return turn.outcome.answer
    return None


def _why_needless(run: Run, change: Change, base: Results) -> str | None:
    if change.mends and all(map(base.rules_out, change.mends)):
        return f"The base now passes without it: {listed(map(name_of, change.mends))}."
    is_needless = run.definition.only_if_check_fails and not base.failures
    return "The base now passes without it." if is_needless else None


def _why_replaced(run: Run, change: Change, *, by: Followed) -> str | None:
    is_renewed = by.run.definition.is_made_afresh and by.run.automation_id == run.automation_id
    mends_as_much = by.run.checked and change.mends and set(change.mends) <= set(by.change.mends or ())
    is_rival = by.run.id > run.id and by.change.is_open and not by.run.definition.has_lasting_branch
    is_replaced = is_rival and (is_renewed or mends_as_much)
    return f"The change of run {by.run.id} replaces it." if is_replaced else None


def _is_on_its_way(turn: LiveTurn, run: Run, change: Change) -> bool:
    """Returns whether a change can be expected to reach the base, and has not reached it yet."""
    if change.is_open:
        conflicts = any(each.kind is WarningKind.CONFLICTS for each in run.warnings or ())
        # After a kill in its check, or an edit by hand, upkeep is about to check it again.
        awaits_check = run.check_result is None and run.status is Status.COMPLETED
        passes = run.check_result is CheckResult.PASSED or awaits_check or not run.definition.check
        return run.is_busy or (passes and not conflicts)
    if not (turn.repository and turn.run.base_commit and (whole := changes.find(turn.ctx, run.id))):
        return False
    with suppress(Problem):
        if change.state is ChangeState.APPLIED:
            return Presence.ABSENT not in whereabouts.in_checkout(turn.repository, run, whole).values()
        # It is merged, and yet this base lacks it: the user has not pushed it.
        state = whereabouts.state_in_git(turn.repository, run, whole, [turn.run.base_commit])
        return state is ChangeState.CLOSED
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
