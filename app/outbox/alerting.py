"""Stores alerts and sends them later, so that a failed delivery can never fail a run."""

from datetime import datetime, timedelta
from functools import partial

from sqlmodel import Session, col, delete, func, select

from app.context import Context
from app.core.excerpt import head_and_tail
from app.core.preferences import AlertKind
from app.core.problems import Invalid, Problem, Unavailable
from app.store import preferences
from app.store.database import retry_while_away
from app.store.tables import Alert, Run
from app.system import alerts

GROUPED_WITHIN = timedelta(hours=1)
BODY_CHARACTERS = 1500
LONGEST_WAIT_SECONDS = 60.0
UNSENT = col(Alert.sent_at).is_(None)

HEADLINES = {
    AlertKind.FAILURE: "{} failed",
    AlertKind.APPROVAL: "{} needs your approval",
    AlertKind.PAUSE: "{} is paused",
    AlertKind.RECOVERY: "{} has recovered",
    AlertKind.FINDING: "{} has something for you",
}


def raise_alert(
    tx: Session, kind: AlertKind, run: Run, body: str, *, now: datetime, hold: timedelta = timedelta()
) -> None:
    """Queues an alert to be sent after `hold`. Repeats within an hour are sent as one, when it is up."""
    chosen = preferences.read(tx)
    if not chosen.alert_addresses or kind not in chosen.alert_on or run.automation_id is None:
        return
    mine = select(Alert).where(Alert.automation_id == run.automation_id)
    if kind is AlertKind.PAUSE:
        drop_held_failures(tx, run, now=now)
    last = tx.exec(mine.where(Alert.kind == kind).order_by(col(Alert.id).desc())).first()
    body = head_and_tail(body, BODY_CHARACTERS)
    if kind is AlertKind.APPROVAL and last and last.run_id == run.id:
        return
    # An approval would expire while it was held, and a pause needs someone to resume it first.
    repeats = last if kind not in (AlertKind.APPROVAL, AlertKind.PAUSE) else None
    if repeats and repeats.send_at > now:
        repeats.sqlmodel_update({"count": repeats.count + 1, "run_id": run.id, "body": body})
        return
    send_at = max(now + hold, repeats.send_at + GROUPED_WITHIN if repeats else now)
    title = HEADLINES[kind].format(run.definition.name)
    tx.add(
        Alert(
            automation_id=run.automation_id, run_id=run.id, kind=kind, title=title, body=body, send_at=send_at
        )
    )


def drop_held_failures(tx: Session, run: Run, *, now: datetime) -> int:
    """Deletes the failure alerts that are not due yet, and returns how many failures they covered.

    A pause or a recovery makes them out of date.
    """
    held = col(Alert.automation_id) == run.automation_id, col(Alert.kind) == AlertKind.FAILURE
    dropped = tx.exec(delete(Alert).where(*held, col(Alert.send_at) > now).returning(col(Alert.count)))
    return sum(dropped.scalars())


def send_due(ctx: Context) -> float:
    """Sends the alerts that are due, and returns the seconds until the next check."""
    with ctx.db.read() as tx:
        soonest = tx.exec(select(func.min(Alert.send_at)).where(UNSENT)).one()
    now = ctx.clock.now()
    if soonest is None or soonest > now:
        return min((soonest - now).total_seconds(), LONGEST_WAIT_SECONDS) if soonest else LONGEST_WAIT_SECONDS
    with ctx.db.write() as tx:
        addresses = preferences.read(tx).alert_addresses
        due = tx.exec(select(Alert).where(UNSENT, Alert.send_at <= now).order_by(col(Alert.id))).all()
        for alert in due:
            alert.sent_at = now
    for alert in due:
        title = f"{alert.title} ({alert.count} times)" if alert.count > 1 else alert.title
        if failure := _deliver(addresses, title, f"{alert.body}\n{ctx.url}/runs/{alert.run_id}"):
            # The rest are already recorded as sent, so giving up here would lose them.
            retry_while_away(partial(_note_failure, ctx, alert.id, failure))
    return 0


def send_test(ctx: Context) -> None:
    with ctx.db.read() as tx:
        addresses = preferences.read(tx).alert_addresses
    if not addresses:
        raise Invalid("There is nowhere to send it. Add an address first.")
    if failure := _deliver(addresses, "Dawnrun can reach you", f"This is a test.\n{ctx.url}/settings"):
        raise Unavailable(failure)


def failed_deliveries(tx: Session, *, run_id: int | None = None, limit: int = 5) -> list[Alert]:
    query = select(Alert).where(col(Alert.failure).is_not(None)).order_by(col(Alert.id).desc()).limit(limit)
    return list(tx.exec(query if run_id is None else query.where(Alert.run_id == run_id)))


def _note_failure(ctx: Context, alert_id: int, failure: str) -> None:
    with ctx.db.write() as tx:
        if stored := tx.get(Alert, alert_id):
            stored.failure = failure


def _deliver(addresses: tuple[str, ...], title: str, body: str) -> str:
    """Sends to every address, and returns the errors as one text, which is empty if there were none."""
    failures = []
    for address in addresses:
        try:
            alerts.deliver(address, title, body)
        except Problem as problem:
            failures.append(str(problem))
    return " ".join(failures)
