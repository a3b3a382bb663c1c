"""Records how a turn ended, with all that follows from it, in one transaction."""

from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlmodel import Session

from app.core.permissions.grants import Refusal, merged
from app.core.runs.statuses import (
    CheckResult,
    CutOff,
    Outage,
    Reason,
    RunEnded,
    RunFailed,
    Status,
    TurnCause,
    WaitingFor,
)
from app.core.runs.warnings import Effect, RunWarning, WarningKind, any_has, replacing
from app.core.text.formatting import shorten
from app.core.waits import Wait
from app.outbox import github_writes
from app.runs import approvals, event_queue, notifying
from app.store import changes, outages, runs, search, sessions, turns
from app.store.tables import Automation, ChangeState, Run, Turn


@dataclass
class Outcome:
    """What a turn came to. Its steps fill this in as they go."""

    # None for success.
    ending: RunEnded | None = None
    # The run's answer so far, without secrets, and whether that is "nothing to report".
    answer: str | None = None
    is_quiet: bool = False
    has_acted: bool = False
    # The turn that goes on from this one, with its prompt.
    next_turn: tuple[TurnCause, str] | None = None
    refusals: list[Refusal] = field(default_factory=list)
    # The hosts that only setup may reach.
    setup_hosts: list[str] = field(default_factory=list)
    # Of the time limit. None after a crash, which leaves it as it was before the turn.
    seconds_left: float | None = None
    ended_at: datetime | None = None


def settle(tx: Session, run: Run, outcome: Outcome, *, now: datetime, zone: ZoneInfo) -> None:
    """Ends the run's open turn, and then queues another, or ends the run if that is still active."""
    turn, ending = turns.open_of(tx, run.id), outcome.ending
    run.refusals = merged(run.refusals, outcome.refusals) or None
    run.setup_hosts = tuple(dict.fromkeys(outcome.setup_hosts)) or run.setup_hosts
    approvals.withdraw(tx, run.id)
    if turn and (wait := wait_after(tx, run, outcome, now=now)):
        _postpone(tx, run, turn, outcome, wait, now=now, zone=zone)
        return
    if run.is_active:
        store_answer(run, outcome)
        # Once its writes are stored its work is done, and they decide.
        if ending is None or (isinstance(ending, CutOff) and _only_writes_are_left(tx, run)):
            ending = github_writes.failure_of(tx, run.id)
    elif ending and ending.reason is Reason.INTERRUPTED and turn and not turn.cause.has_agent:
        ending = CutOff(ending.reason, "Dawnrun ended during this check, so it must be run again.")
    did_nothing = bool(turn and turn.cause is TurnCause.FIRST and not outcome.has_acted)
    if isinstance(ending, Outage) and did_nothing and turn and turn.wait:
        event_queue.put_back(tx, run)
    turns.close(tx, run, ending, now=now)
    if outcome.next_turn and not run.stop_requested:
        cause, prompt = outcome.next_turn
        # Work that took all its time is still read, and delivered.
        seconds_left = None if cause.can_start_again or not cause.has_agent else outcome.seconds_left
        turns.enqueue(tx, run, cause, now=now, prompt=prompt, seconds_left=seconds_left)
    elif run.is_active:
        conclude(tx, run, ending, now=now, zone=zone, quiet=outcome.is_quiet, did_nothing=did_nothing)
    else:
        _end_later_turn(tx, run, ending, is_upkeep=bool(turn and turn.cause.is_upkeep), now=now)


def conclude(
    tx: Session,
    run: Run,
    ending: RunEnded | None,
    *,
    now: datetime,
    zone: ZoneInfo,
    quiet: bool = False,
    did_nothing: bool = False,
) -> None:
    """Gives a run its status, with its mark, streak, alerts and chains.

    For one that has ended, it replaces the outcome, as when a write to GitHub is refused or retried later.
    """
    earlier, status = None if run.is_active else run.status, ending.status if ending else Status.COMPLETED
    reason, message = (ending.reason, str(ending)) if ending else (None, None)
    if not runs.move(tx, run.id, status, now=now, correcting=earlier, reason=reason, message=message):
        return
    if status is Status.CANCELLED:
        github_writes.discard(tx, run.id)
    elif status is Status.FAILED:
        search.index_failure(tx, run)
    notifying.of_outcome(tx, run, ending, quiet=quiet, did_nothing=did_nothing, now=now, zone=zone)
    event_queue.start_followers(tx, run, now=now, is_correction=earlier is not None)
    if ending is None:
        _advance_mark(tx, run)


def wait_after(tx: Session, run: Run, outcome: Outcome, *, now: datetime) -> Wait | None:
    """Returns what the run's turn waits for after this outcome, or None if it ends."""
    ending, is_running = outcome.ending, run.open_turn is Status.RUNNING
    if not (ending and is_running) or run.stop_requested or _only_writes_are_left(tx, run):
        return None
    setback = turns.setback(tx, run, has_acted=outcome.has_acted, ended_at=outcome.ended_at or now)
    return setback.wait_after(ending, now=now) if setback else None


def after_crash(tx: Session, run: Run, ending: CutOff, *, now: datetime) -> Outcome:
    """Returns the outcome of a turn whose thread is gone, so that only its rows tell how far it came."""
    turn, last_event = turns.open_of(tx, run.id), sessions.last(tx, run.id)
    has_acted = bool(run.session_id and turn and turn.started_at and not turn.cause.can_start_again)
    return Outcome(ending, has_acted=has_acted, ended_at=min(now, last_event.at if last_event else now))


