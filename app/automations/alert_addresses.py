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


@dataclass(frozen=True)
class _Removal:
    address: str
    # Its place in the list that the user saw, which holds the earlier removals too.
    place: int
    at: float


# In memory only, so that a removed secret leaves the database at once.
_removals = WeakKeyDictionary[Context, list[_Removal]]()


def listed(ctx: Context) -> list[AlertAddress]:
    """One that was just removed keeps its place in the list, so no other slides under the pointer."""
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
    """Removing one that is already gone does nothing."""
    with ctx.db.write() as tx:
        saved = preferences.read(tx).alert_addresses
        for place, address in enumerate(_with_removed(ctx, saved)):
            if address in saved and key_of(ctx, address) == key:
                preferences.change(tx, alert_addresses=[each for each in saved if each != address])
                others = [each for each in _undoable(ctx) if each.address != address]
                _removals[ctx] = [*others, _Removal(address, place, ctx.clock.awake())]


def restore(ctx: Context, key: str) -> None:
    with ctx.db.write() as tx:
        saved = preferences.read(tx).alert_addresses
        kept = [each for each in _with_removed(ctx, saved) if each in saved or key_of(ctx, each) == key]
        if not any(key_of(ctx, each) == key for each in kept):
            raise NotFound("That address was removed too long ago to bring back. Add it again.")
        preferences.change(tx, alert_addresses=kept)


def _undoable(ctx: Context) -> list[_Removal]:
    return [each for each in _removals.get(ctx, ()) if ctx.clock.awake() - each.at < UNDO_SECONDS]


def _with_removed(ctx: Context, saved: tuple[str, ...]) -> list[str]:
    addresses = list(saved)
    for removal in sorted(_undoable(ctx), key=lambda each: each.place):
        if removal.address not in saved:
            addresses.insert(removal.place, removal.address)
    return addresses
