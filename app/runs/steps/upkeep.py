"""The turns that move a change to today's base: to check it there, to have it mended, or to merge it."""

import re
from dataclasses import dataclass
from functools import partial

from sqlmodel import Session

from app.core.definition import SCRIPT_AGENT
from app.core.diffs.listing import list_files
from app.core.evidence.evidence import Results
from app.core.problems import Conflict, Problem
from app.core.projects.detection import is_dependency_file
from app.core.runs.statuses import Cause, CheckResult, Concern, Reason, RunEnded, RunFailed, Status, TurnCause
from app.core.runs.warnings import Effect, WarningKind, any_has, listed, replacing
from app.outbox import github_writes
from app.runs import budgets
from app.runs.checking import failures, judging
from app.runs.checking.checker import Checker
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.review import actions, changes, committing, fates, worktrees
from app.runs.review.fates import News
from app.runs.review.whereabouts import keeps_its_history
from app.runs.steps import agent, check, measure, other_changes, workspace
from app.store import findings, preferences, runs, turns
from app.store.changes import is_open
from app.store.tables import Change, ChangeState, Run
from app.workspaces import branches
from app.workspaces.base import fetch_base
from app.workspaces.checkout import tip_to_build_on
from app.workspaces.merging import has_other_work, moved_branch, moved_patch
from app.workspaces.repository import Repository
from app.workspaces.trees import differences

_MARKER = re.compile(rb"^\+(<{7} today's base|>{7} the change)", re.MULTILINE)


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


def take_turn(turn: LiveTurn) -> None:
    news = _ask_github(turn) if turn.row.cause is TurnCause.REFRESH else None
    if not (move := _plan(turn)):
        return
    may_answer = bool(news) and _may_mend(turn, move)
    try:
        _act(turn, move)
    except RunFailed as failure:
        # A turn that is tried again reads the news again.
        news = None if failure.transient else news
        raise
    finally:
        if news and not turn.control.interruption and turn.read(lambda tx: is_open(tx, turn.run.id)):
            _pass_on(turn, news, to_agent=may_answer)


def _ask_github(turn: LiveTurn) -> News | None:
    try:
        with turn.control.calling_a_remote():
            return fates.news_of(turn.ctx, turn.run.id, in_its_turn=True)
    except RunEnded:
        raise
    except Problem as problem:
        turn.transcript.notice(f"Its pull request could not be read. {problem}")
    return None


def _pass_on(turn: LiveTurn, news: News, *, to_agent: bool) -> None:
    """Gives a pull request's news to the agent, in one turn with any other upkeep, or else to the Inbox."""
    turn.transcript.notice(news.in_words)
    if to_agent:
        _, other_work = turn.outcome.next_turn or (None, "")
        turn.outcome.next_turn = TurnCause.UPKEEP, f"{other_work}\n\n{news.for_agent}".strip()
    else:
        message = f"{news.in_words} Upkeep has no agent's turn for that, so send a follow-up."
        turn.outcome.ending = RunFailed(Reason.OVER_BUDGET, message)
        turn.remember(unread_since=turn.ctx.clock.now(), unread_for=Concern.FOLLOW_UP_FAILED)

    def note(tx: Session, run: Run) -> None:
        change = tx.get_one(Change, run.id)
        change.heard = (*(change.heard or ()), *news.keys)

    turn.write(note)


def _act(turn: LiveTurn, move: Move) -> None:
    if turn.row.cause is TurnCause.UPKEEP:
        _mend(turn, move)
    elif _is_made_afresh(turn, move) and _is_outdated(turn, move):
        _make_afresh(turn)
    elif move.conflicts:
        _stay_behind(turn, move)
    else:
        _check(turn, move)


