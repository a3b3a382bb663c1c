"""Gives a webhook its secret, and queues a run for each request that proves to know it."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session, col, delete, func, select

from app.automations.triggers.kind import TriggerKind
from app.context import Context
from app.core.definition import Definition
from app.core.problems import Conflict, Invalid, TooManyRequests, Unauthorized
from app.core.runs.events import RunInput
from app.core.runs.statuses import Cause
from app.core.text.secrets import Mask
from app.core.triggers import Webhook
from app.runs import event_queue
from app.store import automations, events
from app.store.tables import Automation, WebhookDelivery, WebhookSecret
from app.store.tables.columns import MAX_ID

ADDRESS = "/hooks"
MOST_A_MINUTE = 60
REPEATS_KNOWN_FOR = timedelta(days=30)
DELIVERY_ID_CHARACTERS = 200


@dataclass(frozen=True)
class Endpoint:
    url: str
    secret: str


@dataclass(frozen=True)
class Delivery:
    body: bytes
    bearer: str
    # As GitHub sends it: "sha256=" and the body's HMAC.
    signature: str
    delivery_id: str | None
    # GitHub's name for what happened.
    event: str

    def is_from(self, secret: str) -> bool:
        signature = "sha256=" + hmac.new(secret.encode(), self.body, hashlib.sha256).hexdigest()
        proofs = ((self.bearer, secret), (self.signature, signature))
        return any(hmac.compare_digest(offered.encode(), right.encode()) for offered, right in proofs)


class Webhooks(TriggerKind):
    def on_save(
        self, tx: Session, automation: Automation, before: Definition | None, *, now: datetime
    ) -> bool:
        was = before is not None and isinstance(before.trigger, Webhook)
        if isinstance(automation.definition.trigger, Webhook):
            if not was:
                _new_secret(tx, automation.id)
        elif was:
            event_queue.drop_waiting(tx, automation, now=now)
            tx.delete(tx.get_one(WebhookSecret, automation.id))
        return False


def endpoint(ctx: Context, automation_id: int) -> Endpoint:
    with ctx.db.read() as tx:
        return Endpoint(ctx.link(f"{ADDRESS}/{automation_id}"), _stored_secret(tx, automation_id).secret)


def replace_secret(ctx: Context, automation_id: int) -> Endpoint:
    with ctx.db.write() as tx:
        _new_secret(tx, _stored_secret(tx, automation_id).automation_id)
    return endpoint(ctx, automation_id)


def receive(ctx: Context, automation_id: int, delivery: Delivery) -> bool:
    """Returns whether a run was queued. A repeat and GitHub's ping are accepted, and start nothing."""
    # Before the write lock, which a stranger's requests must not be able to hold.
    with ctx.db.read() as tx:
        stored = tx.get(WebhookSecret, automation_id) if automation_id <= MAX_ID else None
    if not (stored and delivery.is_from(stored.secret)):
        raise Unauthorized("Send this webhook's secret as a bearer token, or sign the body with it.")
    if len(delivery.delivery_id or "") > DELIVERY_ID_CHARACTERS:
        raise Invalid(f"A delivery id has at most {DELIVERY_ID_CHARACTERS} characters. Send a shorter one.")
    if delivery.event == "ping":
        return False
    text = Mask({*ctx.secrets(), stored.secret}).apply(delivery.body.decode(errors="replace"))
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        automation, its = (
            automations.get(tx, automation_id),
            col(WebhookDelivery.automation_id) == automation_id,
        )
        tx.exec(delete(WebhookDelivery).where(its, col(WebhookDelivery.at) < now - REPEATS_KNOWN_FOR))
        same_id = select(WebhookDelivery.id).where(its, WebhookDelivery.delivery_id == delivery.delivery_id)
        if delivery.delivery_id and tx.exec(same_id).first():
            return False
        _require_room(tx, automation, now=now)
        tx.add(WebhookDelivery(automation_id=automation_id, delivery_id=delivery.delivery_id, at=now))
        title = f"GitHub's {delivery.event} webhook" if delivery.event else "a webhook"
        given = RunInput(source=Cause.WEBHOOK, title=title, text=text)
        event_queue.enqueue(tx, automation, [given], now=now)
        return True


def _require_room(tx: Session, automation: Automation, *, now: datetime) -> None:
    if not automation.enabled:
        raise Conflict("This automation is disabled, so nothing was started. Enable it, and send this again.")
    in_last_minute = col(WebhookDelivery.at).between(now - timedelta(minutes=1), now)
    recent = tx.exec(
        select(func.count()).where(WebhookDelivery.automation_id == automation.id, in_last_minute)
    ).one()
    if recent >= MOST_A_MINUTE:
        raise TooManyRequests(f"A webhook takes {MOST_A_MINUTE} requests a minute. Send this again later.")
    if events.count_waiting(tx, automation.id) >= event_queue.MAX_WAITING:
        raise TooManyRequests(
            f"{event_queue.MAX_WAITING} requests wait for a run already. Send this again later."
        )


def _stored_secret(tx: Session, automation_id: int) -> WebhookSecret:
    automation = automations.get(tx, automation_id)
    if (stored := tx.get(WebhookSecret, automation_id)) is None:
        raise Conflict(f"{automation.name!r} has no webhook. Give it the trigger Webhook first.")
    return stored


def _new_secret(tx: Session, automation_id: int) -> None:
    tx.merge(WebhookSecret(automation_id=automation_id, secret=secrets.token_urlsafe(32)))
