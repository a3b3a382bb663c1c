"""Reports an outage once, however many runs it fails, and never holds it against an automation."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sqlmodel import Session

from app.core.preferences import AlertKind
from app.core.runs.statuses import Outage, Reason, RunEnded
from app.outbox import alerting
from app.store import waits
from app.store.tables import Automation, Change, Run

REPORT_EVERY = timedelta(days=1)
SHORTEST_HOLD, LONGEST_HOLD = timedelta(minutes=1), timedelta(hours=1)
# A run that ends so has not shown that it can reach what it needs.
PROVE_NOTHING = (Reason.STOPPED, Reason.INTERRUPTED, Reason.OVER_BUDGET, Reason.AWAITING_REVIEW)


def report(
    tx: Session, run: Run, ending: Outage, automation: Automation, *, now: datetime, zone: ZoneInfo
) -> None:
    """One failure a day stands for all of them in the Inbox, apart from those that cut work off."""
    outage, reported_at = waits.note_outage(tx, automation.id, now=now), waits.outage_last_reported_at(tx)
    outage.held_until = now + min(max(now - outage.since, SHORTEST_HOLD), LONGEST_HOLD)
    run.message = (
        f"{run.message} This has been so since {outage.since.astimezone(zone):%a %d %b %H:%M}. "
        "The automation stays enabled."
    )
    if reported_at is None or not timedelta() <= now - reported_at < REPORT_EVERY:
        outage.reported_at = now
        alerting.raise_alert(tx, AlertKind.FAILURE, run, run.message, now=now)
    elif not ending.cut_work_off and tx.get(Change, run.id) is None:
        run.unread_since = None


def end_if_over(tx: Session, automation: Automation, ending: RunEnded | None, *, now: datetime) -> None:
    if ending is None or not (isinstance(ending, Outage) or ending.reason in PROVE_NOTHING):
        waits.end_outage(tx, automation.id, now=now)