def _check(turn: LiveTurn, move: Move) -> None:
    """Moves the change and checks it. It stays on the new base even if it fails there."""
    was_checked, may_mend = turn.run.checked, _may_mend(turn, move)
    if has_moved := (move.start, move.patch) != (turn.run.base_commit, move.change.patch):
        with worktrees.locked(turn.run.id):
            # Removed first: after a crash, the stored patch makes a worktree again, on either base.
            worktrees.remove(turn.ctx, turn.run)
            _store(turn, move, move.patch)
    else:
        turn.transcript.notice(f"The base has not moved: {turn.definition.base_branch} has no newer commit.")
        turn.warn(WarningKind.CONFLICTS, None)
    base = failure = None
    is_a_fix = move.change.mends or turn.definition.only_if_check_fails
    with workspace.opened(turn) as directory:
        if has_moved or (turn.definition.check and not turn.run.check_result):
            measure.read_again(turn, directory)
        if turn.definition.check:
            checker = Checker(turn, directory)
            base = checker.base() if is_a_fix else None
            evidence = check.check_change(checker)
            if turn.run.check_result is CheckResult.FAILED:
                failure, prompt = (
                    failures.failure(checker, evidence),
                    failures.repair_prompt(checker, evidence),
                )
    if _retire_if_needless(turn, base):
        return
    if failure and _is_made_afresh(turn, move):
        _make_afresh(turn)
    elif failure:
        if may_mend:
            turn.outcome.next_turn = TurnCause.UPKEEP, f"The base has moved since your change. {prompt}"
        raise failure
    elif turn.row.cause is TurnCause.MERGE:
        if was_checked and not turn.run.checked:
            raise RunFailed(Reason.CHECK_FAILED, "Nothing was merged, since it is no longer Checked there.")
        if not (merged := actions.merge_if_current(turn.ctx, turn.run.id, once_ended=False)):
            raise Conflict("Nothing was merged, since a branch moved during the check. Try again.")
        turn.transcript.notice(merged)
    elif turn.run.checked or not turn.definition.check:
        _bring_branch_along(turn, move)


def _stay_behind(turn: LiveTurn, move: Move) -> None:
    """Leaves a change that conflicts on its own base, unless today's has made it needless."""
    is_a_fix = move.change.mends or turn.definition.only_if_check_fails
    if turn.row.cause.is_upkeep and is_a_fix and turn.definition.check:
        with workspace.provisional(turn, move.base) as directory:
            checker, failed = Checker(turn, directory), directory.failed_setup
            base = checker.stored_base() or checker.run_as_base(checker.of_setup(failed))
        if _retire_if_needless(turn, base):
            return
    if _may_mend(turn, move):
        turn.outcome.next_turn = TurnCause.UPKEEP, "The base has moved, and your change conflicts with it."
    message = (
        f"The change conflicts with {turn.definition.base_branch}. "
        f"Both have changed {listed(move.conflicts)}. Resolve that on a branch, or run the automation again."
    )
    if turn.row.cause is not TurnCause.CHECK_ON_NEW_BASE:
        turn.warn(WarningKind.CONFLICTS, message)
        turn.remember(checked=False)
    raise RunFailed(Reason.WORKSPACE_ERROR, message)


def _mend(turn: LiveTurn, move: Move) -> None:
    """Gives the agent the change on today's base. Its work replaces the change only if it passes."""
    context = move.conflicts and (
        f"The files are now today's {turn.definition.base_branch} with your change merged in. Resolve the "
        f"conflicts in {listed(move.conflicts)}, keeping what both sides meant to do, and leave no markers. "
        "Make a lock file or another generated one again with its own tool."
    )
    was_checked = turn.run.checked
    with workspace.provisional(turn, move.start, move.patch) as directory:
        agent.take_turn(turn, directory, context or "")
        try:
            _adopt(turn, move, directory)
        except RunFailed as failure:
            if failure.reason is Reason.CHECK_FAILED and _may_mend(turn, move):
                again = f"{turn.row.prompt}\n\nYour last attempt at this was undone. {failure}"
                turn.outcome.next_turn = TurnCause.UPKEEP, again
            raise
    _bring_branch_along(turn, move)
    # Only a pull request's news gives a Checked change such a turn, and that must not go unanswered.
    if was_checked and changes.patch_of(turn.ctx, turn.run.id) == move.patch:
        message = "The agent changed nothing for its pull request. Read its answer."
        raise RunFailed(Reason.AGENT_ERROR, message)


