"""Reports how a run ended, in the Inbox and by alerts, and pauses an automation that keeps failing."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sqlmodel import Session, select

from app.core.findings import NEWS, REPORTED
from app.core.inbox import Concern
from app.core.preferences import AlertKind
from app.core.statuses import Cause, Outage, Reason, RunEnded, RunFailed, RunStopped
from app.core.text import counted, shorten
from app.core.warnings import DID_NOT_SEE, WarningKind, after_warnings
from app.outbox import alerting
from app.runs import outages
from app.runs.execution import budgets
from app.store import automations
from app.store.inbox import findings
from app.store.inbox.findings import Mentioned
from app.store.tables import Automation, Change, ChangeState, Run

FAILURES_BEFORE_PAUSE = 3
SUMMARY_CHARACTERS = 160
SOON = timedelta(minutes=10)


def of_outcome(
    tx: Session, run: Run, ending: RunEnded | None, *, quiet: bool, now: datetime, zone: ZoneInfo
) -> None:
    if run.automation_id is None:
        return
    _settle_findings(tx, run, ending, now=now)
    state = tx.exec(select(Change.state).where(Change.run_id == run.id)).first()
    reported = findings.of_run(tx, run.id, REPORTED)
    news = [each for each in reported if each.kind in NEWS]
    # Once a run reports findings, they alone say whether it has anything new to tell.
    has_more = state is not None if reported else not quiet
    to_review = state is ChangeState.AWAITING_REVIEW
    is_news = ending is None and (to_review or bool(run.warnings) or has_more)
    went_unanswered = run.unread_for is Concern.APPROVAL_EXPIRED and not isinstance(ending, RunStopped)
    needs_user = is_news or to_review or went_unanswered or isinstance(ending, RunFailed)
    run.unread_since = now if needs_user or news else None
    if not went_unanswered:
        only_findings = Concern.FINDINGS if news and not needs_user else None
        run.unread_for = Concern.WARNINGS if run.warnings and needs_user else only_findings
    if reported and state is None:
        run.summary = _summary(news, known=len(reported) - len(news))

    automation = automations.get(tx, run.automation_id)
    outages.end_if_over(tx, automation, ending)
    if ending and ending.reason is Reason.OVER_BUDGET:
        budgets.alert_once_a_day(tx, run, now=now, zone=zone)
    if isinstance(ending, Outage) and run.cause is not Cause.MANUAL:
        outages.report(tx, run, ending, automation, now=now, zone=zone)
    elif isinstance(ending, RunFailed) and run.cause is not Cause.MANUAL:
        # A remote that cannot be reached is not the automation's fault.
        if not (ending.transient and ending.reason is Reason.WORKSPACE_ERROR):
            _count_failure(tx, automation, run, now=now, zone=zone)
    elif automation.failure_streak and (
        ending is None or (run.check_before and ending.reason is Reason.NOTHING_NEW)
    ):
        # Failures that nobody was told of need no news of a recovery.
        if alerting.drop_held_failures(tx, run, now=now) < automation.failure_streak:
            alerting.raise_alert(tx, AlertKind.RECOVERY, run, "It has succeeded again.", now=now)
        automation.failure_streak = 0
    if is_news or news:
        answer = run.output or ("It has made changes." if state else "")
        lines = "\n".join(f"- {each.finding.in_a_line()}" for each in news)
        body = after_warnings(run.warnings, f"{lines}\n\n{answer}".strip() if news else answer)
        alerting.raise_alert(tx, AlertKind.FINDING, run, body, now=now)


def of_follow_up(tx: Session, run: Run, ending: RunEnded | None, *, now: datetime) -> None:
    if run.automation_id is None:
        return
    _settle_findings(tx, run, ending, now=now)
    if isinstance(ending, RunFailed):
        run.unread_since, run.unread_for = now, Concern.FOLLOW_UP_FAILED
    elif ending is None and run.unread_for is Concern.FOLLOW_UP_FAILED:
        run.unread_for = None


def _settle_findings(tx: Session, run: Run, ending: RunEnded | None, *, now: datetime) -> None:
    """A run that failed, or could not look at everything, resolves nothing."""
    assert run.automation_id is not None
    doubts = {warning.kind for warning in run.warnings or ()}
    if ending is None and doubts.isdisjoint((*DID_NOT_SEE, WarningKind.STALE_BASE)):
        findings.resolve_gone(tx, run.id, now=now)
    else:
        findings.forget_gone(tx, run.id)
    findings.read_finished_runs(tx, [run.automation_id], now=now)


def _summary(news: list[Mentioned], *, known: int) -> str:
    if not news:
        return f"Nothing new: {counted(known, 'known finding')}."
    titles = " · ".join(each.finding.title for each in news[:5])
    return shorten(f"{counted(len(news), 'new finding')}: {titles}", SUMMARY_CHARACTERS)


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
