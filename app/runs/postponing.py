"""Puts a run back in the queue to wait for another attempt, so that it holds no thread, seat or folder."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlmodel import Session

from app.core.permissions.actions import Permission
from app.core.runs.statuses import Outage, RunEnded, RunFailed, Status, WaitingFor
from app.core.runs.warnings import RunWarning, WarningKind
from app.core.waits import Attempt, Wait
from app.runs import approvals
from app.store import runs, sessions, turns, waits
from app.store.tables import Automation, Postponement, Run, SessionEvent


def postpone(
    tx: Session,
    run: Run,
    wait: Wait,
    *,
    now: datetime,
    zone: ZoneInfo,
    seconds_left: float | None = None,
) -> None:
    """`seconds_left` is of the time limit. None, after a crash, leaves it as it was before the attempt."""
    earlier = tx.get(Postponement, run.id)
    if seconds_left is None:
        _warn_of_unrecorded_edits(run, wait)
        seconds_left = earlier.seconds_left if earlier else run.definition.timeout_seconds
    if earlier and turns.open_of(tx, run.id) is None:
        # The attempt never reached the agent, so the last turn is still the one that was cut off.
        wait = replace(wait, made_progress=earlier.wait.made_progress)
    message = in_words(wait, zone)
    turns.close(tx, run, RunFailed(wait.reason, message), now=now)
    approvals.withdraw(tx, run.id)
    tx.merge(Postponement(run_id=run.id, retry_at=wait.retry_at, wait=wait, seconds_left=seconds_left))
    if wait.waiting_for is WaitingFor.NETWORK and run.automation_id:
        waits.note_outage(tx, run.automation_id, now=now)
    if not wait.resumptions:
        run.session_id = None
    if not turns.of_run(tx, run.id):
        run.process_mark = run.warnings = None
    runs.move(tx, run.id, Status.PENDING, now=now, waiting_for=wait.waiting_for, message=message)


def wait_after_crash(tx: Session, run: Run, ending: RunEnded, *, now: datetime) -> Wait | None:
    """For a run whose thread is gone, so that only its rows tell how far it came."""
    automation = tx.get(Automation, run.automation_id) if run.automation_id else None
    if automation is None or run.follow_up or run.stop_requested:
        return None
    earlier = tx.get(Postponement, run.id)
    last_event = tx.get(SessionEvent, (run.id, sessions.end_of(tx, run.id)))
    attempt = Attempt(
        run.definition,
        ended_at=min(now, last_event.at if last_event else run.started_at or now),
        has_acted=run.session_id is not None and run.open_turn is not None,
        is_attended=False,
        next_slot=automation.next_run_at,
        earlier=earlier.wait if earlier else None,
    )
    return attempt.wait_after(ending, now=now)


def never_got_through(tx: Session, run: Run, ending: RunEnded | None) -> bool:
    """Whether the run has waited out its whole time in an outage, and so has done nothing."""
    postponement = tx.get(Postponement, run.id)
    return (
        isinstance(ending, Outage)
        and not ending.cut_work_off
        and postponement is not None
        and not postponement.wait.resumptions
    )


def try_now(tx: Session, run: Run, *, now: datetime) -> None:
    if run.status is Status.PENDING and (postponement := tx.get(Postponement, run.id)):
        postponement.retry_at, run.waiting_for = now, None


def in_words(wait: Wait, zone: ZoneInfo) -> str:
    """What cut the run off, and what happens next."""
    goes_on = "goes on" if wait.resumptions else "starts"
    match wait.waiting_for:
        case WaitingFor.NETWORK:
            until = f"{wait.give_up_at.astimezone(zone):%a %H:%M}"
            return f"{wait.message} The run {goes_on} when the service answers, and waits until {until}."
        case WaitingFor.LIMIT:
            return f"{wait.message} The run tries again at {wait.retry_at.astimezone(zone):%a %H:%M}."
    return f"Dawnrun ended while this was running. The run {goes_on} when Dawnrun is back."


def _warn_of_unrecorded_edits(run: Run, wait: Wait) -> None:
    """After a crash, an agent's edits in the workspace itself cannot be told from the user's own."""
    definition = run.definition
    edits_in_place = (
        definition.workspace
        and not definition.in_worktree
        and definition.permission is not Permission.READ_ONLY
    )
    if edits_in_place and wait.made_progress:
        message = "The diff lacks any edit from before Dawnrun was killed. See those with `git diff`."
        run.warnings = tuple(
            dict.fromkeys((*(run.warnings or ()), RunWarning(WarningKind.FILES_LEFT_OUT, message)))
        )
