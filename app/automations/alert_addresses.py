"""Adds and removes the addresses that alerts go to. An address is a secret, so pages know it by a key."""

import hmac
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from app.context import Context
from app.core.problems import NotFound
from app.store import preferences
from app.system import alerts

UNDO_SECONDS = 120


@dataclass(frozen=True)
class AlertAddress:
    key: str
    # Its service and host, without what is secret.
    shown: str
    # True while its removal can be undone.
    removed: bool


# When each address was last seen saved. In memory only, so that a removed secret leaves the database at once.
_last_saved = WeakKeyDictionary[Context, dict[str, float]]()


def listed(ctx: Context) -> list[AlertAddress]:
    """Returns the addresses. One that was just removed keeps its place, so none slides under the pointer."""
    with ctx.db.read() as tx:
        saved = preferences.read(tx).alert_addresses
    return [
        AlertAddress(key_of(ctx, each), alerts.describe(each), removed=each not in saved)
        for each in _with_removed(ctx, saved)
    ]


def key_of(ctx: Context, address: str) -> str:
    return hmac.digest(ctx.settings.access_token().encode(), f"alert {address}".encode(), "sha256").hex()[:16]


def add(ctx: Context, address: str) -> None:
    alerts.check_address(address)
    with ctx.db.write() as tx:
        saved = preferences.read(tx).alert_addresses
        preferences.change(tx, alert_addresses=[*dict.fromkeys((*saved, address))])


def remove(ctx: Context, key: str) -> None:
    """Removes an address. One that is already gone is no error."""
    with ctx.db.write() as tx:
        saved = preferences.read(tx).alert_addresses
        kept = [each for each in _with_removed(ctx, saved) if each in saved and key_of(ctx, each) != key]
        preferences.change(tx, alert_addresses=kept)


def restore(ctx: Context, key: str) -> None:
    with ctx.db.write() as tx:
        saved = preferences.read(tx).alert_addresses
        kept = [each for each in _with_removed(ctx, saved) if each in saved or key_of(ctx, each) == key]
        if not any(key_of(ctx, each) == key for each in kept):
            raise NotFound("That address was removed too long ago to bring back. Add it again.")
        preferences.change(tx, alert_addresses=kept)


def _with_removed(ctx: Context, saved: tuple[str, ...]) -> list[str]:
    """Notes these addresses as saved, and returns them with those that were just removed in their places."""
    now = ctx.clock.awake()
    seen = _last_saved.get(ctx, {}) | dict.fromkeys(saved, now)
    _last_saved[ctx] = {address: at for address, at in seen.items() if now - at < UNDO_SECONDS}
    return list(_last_saved[ctx])
