"""Stores a copy of each plugin with the automation, so that it changes only when the user refreshes it.

The members of a group have the same copies, and are refreshed together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select, update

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


def copy_of(ctx: Context, location: str, owner: str | int | None = None) -> PluginCopy:
    """Returns the copy that `owner`, a group or an automation, has of a plugin, or else a new one."""
    if owner:
        owned = select(PluginCopy).where(_of(owner), PluginCopy.location == location)
        with ctx.db.read() as tx:
            if stored := tx.exec(owned.limit(1)).first():
                return stored
    plugin = next((each for each in plugins.enabled(ctx) if each.source.location == location), None)
    if not plugin:
        raise Invalid(
            f"There is no enabled plugin at {location}. Add or enable it in Plugins.", field="plugins"
        )
    folder, key = plugin.contents.folder, sha256(location.encode()).hexdigest()[:12]
    return PluginCopy(
        location=location,
        key=key,
        name=plugin.contents.name,
        fingerprint=fingerprint(folder),
        archive=pack(folder),
    )


def save(tx: Session, automation: Automation, new_copies: Sequence[PluginCopy]) -> None:
    """Stores the new copies, and deletes those of plugins that the automation no longer uses."""
    dropped = col(PluginCopy.location).not_in(automation.definition.plugins)
    tx.exec(delete(PluginCopy).where(_of(automation.id), dropped))
    for copy in new_copies:
        tx.merge(PluginCopy(**copy.model_dump(exclude={"automation_id"}), automation_id=automation.id))


def states(ctx: Context, automation_id: int) -> list[CopyState]:
    """Returns the state of each plugin that the automation, or any member of its group, has a copy of."""
    query = select(PluginCopy.location, PluginCopy.name, PluginCopy.fingerprint).distinct()
    with ctx.db.read() as tx:
        owned = _of(automations.get(tx, automation_id).group_or_id)
        copies = tx.exec(query.where(owned).order_by(PluginCopy.name)).all()
    # A copy of a plugin that is disabled or removed has nothing to be refreshed from.
    folders = {each.source.location: each.contents.folder for each in plugins.enabled(ctx)} if copies else {}
    outdated = {at for at, _, copied in copies if at in folders and _has_changed(folders[at], copied)}
    return [*{at: CopyState(at, name, at in outdated) for at, name, _ in copies}.values()]


def refresh(ctx: Context, automation_id: int, location: str | None = None) -> None:
    """Replaces the copy of one plugin, or without a location every copy that is outdated."""
    own = states(ctx, automation_id)
    if location and location not in (state.location for state in own):
        raise NotFound(f"This automation does not use the plugin at {location}. Tick it in the dialog first.")
    wanted = [location] if location else [each.location for each in own if each.outdated]
    copies = [copy_of(ctx, each) for each in wanted]
    with ctx.db.write() as tx:
        owned = update(PluginCopy).where(_of(automations.get(tx, automation_id).group_or_id))
        for copy in copies:
            contents = copy.model_dump(include={"name", "fingerprint", "archive"})
            tx.exec(owned.where(col(PluginCopy.location) == copy.location).values(contents))


def _of(owner: str | int) -> ColumnElement[bool]:
    ids = [owner] if isinstance(owner, int) else select(Automation.id).where(Automation.group_id == owner)
    return col(PluginCopy.automation_id).in_(ids)


def _has_changed(folder: Path, copied: str) -> bool:
    try:
        return fingerprint(folder) != copied
    except Problem:
        # The source has gone, so there is nothing to refresh from.
        return False
