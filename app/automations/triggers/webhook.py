"""Gives a webhook its secret, and queues a run for each request that proves to know it."""

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import unquote_plus

from sqlmodel import Session, col, delete, func, select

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
ID_HEADERS = (
    *("x-github-delivery", "idempotency-key", "webhook-id", "svix-id", "linear-delivery", "x-request-uuid"),
    *("x-gitea-delivery", "x-forgejo-delivery", "x-gogs-delivery", "x-atlassian-webhook-identifier"),
)
_PROOF_PREFIX = re.compile(r"(?i)^((bearer|basic|token) +|sha256=)")


@dataclass(frozen=True)
class Endpoint:
    url: str
    secret: str


@dataclass(frozen=True)
class Delivery:
    """A request to a webhook. Each kind of sender has headers of its own."""

    body: bytes
    # By their names in lower case.
    headers: Mapping[str, str]

    def is_from(self, secret: str) -> bool:
        """Returns whether any header holds the secret, or the body's HMAC-SHA256 under it."""
        digest = hmac.digest(secret.encode(), self.body, "sha256")
        proofs = secret.encode(), digest.hex().encode(), b64encode(digest)
        offered = [_PROOF_PREFIX.sub("", value).encode() for value in self.headers.values()]
        with suppress(ValueError):
            offered += b64decode(_PROOF_PREFIX.sub("", self.headers.get("authorization", ""))).split(b":")
        return any(hmac.compare_digest(each, proof) for each in offered for proof in proofs)

    @property
    def id(self) -> str | None:
        """What the sender repeats when it sends the same delivery again."""
        if given := next(filter(None, map(self.headers.get, ID_HEADERS)), None):
            return given
        # An older GitLab's id is shared by all the events that one webhook's own work causes.
        event = self.headers.get("x-gitlab-event-uuid")
        return hashlib.sha256(event.encode() + self.body).hexdigest() if event else None

    @property
    def text(self) -> str:
        """The body, or the JSON in it where that comes as a form, as GitHub's does by default."""
        text = self.body.decode(errors="replace")
        is_form = self.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")
        if is_form and text.startswith("payload=") and "&" not in text:
            return unquote_plus(text.removeprefix("payload="))
        return text


def on_save(tx: Session, automation: Automation, before: Definition | None, *, now: datetime) -> None:
    """Gives a new webhook its secret, and takes it from an automation that is one no longer."""
    was = before is not None and isinstance(before.trigger, Webhook)
    if isinstance(automation.definition.trigger, Webhook):
        if not was:
            _new_secret(tx, automation.id)
    elif was:
        event_queue.drop_waiting(tx, automation, now=now)
        tx.delete(tx.get_one(WebhookSecret, automation.id))


def endpoint(ctx: Context, automation_id: int) -> Endpoint:
    with ctx.db.read() as tx:
        return Endpoint(ctx.link(f"{ADDRESS}/{automation_id}"), _stored_secret(tx, automation_id).secret)


def replace_secret(ctx: Context, automation_id: int) -> Endpoint:
    with ctx.db.write() as tx:
        _new_secret(tx, _stored_secret(tx, automation_id).automation_id)
    return endpoint(ctx, automation_id)


def receive(ctx: Context, automation_id: int, delivery: Delivery) -> bool:
    """Queues a run, and returns whether it did. A repeat and GitHub's ping start nothing."""
    # Before the write lock, which a stranger's requests must not be able to hold.
    with ctx.db.read() as tx:
        stored = tx.get(WebhookSecret, automation_id) if automation_id <= MAX_ID else None
    if not (stored and delivery.is_from(stored.secret)):
        raise Unauthorized(
            "Send this webhook's secret in a header or as the password, or sign the body with it."
        )
    if len(delivery.id or "") > DELIVERY_ID_CHARACTERS:
        raise Invalid(f"A delivery id has at most {DELIVERY_ID_CHARACTERS} characters. Send a shorter one.")
    if (event := delivery.headers.get("x-github-event")) == "ping":
        return False
    text = Mask({*ctx.secrets(), stored.secret}).apply(delivery.text)
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        its = col(WebhookDelivery.automation_id) == automation_id
        tx.exec(delete(WebhookDelivery).where(its, col(WebhookDelivery.at) < now - REPEATS_KNOWN_FOR))
        same_id = select(WebhookDelivery.id).where(its, WebhookDelivery.delivery_id == delivery.id)
        if delivery.id and tx.exec(same_id).first():
            return False
        _require_room(tx, automation, now=now)
        tx.add(WebhookDelivery(automation_id=automation_id, delivery_id=delivery.id, at=now))
        title = f"GitHub's {event} webhook" if event else "a webhook"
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