def end_plainly(tx: Session, run: Run, ending: RunEnded, *, now: datetime) -> None:
    """Fails a turn that could not be settled, and attempts nothing that could fail in the same way."""
    message = (
        "Its outcome could not be recorded, though the agent may have acted. Dawnrun's log has the cause."
    )
    turns.close(tx, run, RunFailed(ending.reason, message), now=now)
    runs.move(tx, run.id, Status.FAILED, now=now, reason=ending.reason, message=message)


def store_answer(run: Run, outcome: Outcome) -> None:
    if (answer := outcome.answer) is not None:
        run.output, run.summary = answer, _quiet_summary(answer) if outcome.is_quiet else _summary(answer)
    elif outcome.is_quiet:
        run.summary = _quiet_summary("")


def _only_writes_are_left(tx: Session, run: Run) -> bool:
    return run.is_active and not run.stop_requested and bool(github_writes.of_run(tx, run.id))


def _postpone(
    tx: Session, run: Run, turn: Turn, outcome: Outcome, wait: Wait, *, now: datetime, zone: ZoneInfo
) -> None:
    """Puts the turn back in the queue, or if the agent has acted in it, one that resumes it."""
    seconds_left = turn.seconds_left if outcome.seconds_left is None else outcome.seconds_left
    message = wait.in_words(zone, goes_on=outcome.has_acted or turn.cause is not TurnCause.FIRST)
    is_news = outcome.has_acted or not turn.wait or wait.waiting_for is WaitingFor.RETRY
    if is_news and run.process_mark:
        sessions.append(tx, run.id, "notice", message, at=now)
    if outcome.has_acted:
        turns.close(tx, run, RunFailed(wait.reason, message), now=now)
        turn = turns.enqueue(tx, run, TurnCause.RESUME, now=now)
    elif turn.cause is TurnCause.FIRST:
        run.session_id = None
        if turn.started_at is None:
            run.process_mark = run.warnings = run.variables = seconds_left = None
    turn.status, turn.wait, turn.not_before, turn.seconds_left = (
        Status.PENDING,
        wait,
        wait.retry_at,
        seconds_left,
    )
    if wait.waiting_for is WaitingFor.NETWORK and run.automation_id:
        outages.note(tx, run.automation_id, now=now)
    if not runs.move(tx, run.id, Status.PENDING, now=now, waiting_for=wait.waiting_for, message=message):
        run.waiting_for = wait.waiting_for


def _end_later_turn(
    tx: Session, run: Run, ending: RunEnded | None, *, is_upkeep: bool, now: datetime
) -> None:
    """Records the end of a turn that came after its run's, whose status and mark stay as they are."""
    if ending:
        sessions.append(tx, run.id, "failure", str(ending), at=now)
    if isinstance(ending, RunFailed):
        search.index_failure(tx, run)
    run.waiting_for, change = None, changes.outline(tx, run.id)
    if not (change and change.state in (ChangeState.MERGED, ChangeState.OBSOLETE, ChangeState.CLOSED)):
        run.warnings = replacing(run.warnings, [WarningKind.UNCHECKED_FOLLOW_UP], _unless_checked(run))
    if is_upkeep and change and isinstance(ending, CutOff | Outage):
        # The next look at the change starts it again.
        change.compared_with = None
    else:
        notifying.of_later_turn(tx, run, ending, is_upkeep=is_upkeep, now=now)


def _advance_mark(tx: Session, run: Run) -> None:
    automation = tx.get(Automation, run.automation_id) if run.automation_id else None
    if not automation or automation.workspace != run.definition.workspace:
        return
    is_superseded = run.finished_at and (automation.last_success_at or run.finished_at) > run.finished_at
    if not (is_superseded or any_has(run.warnings, Effect.KEEPS_THE_MARK)):
        # The start, not the end: what happened during the run belongs to the next one.
        automation.last_success_at = run.started_at
        automation.last_commit = run.tip_commit or automation.last_commit


def _unless_checked(run: Run) -> list[RunWarning]:
    """Returns a warning if a completed run's change no longer passes, since its status stays."""
    passed = run.checked or run.check_result is CheckResult.PASSED
    if passed or run.status is not Status.COMPLETED or not run.definition.check_command:
        return []
    verdict = "fails the check" if run.check_result else "has not been checked"
    fix = "Have it mended, or discard it." if run.check_result else "Use Check Again."
    return [RunWarning(WarningKind.UNCHECKED_FOLLOW_UP, f"As it is now, the change {verdict}. {fix}")]


def _quiet_summary(answer: str) -> str:
    if answer.lower().startswith("nothing to report"):
        return _summary(answer)
    return _summary(f"Nothing to report\n{answer}") if answer.strip() else "Nothing to report."


def _summary(answer: str) -> str:
    """Returns the start of a Markdown answer as one plain line."""
    lines = (line.lstrip("#>-* ") for line in answer[: 8 * notifying.SUMMARY_CHARACTERS].splitlines())
    prose = " · ".join(line for line in lines if line and not line.startswith(("```", "|")))
    return shorten(prose.replace("**", "").replace("`", ""), notifying.SUMMARY_CHARACTERS)