def _adopt(turn: LiveTurn, move: Move, directory: WorkingDirectory) -> None:
    assert directory.worktree
    made, undone = directory.worktree.tracker.patch(), "so the change stays as it was."
    if not made or _MARKER.search(made):
        left = "conflict markers" if made else "nothing of the change"
        raise RunFailed(Reason.CHECK_FAILED, f"The agent's attempt at upkeep left {left}, {undone}")
    if turn.definition.check:
        evidence, doubts = judging.judge(checker := Checker(turn, directory))
        doubt = next((text for kind, text in doubts.items() if Effect.NOT_CHECKED in kind.effects), None)
        if doubt or not check.passes(checker, evidence):
            why = doubt or failures.why_it_fails(checker, evidence)
            raise RunFailed(Reason.CHECK_FAILED, f"The agent's attempt at upkeep failed, {undone} {why}")
    _store(turn, move, made)
    directory.worktree.state.provisional.unlink()
    if turn.definition.check:
        check.store_verdict(checker, evidence, doubts)
    measure.read_again(turn, directory)


def _may_mend(turn: LiveTurn, move: Move) -> bool:
    """Returns whether the agent may be given a turn that nobody has asked for."""
    run, branch = turn.run, move.change.branch if move.branch_tip else None
    was_good = run.status is Status.COMPLETED and not any_has(run.warnings, Effect.OF_THE_CHECK)
    has_an_agent = run.definition.agent != SCRIPT_AGENT
    if not (turn.row.cause.is_upkeep and was_good and has_an_agent and turn.automation):
        return False
    allowed = turn.automation.definition.upkeep_turns

    def has_room(tx: Session) -> bool:
        used = sum(each.cause is TurnCause.UPKEEP for each in turns.of_run(tx, run.id))
        over_budget = budgets.used_up(turn.ctx, tx, run.automation_id, counting_runs=False)
        return used < allowed and not (over_budget or preferences.read(tx).paused)

    return turn.read(has_room) and not (branch and move.repository.checkout_of(branch))


def _retire_if_needless(turn: LiveTurn, base: Results | None) -> bool:
    change = changes.find(turn.ctx, turn.run.id)
    if reason := change and other_changes.why_obsolete(turn, change, base):
        _retire(turn, reason)
    return bool(reason)


def _retire(turn: LiveTurn, reason: str) -> None:
    with worktrees.locked(turn.run.id):
        fates.end(turn.ctx, turn.run, ChangeState.OBSOLETE, reason)
    turn.transcript.notice(f"The change is obsolete. {reason}")


def _is_made_afresh(turn: LiveTurn, move: Move) -> bool:
    """Returns whether only package managers have made the change: for the updater, or for Fix This."""
    fixing = failures.being_fixed(turn)
    is_one_update = not turn.run.session_id and any(each.key.startswith("update:") for each in fixing)
    return (turn.definition.is_made_afresh or is_one_update) and not move.change.by_hand


def _is_outdated(turn: LiveTurn, move: Move) -> bool:
    """Returns whether the base has changed a file that decides what is installed."""
    changed = differences(move.repository.git, turn.run.base_commit or "", move.start)
    return bool(move.conflicts) or any(map(is_dependency_file, changed))


def _make_afresh(turn: LiveTurn) -> None:
    def start(tx: Session, run: Run) -> int:
        assert turn.automation
        if turn.definition.is_made_afresh and (active := runs.active_of(tx, turn.automation.id)):
            return active.id
        config = turn.automation.definition.changed(name=run.definition.name).model_dump_json()
        new = runs.add(tx, turn.automation, Cause.UPKEEP, now=turn.ctx.clock.now(), config=config)
        findings.fix_again(tx, run.id, new.id)
        return new.id

    _retire(turn, f"Its base has moved, so run {turn.write(start)} makes it afresh.")


def _plan(turn: LiveTurn) -> Move | None:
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
    return Move(repository, change, base, start, moved.patch, conflicts, tip)


def _store(turn: LiveTurn, move: Move, patch: bytes) -> None:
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


def _bring_branch_along(turn: LiveTurn, move: Move) -> None:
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
