"""The morning brief: the top of the Inbox and its new findings, sent once a day to the alert addresses."""

from datetime import datetime, timedelta

from sqlmodel import Session, col, select

from app.context import Context
from app.core.preferences import AlertKind, BriefSchedule
from app.core.problems import Invalid
from app.core.runs.statuses import Cause
from app.core.slots import LATE
from app.core.text.formatting import counted, shorten
from app.inbox import notices, overview, summary, unread
from app.inbox.summary import Moment
from app.inbox.unread import Section
from app.outbox import alerting
from app.outbox import overview as outbox
from app.store import automations, findings, preferences, runs
from app.store.tables import Change, ChangeState, Run

# Sleep wakes no timer, so the clock is read at least this often.
LONGEST_WAIT_SECONDS = 30.0
# After sleep, the runs that catch up are most of the news. The brief waits this long for them at most.
WAITS_FOR_CATCH_UP = timedelta(minutes=15)
CATCH_UP_POLL_SECONDS = 5.0
LISTED_FINDINGS = 15
WAITING = {
    Section.CHANGES: "change",
    Section.FAILURES: "failure",
    Section.FINDINGS: "finding",
    Section.ANSWERS: "answer",
}


def choose(ctx: Context, schedule: BriefSchedule | dict[str, str] | None) -> None:
    """Sets the time, or with None turns the brief off. A time that has passed today first counts tomorrow."""
    with ctx.db.write() as tx:
        preferences.change(tx, brief=schedule)
        Moment.BRIEF_CHOSEN.write(tx, ctx.clock.now())


def send_now(ctx: Context) -> None:
    """Sends one more brief, which leaves the daily one as it is."""
    with ctx.db.write() as tx:
        if not preferences.read(tx).alert_addresses:
            raise Invalid("There is nowhere to send it. Add an alert address first.")
        _send(ctx, tx, now=ctx.clock.now())


def next_due(ctx: Context, tx: Session) -> datetime | None:
    """Returns when the next brief is due: in the past if one is owed. Many missed days owe only one."""
    if not (brief := preferences.read(tx).brief):
        return None
    now, zone = ctx.clock.now(), ctx.clock.zone()
    chosen, last = Moment.BRIEF_CHOSEN.read(tx), Moment.LAST_BRIEF.read(tx)
    # A time to come means that the clock was wrong then, and must not hold the brief back for long.
    after = min(max(filter(None, (chosen, last)), default=now), now + timedelta(days=1))
    due = brief.cron().next_after(after, zone)
    # One that was caught up before today's time has been today's.
    is_done = after == last and due.astimezone(zone).date() == after.astimezone(zone).date()
    return brief.cron().next_after(due, zone) if is_done else due


class Sender:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        # On the clock that stands still in sleep.
        self._owed_since: float | None = None

    def send_when_due(self) -> float:
        """Sends the brief if it is due, and returns the seconds until the next look."""
        ctx = self._ctx
        now, awake = ctx.clock.now(), ctx.clock.awake()
        with ctx.db.read() as tx:
            due = next_due(ctx, tx)
            if due is None or due > now:
                self._owed_since = None
                return min((due - now).total_seconds(), LONGEST_WAIT_SECONDS) if due else LONGEST_WAIT_SECONDS
            self._owed_since = awake if self._owed_since is None else self._owed_since
            if awake - self._owed_since < WAITS_FOR_CATCH_UP.total_seconds() and _is_catching_up(tx, now):
                return CATCH_UP_POLL_SECONDS
        with ctx.db.write() as tx:
            # Another server on the same database may have sent it meanwhile.
            if next_due(ctx, tx) == due:
                _send(ctx, tx, now=now)
                Moment.LAST_BRIEF.write(tx, now)
        return 0


def _is_catching_up(tx: Session, now: datetime) -> bool:
    if preferences.read(tx).paused:
        return False
    soonest = automations.soonest(tx, limit=1)
    unclaimed = any(each.next_run_at and each.next_run_at <= now - LATE for each in soonest)
    return unclaimed or any(run.is_active for run in runs.busy(tx, Run.cause == Cause.CATCH_UP))


def _send(ctx: Context, tx: Session, *, now: datetime) -> None:
    since = min(Moment.LAST_BRIEF.read(tx) or now - timedelta(days=1), now)
    standing = [notice.message for notice in notices.standing(ctx, tx)]
    if undelivered := outbox.read(tx).refused:
        standing.append(f"GitHub refused {counted(len(undelivered), 'write')}.")
    happened = [
        f"Since {since.astimezone(ctx.clock.zone()):%a %H:%M}:",
        *(line.text for line in summary.lines(tx, since, now=now)),
    ]
    paragraphs = (standing, happened, _new_changes(tx, since), _new_findings(tx, since, now))
    body = "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
    waiting = _waiting(tx, now) or ("see the Inbox" if standing else "nothing needs you")
    alerting.raise_general_alert(tx, AlertKind.BRIEF, f"Morning brief: {waiting}", body, now=now)


def _waiting(tx: Session, now: datetime) -> str:
    counts = {"approval": len(overview.asking(tx))} | {
        noun: sum(group.count for group in unread.groups(tx, section, now=now))
        for section, noun in WAITING.items()
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def _new_changes(tx: Session, since: datetime) -> list[str]:
    waiting = select(Run).join(Change).where(Change.state == ChangeState.AWAITING_REVIEW)
    new = tx.exec(
        waiting.where(col(Run.finished_at) > since).order_by(col(Run.id)).limit(LISTED_FINDINGS)
    ).all()
    sources = overview.sources(tx, (run.automation_id for run in new if run.automation_id))
    return [
        f"- {sources[run.automation_id]}: {'Checked' if run.checked else 'Not Checked'}. {run.evidence}"
        for run in new
        if run.evidence and run.automation_id
    ]


def _new_findings(tx: Session, since: datetime, now: datetime) -> list[str]:
    worst = findings.worst_first(tx, is_new := findings.became_unread(since, now), limit=LISTED_FINDINGS)
    sources = overview.sources(tx, (each.automation_id for each in worst))
    more = findings.count(tx, is_new) - len(worst)
    lines = [f"- {shorten(each.in_a_line(), 200)}, from {sources[each.automation_id]}" for each in worst]
    return [*lines, *([f"and {more:,} more."] if more else [])]
