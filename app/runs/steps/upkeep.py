"""The turns that move a change to today's base: to check it there, to have it mended, or to merge it."""

import re

from sqlmodel import Session

from app.core.definition import SCRIPT_AGENT
from app.core.evidence.evidence import Results
from app.core.problems import Conflict, Problem
from app.core.projects.detection import is_dependency_file
from app.core.runs.statuses import Cause, CheckResult, Concern, Reason, RunEnded, RunFailed, Status, TurnCause
from app.core.runs.warnings import Effect, WarningKind, any_has, listed
from app.runs import budgets
from app.runs.checking import failures, judging
from app.runs.checking.checker import Checker
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.review import actions, changes, fates, worktrees
from app.runs.review.fates import News
from app.runs.steps import agent, check, measure, moving, other_changes, workspace
from app.runs.steps.moving import Move
from app.store import findings, preferences, runs, turns
from app.store.changes import is_open
from app.store.tables import Change, ChangeState, Run
from app.workspaces.trees import differences

_MARKER = re.compile(rb"^\+(<{7} today's base|>{7} the change)", re.MULTILINE)


def take_turn(turn: LiveTurn) -> None:
    news = _ask_github(turn) if turn.row.cause is TurnCause.REFRESH else None
    if not (move := moving.plan(turn)):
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
            moving.store(turn, move, move.patch)
    else:
        turn.transcript.notice(f"The base has not moved: {turn.definition.base_branch} has no newer commit.")
        turn.warn(WarningKind.CONFLICTS, None)
    base = failure = None
    with workspace.opened(turn) as directory:
        if has_moved or (turn.definition.check and not turn.run.check_result):
            measure.read_again(turn, directory)
        if turn.definition.check:
            checker = Checker(turn, directory)
            base = checker.base() if move.is_of_a_fix else None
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
        moving.bring_branch_along(turn, move)


def _stay_behind(turn: LiveTurn, move: Move) -> None:
    """Leaves a change that conflicts on its own base, unless today's has made it needless."""
    if turn.row.cause.is_upkeep and move.is_of_a_fix and turn.definition.check:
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
    moving.bring_branch_along(turn, move)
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
    moving.store(turn, move, made)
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
