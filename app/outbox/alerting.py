"""Stores alerts for `alert_delivery` to send, so that a failed delivery can never fail a run."""

from datetime import datetime, timedelta

from sqlmodel import Session, col, delete, select

from app.core.preferences import AlertKind
from app.core.text.formatting import head_and_tail, shorten
from app.store import automations, preferences
from app.store.tables import Alert, Run

GROUPED_WITHIN = timedelta(hours=1)
BODY_CHARACTERS = 1500
# Once a grouped alert is this long, it gives only the start of each further line.
GROUP_CHARACTERS = 4 * BODY_CHARACTERS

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
        repeats.count, repeats.run_id, repeats.body = repeats.count + 1, run.id, _joined(repeats.body, body)
        return
    send_at = max(now + hold, repeats.send_at + GROUPED_WITHIN if repeats else now)
    title = HEADLINES[kind].format(automations.get(tx, run.automation_id).name)
    tx.add(
        Alert(
            automation_id=run.automation_id, run_id=run.id, kind=kind, title=title, body=body, send_at=send_at
        )
    )


def raise_general_alert(
    tx: Session, kind: AlertKind, title: str, body: str, *, now: datetime, run: Run | None = None
) -> None:
    """Queues an alert that is neither cut nor grouped. It links to the run, or else to the Inbox."""
    chosen = preferences.read(tx)
    if chosen.alert_addresses and kind in (*chosen.alert_on, AlertKind.BRIEF, AlertKind.ANSWER):
        about = {"automation_id": run.automation_id, "run_id": run.id} if run else {}
        tx.add(Alert(kind=kind, title=title, body=body, send_at=now).sqlmodel_update(about))


def drop_held_failures(tx: Session, run: Run, *, now: datetime) -> int:
    """Deletes the failure alerts that are not due yet, and returns how many failures they covered.

    A pause or a recovery makes them out of date.
    """
    held = col(Alert.automation_id) == run.automation_id, col(Alert.kind) == AlertKind.FAILURE
    dropped = tx.exec(delete(Alert).where(*held, col(Alert.send_at) > now).returning(col(Alert.count)))
    return sum(dropped.scalars())


def _joined(earlier: str, body: str) -> str:
    """Returns the body of a grouped alert, with the lines that it does not have yet."""
    known, lines = earlier.splitlines(), body.splitlines()
    if len(earlier) > GROUP_CHARACTERS:
        lines = [shorten(line, 100) for line in lines if line not in known]
    return "\n".join([earlier, *(line for line in lines if line not in known)])


def failed_deliveries(tx: Session, *, run_id: int | None = None, limit: int = 5) -> list[Alert]:
    query = select(Alert).where(col(Alert.failure).is_not(None)).order_by(col(Alert.id).desc()).limit(limit)
    return list(tx.exec(query if run_id is None else query.where(Alert.run_id == run_id)))
