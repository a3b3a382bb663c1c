"""Sends stored alerts. An address that is down loses none, and an alert that always fails blocks none."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial

from sqlmodel import Session, col, func, select, update

from app.context import Context
from app.core.problems import Invalid, Problem, Unavailable
from app.core.schedule.delays import back_off, seconds_until
from app.core.text.formatting import span
from app.store import preferences
from app.store.database import retry_while_away
from app.store.tables import Alert, AlertDelivery
from app.system import alerts

LONGEST_WAIT_SECONDS = 60.0
LONGEST_DELAY_SECONDS = 300.0
# Longer than an attempt can take, so that no other server sends it too. After a kill it is then sent again.
CLAIM_LASTS = timedelta(seconds=alerts.TIME_LIMIT_SECONDS + 10)
# Apprise does not always tell a wrong address from one that is down.
GIVEN_UP_AFTER = timedelta(days=7)
# A machine that slept through those days has hardly tried.
LEAST_ATTEMPTS = 20
# After so many, the fault may be in the alert itself, so later ones may pass it.
ATTEMPTS_IN_ORDER = 3
MINUTE = timedelta(minutes=1)
LATE_AFTER = 5 * MINUTE

UNSENT = col(Alert.sent_at).is_(None)
IS_WAITING = col(AlertDelivery.send_at).is_not(None)


def send_due(ctx: Context) -> float:
    """Sends the alerts that are due, and returns the seconds until the next check."""
    while True:
        with ctx.db.read() as tx:
            seconds = _seconds_until_next(tx, now=ctx.clock.now())
        if seconds > 0:
            return seconds
        with ctx.db.write() as tx:
            addresses = {_digest(address): address for address in preferences.read(tx).alert_addresses}
            _address_due_alerts(tx, addresses, now=ctx.clock.now())
            claimed = _claim_next(tx, addresses, now=ctx.clock.now())
        if claimed:
            delivery, alert = claimed
            problem = _deliver(addresses[delivery.address], *_title_and_body(ctx, alert))
            retry_while_away(partial(_record, ctx, delivery.id, problem))


def send_test(ctx: Context) -> None:
    with ctx.db.read() as tx:
        addresses = preferences.read(tx).alert_addresses
    if not addresses:
        raise Invalid("There is nowhere to send it. Add an address first.")
    title, body = "Dawnrun can reach you", f"This is a test.\n{ctx.link('/settings')}"
    if problems := [problem for address in addresses if (problem := _deliver(address, title, body))]:
        raise Unavailable(" ".join(map(str, problems)))


def undelivered(tx: Session) -> list[tuple[AlertDelivery, Alert]]:
    """Returns what is owed to each address that has failed, oldest first."""
    in_use = [_digest(address) for address in preferences.read(tx).alert_addresses]
    failing = select(AlertDelivery.address).where(
        col(AlertDelivery.failure).is_not(None), col(AlertDelivery.address).in_(in_use)
    )
    query = select(AlertDelivery, Alert).join(Alert).where(col(AlertDelivery.address).in_(failing))
    return list(tx.exec(query.order_by(col(AlertDelivery.id))))


def retry(ctx: Context) -> None:
    """Makes every undelivered alert due, also those that were given up."""
    with ctx.db.write() as tx:
        for delivery, _ in undelivered(tx):
            if not delivery.is_being_sent:
                delivery.send_at = ctx.clock.now()


def discard(ctx: Context) -> None:
    with ctx.db.write() as tx:
        for delivery, alert in undelivered(tx):
            tx.delete(delivery)
            alert.failure = None


def _seconds_until_next(tx: Session, *, now: datetime) -> float:
    soonest = tx.exec(select(func.min(Alert.send_at)).where(UNSENT)).one()
    waits = [seconds_until(each.send_at or now, now=now) for each in _next_in_line(tx)]
    return min(LONGEST_WAIT_SECONDS, (soonest - now).total_seconds() if soonest else float("inf"), *waits)


def _next_in_line(tx: Session) -> list[AlertDelivery]:
    """Returns each address's deliveries in order, up to the first that later ones may not pass yet."""
    lines = defaultdict[str, list[AlertDelivery]](list)
    for each in tx.exec(select(AlertDelivery).where(IS_WAITING).order_by(col(AlertDelivery.id))):
        if not (line := lines[each.address]) or line[-1].attempts >= ATTEMPTS_IN_ORDER:
            line.append(each)
    # An address that has been failing comes last, since it may take its whole time limit again.
    return [each for line in sorted(lines.values(), key=lambda line: line[0].attempts) for each in line]


def _address_due_alerts(tx: Session, addresses: Mapping[str, str], *, now: datetime) -> None:
    for alert in tx.exec(select(Alert).where(UNSENT, Alert.send_at <= now).order_by(col(Alert.id))).all():
        alert.sent_at = now
        tx.add_all(AlertDelivery(alert_id=alert.id, address=digest, send_at=now) for digest in addresses)


def _claim_next(
    tx: Session, addresses: Mapping[str, str], *, now: datetime
) -> tuple[AlertDelivery, Alert] | None:
    for delivery in _next_in_line(tx):
        if seconds_until(delivery.send_at or now, now=now):
            continue
        if delivery.address in addresses:
            delivery.send_at, delivery.attempts = now + CLAIM_LASTS, delivery.attempts + 1
            delivery.is_being_sent = True
            return delivery, tx.get_one(Alert, delivery.alert_id)
        tx.delete(delivery)
        _show_failures(tx, delivery.alert_id)
    return None


def _title_and_body(ctx: Context, alert: Alert) -> tuple[str, str]:
    title = f"{alert.title} ({alert.count} times)" if alert.count > 1 else alert.title
    late_by = ctx.clock.now() - alert.send_at
    late = [f"This alert is late by {span(late_by // MINUTE * 60)}."] if late_by > LATE_AFTER else []
    page = f"/automations/{alert.automation_id}" if alert.count > 1 else f"/runs/{alert.run_id}"
    return title, "\n".join([alert.body, *late, ctx.link(page if alert.run_id else "/inbox")])


def _deliver(address: str, title: str, body: str) -> Problem | None:
    try:
        alerts.deliver(address, title, body)
    except Problem as problem:
        return problem
    return None


def _record(ctx: Context, delivery_id: int, problem: Problem | None) -> None:
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        if not (delivery := tx.get(AlertDelivery, delivery_id)):
            return
        delivery.is_being_sent = False
        age = now - (tx.get_one(Alert, delivery.alert_id).sent_at or now)
        is_hopeless = age > GIVEN_UP_AFTER and delivery.attempts >= LEAST_ATTEMPTS
        if problem is None:
            tx.delete(delivery)
            # The address works, so the rest need not wait out their delays.
            rest = col(AlertDelivery.address) == delivery.address, ~col(AlertDelivery.is_being_sent)
            tx.exec(update(AlertDelivery).where(IS_WAITING, *rest).values(send_at=now))
        elif isinstance(problem, Unavailable) and not is_hopeless:
            delivery.send_at = now + timedelta(
                seconds=back_off(delivery.attempts, most=LONGEST_DELAY_SECONDS)
            )
            delivery.failure = f"{problem} Dawnrun keeps trying."
        else:
            delivery.send_at, delivery.failure = None, f"{problem} It is not sent again."
        _show_failures(tx, delivery.alert_id)


def _show_failures(tx: Session, alert_id: int) -> None:
    failures = tx.exec(select(AlertDelivery.failure).where(AlertDelivery.alert_id == alert_id)).all()
    tx.get_one(Alert, alert_id).failure = " ".join(filter(None, failures)) or None


def _digest(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()
