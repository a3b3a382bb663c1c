"""Records how a run ended, with all that follows from it, in one transaction."""

from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from sqlmodel import Session

from app.core.definition import LOCAL_HOST
from app.core.preferences import AlertKind
from app.core.statuses import Cause, Reason, RunEnded, Status
from app.core.text import shorten
from app.outbox import alerting
from app.runs import approvals
from app.runs.execution.live import LiveRun
from app.store import automations, runs, sessions
from app.store.database import retry_while_away
from app.store.signals import RUNS, announce
from app.store.tables import Automation, Change, ChangeState, Run

FAILURES_BEFORE_PAUSE = 3
SOON = timedelta(minutes=10)
SUMMARY_CHARACTERS = 160


def record(live: LiveRun, ending: RunEnded | None) -> None:
    """`ending` is None for success."""
    if ending:
        ending.args = (live.transcript.clean(str(ending)),)
    if ending and live.follow_up_prompt is not None:
        live.transcript.say("failure", str(ending))
    live.transcript.flush()
    retry_while_away(lambda: _record(live, ending))


def _record(live: LiveRun, ending: RunEnded | None) -> None:
    clock = live.ctx.clock
    with live.ctx.db.write() as tx:
        run = runs.get(tx, live.id)
        if live.follow_up_prompt is not None:
            _end_follow_up(tx, run)
            return
        if ending and _put_back(tx, run, ending, now=clock.now()):
            return
        answer = live.transcript.clean(live.answer) if live.answer is not None else None
        summary = "Nothing to report." if live.nothing_to_report else _summary(answer or "")
        found = {"output": answer, "summary": summary, "checked": live.checked, "refusal": live.refusal}
        ended = conclude(
            tx, run, ending, now=clock.now(), zone=clock.zone(), quiet=live.nothing_to_report, **found
        )
        if ended and ending is None:
            advance_mark(tx, run, live.tip)


def end_orphaned(tx: Session, run: Run, ending: RunEnded, *, now: datetime, zone: ZoneInfo) -> None:
    """End a run or a follow-up whose process is gone."""
    if run.follow_up:
        sessions.add_failure(tx, run.id, str(ending), at=now)
        _end_follow_up(tx, run)
    elif not _put_back(tx, run, ending, now=now):
        conclude(tx, run, ending, now=now, zone=zone)


def conclude(
    tx: Session,
    run: Run,
    ending: RunEnded | None,
    *,
    now: datetime,
    zone: ZoneInfo,
    quiet: bool = False,
    **found: Any,
) -> bool:
    """Return False if the run had already ended."""
    status = ending.status if ending else Status.COMPLETED
    why = {"reason": ending.reason, "message": str(ending)} if ending else {}
    if not runs.move(tx, run.id, status, now=now, **why, **found):
        return False
    approvals.withdraw(tx, run.id)
    if run.automation_id is None:
        return True
    change = tx.get(Change, run.id)
    to_review = change is not None and change.state is ChangeState.AWAITING_REVIEW
    finding = status is Status.COMPLETED and (to_review or not quiet)
    run.unread_since = now if finding or to_review or status is Status.FAILED else None
    automation = automations.get(tx, run.automation_id)
    if status is Status.FAILED and run.cause is not Cause.MANUAL:
        _count_failure(tx, automation, run, now=now, zone=zone)
    elif status is Status.COMPLETED and automation.failure_streak:
        # Failures that nobody was told of need no news of a recovery.
        if alerting.drop_held_failures(tx, run, now=now) < automation.failure_streak:
            alerting.raise_alert(tx, AlertKind.RECOVERY, run, "It has succeeded again.", now=now)
        automation.failure_streak = 0
    if finding:
        alerting.raise_alert(tx, AlertKind.FINDING, run, run.output or "It has made changes.", now=now)
    return True


def _put_back(tx: Session, run: Run, ending: RunEnded, *, now: datetime) -> bool:
    """A restart that comes before the run has started anything does not cost it its slot."""
    unbegun = run.host == LOCAL_HOST and run.process_mark is None and not run.stop_requested
    if not (unbegun and ending.reason is Reason.INTERRUPTED):
        return False
    approvals.withdraw(tx, run.id)
    return runs.move(tx, run.id, Status.PENDING, now=now, executor=None)


def _count_failure(tx: Session, automation: Automation, run: Run, *, now: datetime, zone: ZoneInfo) -> None:
    automation.failure_streak += 1
    if automation.failure_streak < FAILURES_BEFORE_PAUSE or not automation.enabled:
        # Where the next runs come soon, they will tell a blip from a pause, and one alert can say which.
        soon = automation.next_run_at is not None and automation.next_run_at - now <= SOON
        hold = FAILURES_BEFORE_PAUSE * SOON if soon else timedelta()
        alerting.raise_alert(tx, AlertKind.FAILURE, run, run.message or "", now=now, hold=hold)
        return
    automations.define(tx, automation, automation.definition.changed(enabled=False), now=now, zone=zone)
    automation.paused_because = (
        f"Paused after {FAILURES_BEFORE_PAUSE} failed runs in a row. Enable it to resume."
    )
    alerting.raise_alert(tx, AlertKind.PAUSE, run, f"{automation.paused_because}\n{run.message}", now=now)


def advance_mark(tx: Session, run: Run, tip: str | None) -> None:
    automation = tx.get(Automation, run.automation_id) if run.automation_id else None
    if automation and automation.workspace == run.definition.workspace:
        # The start, not the end: what happened during the run belongs to the next one.
        automation.last_success_at = run.started_at
        automation.last_commit = tip or automation.last_commit


def _end_follow_up(tx: Session, run: Run) -> None:
    run.follow_up = run.follow_up_prompt = None
    approvals.withdraw(tx, run.id)
    announce(tx, RUNS)


def _summary(answer: str) -> str:
    """The start of a Markdown answer as one plain line."""
    lines = (line.lstrip("#>-* ") for line in answer[: 8 * SUMMARY_CHARACTERS].splitlines())
    prose = " · ".join(line for line in lines if line and not line.startswith(("```", "|")))
    return shorten(prose.replace("**", "").replace("`", ""), SUMMARY_CHARACTERS)
