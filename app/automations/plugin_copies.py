"""Stores a copy of each plugin with the automation, so that it changes only when the user refreshes it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sqlmodel import Session, col, delete, select

from app.automations import plugins
from app.context import Context
from app.core.problems import Invalid, Problem
from app.library.copies import fingerprint, pack
from app.store import automations
from app.store.tables import Automation, PluginCopy


@dataclass(frozen=True)
class CopyState:
    location: str
    name: str
    outdated: bool


@dataclass(frozen=True)
class PackedPlugin:
    location: str
    name: str
    fingerprint: str
    archive: bytes


def pack_plugins(ctx: Context, locations: Collection[str]) -> list[PackedPlugin]:
    """Archives the enabled plugins at these locations."""
    offered = (
        {plugin.source.location: plugin.contents for plugin in plugins.enabled(ctx)} if locations else {}
    )
    if unknown := set(locations) - set(offered):
        raise Invalid(
            f"There is no enabled plugin at {min(unknown)}. Add or enable it in Plugins.", field="plugins"
        )
    return [
        PackedPlugin(at, offered[at].name, fingerprint(Path(at)), pack(Path(at))) for at in set(locations)
    ]


def save(tx: Session, automation: Automation, new_copies: list[PackedPlugin]) -> None:
    """Stores the new copies, and deletes those of plugins that the automation no longer uses."""
    dropped = col(PluginCopy.location).not_in(automation.definition.plugins)
    tx.exec(delete(PluginCopy).where(col(PluginCopy.automation_id) == automation.id, dropped))
    for copy in new_copies:
        tx.merge(PluginCopy(automation_id=automation.id, **vars(copy)))


def states(ctx: Context, automation_id: int) -> list[CopyState]:
    query = select(PluginCopy.location, PluginCopy.name, PluginCopy.fingerprint)
    with ctx.db.read() as tx:
        its_own = PluginCopy.automation_id == automations.get(tx, automation_id).id
        copies = tx.exec(query.where(its_own).order_by(PluginCopy.name)).all()
    return [CopyState(location, name, _has_changed(location, copied)) for location, name, copied in copies]


def refresh(ctx: Context, automation_id: int) -> None:
    copies = pack_plugins(ctx, [state.location for state in states(ctx, automation_id) if state.outdated])
    with ctx.db.write() as tx:
        save(tx, automations.get(tx, automation_id), copies)


def _has_changed(location: str, copied: str) -> bool:
    try:
        return fingerprint(Path(location)) != copied
    except Problem:
        # The source has gone, so there is nothing to refresh from.
        return False
