"""Reports how a run ended, in the Inbox and by alerts, and pauses an automation that keeps failing."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sqlmodel import Session, col, select

from app.core.preferences import AlertKind
from app.core.runs.findings import NEWS, REPORTED, FindingState, Mention
from app.core.runs.statuses import (
    Cause,
    Concern,
    Outage,
    Reason,
    RunEnded,
    RunFailed,
    RunStopped,
    Status,
    found_passing,
)
from app.core.runs.warnings import Effect, RunWarning, WarningKind, after_warnings, any_has
from app.core.text.formatting import counted, shorten
from app.outbox import alerting
from app.runs import budgets
from app.store import automations, changes, events, findings, outages, runs, turns
from app.store.tables import Automation, Change, ChangeState, Finding, Run

FAILURES_BEFORE_PAUSE = 3
SUMMARY_CHARACTERS = 160
SOON = timedelta(minutes=10)
REPORT_EVERY = timedelta(days=1)
SHORTEST_HOLD, LONGEST_HOLD = timedelta(minutes=1), timedelta(hours=1)
# A run that ends so has not shown that it can reach what it needs.
PROVE_NOTHING = (Reason.STOPPED, Reason.INTERRUPTED, Reason.OVER_BUDGET, Reason.AWAITING_REVIEW)


def of_outcome(
    tx: Session,
    run: Run,
    ending: RunEnded | None,
    *,
    quiet: bool,
    did_nothing: bool,
    now: datetime,
    zone: ZoneInfo,
) -> None:
    if run.automation_id is None:
        return
    _settle_findings(tx, run, ending, now=now)
    read_cured_failures(tx, run)
    news, automation = (
        _put_in_inbox(tx, run, ending, quiet=quiet, now=now),
        automations.get(tx, run.automation_id),
    )
    if not isinstance(ending, Outage):
        _update_automation(tx, run, automation, ending, now=now, zone=zone)
    elif run.cause is not Cause.MANUAL:
        _report_outage(tx, run, automation, did_nothing=did_nothing, now=now, zone=zone)
    if news is None:
        return
    if run.definition.deliver_answer:
        alerting.raise_general_alert(tx, AlertKind.ANSWER, run.definition.name, news, now=now, run=run)
    else:
        alerting.raise_alert(tx, AlertKind.FINDING, run, news, now=now)


def of_later_turn(tx: Session, run: Run, ending: RunEnded | None, *, is_upkeep: bool, now: datetime) -> None:
    """Puts a failure in the Inbox. One that upkeep meets on each new base is told once."""
    if run.automation_id is None:
        return
    _settle_findings(tx, run, ending, now=now)
    is_known = is_upkeep and (run.status is not Status.COMPLETED or turns.failed_before(tx, run.id))
    if isinstance(ending, RunFailed) and not is_known:
        run.unread_since, run.unread_for = now, Concern.FOLLOW_UP_FAILED
    elif ending is None and run.unread_for is Concern.FOLLOW_UP_FAILED:
        run.unread_for = None


def read_cured_failures(tx: Session, run: Run) -> None:
    """Takes out of the Inbox the earlier failures at the work that this run has now done."""
    passed = found_passing(run.reason, run.check_before)
    if (run.status is Status.COMPLETED or passed) and not any_has(run.warnings, Effect.RESOLVES_NOTHING):
        # A write that GitHub refused is still unsent.
        is_cured = col(Run.reason) != Reason.WRITE_FAILED
    elif run.reason is Reason.NOTHING_NEW:
        is_cured = col(Run.reason) == Reason.GATE_FAILED
    else:
        return
    # An expired approval or a failed follow-up is news of its own.
    only_failed = col(Run.unread_for).is_(None) | (col(Run.unread_for) == Concern.WARNINGS)
    earlier = select(Run).where(
        Run.automation_id == run.automation_id, Run.status == Status.FAILED, Run.id < run.id
    )
    for failed in tx.exec(earlier.where(runs.IS_UNREAD, only_failed, is_cured)).all():
        if _work_of(tx, failed) == _work_of(tx, run):
            failed.unread_since = None


def _work_of(tx: Session, run: Run) -> object:
    """Returns what tells a run's work from that of its automation's other runs: its event or its finding."""
    # A cloud automation's events stay on GitHub.
    event = run.id if run.definition.cloud and run.cause is Cause.EVENT else events.event_of(tx, run.id)
    return event, [each.finding.id for each in findings.of_run(tx, run.id, [Mention.FIXING])]


def _put_in_inbox(
    tx: Session, run: Run, ending: RunEnded | None, *, quiet: bool, now: datetime
) -> str | None:
    """Marks the run unread if it needs the user. Returns its news, other than a failure, if it has any."""
    change = changes.outline(tx, run.id)
    if change and not (run.output or "").strip():
        run.summary = f"It changed {counted(change.files, 'file')}."
    if ending or change is None:
        _note_failed_fix(tx, run, ending, now=now)
    else:
        for finding, _ in findings.of_run(tx, run.id, [Mention.FIXING]):
            run.summary = shorten(f"Fixes “{finding.title}”. {run.summary}", SUMMARY_CHARACTERS)
    reported = findings.of_run(tx, run.id, REPORTED)
    new = [each.finding for each in reported if each.kind in NEWS]
    if reported and change is None:
        run.summary = _summary(new, known=len(reported))

    to_review = change is not None and change.state is ChangeState.AWAITING_REVIEW
    # Once a run reports findings, what else it prints is no news.
    has_answer = change is not None if reported else not quiet
    is_news = ending is None and (to_review or bool(run.warnings) or has_answer)
    if run.unread_for is Concern.APPROVAL_EXPIRED and not isinstance(ending, RunStopped):
        run.unread_since = now
    elif is_news or to_review or isinstance(ending, RunFailed):
        run.unread_since, run.unread_for = now, Concern.WARNINGS if run.warnings else None
    else:
        run.unread_since, run.unread_for = (now, Concern.FINDINGS) if new else (None, None)

    if not (is_news or new):
        return None
    listed = "\n".join(f"- {finding.in_a_line()}" for finding in new)
    answer = run.output or ("It has made changes." if change else "")
    return after_warnings(
        run.warnings, "\n\n".join(filter(None, [run.evidence if change else None, listed, answer]))
    )


def _update_automation(
    tx: Session, run: Run, automation: Automation, ending: RunEnded | None, *, now: datetime, zone: ZoneInfo
) -> None:
    if ending is None or ending.reason not in PROVE_NOTHING:
        outages.end(tx, automation.id, now=now)
    if ending and ending.reason is Reason.OVER_BUDGET:
        budgets.alert_once_a_day(tx, run, now=now, zone=zone)
    if isinstance(ending, RunFailed) and run.cause is not Cause.MANUAL:
        # Neither a write that GitHub refuses nor a remote that is away is the automation's fault.
        if ending.reason is Reason.WRITE_FAILED:
            alerting.raise_alert(tx, AlertKind.FAILURE, run, str(ending), now=now)
        elif not (ending.transient and ending.reason is Reason.WORKSPACE_ERROR):
            _count_failure(tx, automation, run, now=now, zone=zone)
    elif automation.failure_streak and (
        ending is None or (run.check_before and ending.reason is Reason.NOTHING_NEW)
    ):
        # Failures that nobody was told of need no news of a recovery.
        if alerting.drop_held_failures(tx, run, now=now) < automation.failure_streak:
            alerting.raise_alert(tx, AlertKind.RECOVERY, run, "It has succeeded again.", now=now)
        automation.failure_streak = 0


def _settle_findings(tx: Session, run: Run, ending: RunEnded | None, *, now: datetime) -> None:
    """Resolves what the run said was gone, unless it failed or could not look at everything."""
    assert run.automation_id is not None
    if ending is None and not any_has(run.warnings, Effect.RESOLVES_NOTHING):
        findings.resolve_gone(tx, run.id, now=now)
    else:
        findings.forget_gone(tx, run.id)
    findings.read_finished_runs(tx, [run.automation_id], now=now)


def _note_failed_fix(tx: Session, run: Run, ending: RunEnded | None, *, now: datetime) -> None:
    """Returns to the Inbox a finding that Fix This did not mend. A check on untouched code is no fix."""
    for finding, _ in findings.of_run(tx, run.id, [Mention.FIXING]):
        if finding.state is FindingState.OPEN:
            finding.unread_since = finding.unread_since or now
        if ending is None:
            message = f"Nothing was changed, so “{shorten(finding.title, 80)}” is not fixed."
            run.checked, run.warnings = (
                False,
                (*(run.warnings or ()), RunWarning(WarningKind.NOTHING_FIXED, message)),
            )


def _summary(new: list[Finding], *, known: int) -> str:
    if not new:
        return f"Nothing new: {counted(known, 'known finding')}."
    titles = " · ".join(finding.title for finding in new[:5])
    return shorten(f"{counted(len(new), 'new finding')}: {titles}", SUMMARY_CHARACTERS)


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


def _report_outage(
    tx: Session, run: Run, automation: Automation, *, did_nothing: bool, now: datetime, zone: ZoneInfo
) -> None:
    """Reports an outage once a day, however many runs it fails, apart from those whose work it cut off."""
    outage, reported_at = outages.note(tx, automation.id, now=now), outages.last_reported_at(tx)
    outage.held_until = now + min(max(now - outage.since, SHORTEST_HOLD), LONGEST_HOLD)
    run.message = (
        f"{run.message} This has been so since {outage.since.astimezone(zone):%a %d %b %H:%M}. "
        "The automation stays enabled."
    )
    if reported_at is None or not timedelta() <= now - reported_at < REPORT_EVERY:
        outage.reported_at = now
        alerting.raise_alert(tx, AlertKind.FAILURE, run, run.message, now=now)
    elif did_nothing and tx.get(Change, run.id) is None:
        run.unread_since = None
