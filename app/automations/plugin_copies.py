"""Stores a copy of each plugin with the automation, so that it changes only when the user refreshes it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sqlmodel import Session, col, delete, select

from app.automations import plugins
from app.context import Context
from app.core.problems import Invalid, NotFound, Problem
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


def pack_plugins(
    ctx: Context, locations: Collection[str], *, copy_of: int | None = None
) -> list[PackedPlugin]:
    """Archives the enabled plugins at these locations. A duplicate gets the copies that `copy_of` has."""
    inherited = _stored(ctx, copy_of, locations) if copy_of else []
    wanted = set(locations) - {copy.location for copy in inherited}
    offered = {plugin.source.location: plugin.contents for plugin in plugins.enabled(ctx)} if wanted else {}
    if unknown := wanted - set(offered):
        raise Invalid(
            f"There is no enabled plugin at {min(unknown)}. Add or enable it in Plugins.", field="plugins"
        )
    return inherited + [
        PackedPlugin(at, offered[at].name, fingerprint(Path(at)), pack(Path(at))) for at in wanted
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
    # A copy of a plugin that is disabled or removed has nothing to be refreshed from.
    offered = {plugin.source.location for plugin in plugins.enabled(ctx)} if copies else set()
    return [CopyState(at, name, at in offered and _has_changed(at, copied)) for at, name, copied in copies]


def refresh(ctx: Context, automation_id: int, location: str | None = None) -> None:
    """Replaces the copy of one plugin, or without a location every copy that is outdated."""
    own = states(ctx, automation_id)
    if location and location not in (state.location for state in own):
        raise NotFound(f"This automation does not use the plugin at {location}. Tick it in the dialog first.")
    copies = pack_plugins(ctx, [location] if location else [each.location for each in own if each.outdated])
    with ctx.db.write() as tx:
        save(tx, automations.get(tx, automation_id), copies)


def _stored(ctx: Context, automation_id: int, locations: Collection[str]) -> list[PackedPlugin]:
    chosen = PluginCopy.automation_id == automation_id, col(PluginCopy.location).in_(locations)
    with ctx.db.read() as tx:
        copies = tx.exec(select(PluginCopy).where(*chosen))
        return [PackedPlugin(each.location, each.name, each.fingerprint, each.archive) for each in copies]


def _has_changed(location: str, copied: str) -> bool:
    try:
        return fingerprint(Path(location)) != copied
    except Problem:
        # The source has gone, so there is nothing to refresh from.
        return False
