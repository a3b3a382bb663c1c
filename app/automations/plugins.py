"""Lists, adds, updates and removes plugins. Adding one runs none of its code and creates no automation."""

import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from sqlmodel import select

from app.context import Context
from app.core.problems import Conflict, Invalid, NotFound
from app.library.files import real, require_folder
from app.library.installs import install_from_git, update_from_git
from app.library.plugins import Plugin, read_plugin
from app.store.signals import AUTOMATIONS
from app.store.tables import PluginSource
from app.system.folders import remove_folder


@dataclass(frozen=True)
class KnownPlugin:
    source: PluginSource
    contents: Plugin
    from_settings: bool

    @property
    def origin(self) -> str:
        return self.source.git_url or self.source.location


def known(ctx: Context) -> list[KnownPlugin]:
    """Returns every plugin, read from disk each time so that edits show without a restart."""
    listed = {str(real(ctx.settings.home / folder.expanduser())) for folder in ctx.settings.plugin_locations}
    with ctx.db.read() as tx:
        stored = {source.location: source for source in tx.exec(select(PluginSource))}
    sources = {location: PluginSource(location=location, added=False) for location in listed} | stored
    plugins = [
        KnownPlugin(source, read_plugin(Path(location)), from_settings=location in listed)
        for location, source in sources.items()
        if source.added or location in listed
    ]
    return sorted(plugins, key=lambda plugin: (plugin.contents.name.casefold(), plugin.source.location))


def enabled(ctx: Context) -> list[KnownPlugin]:
    return [plugin for plugin in known(ctx) if plugin.source.enabled]


def find(ctx: Context, location: str) -> KnownPlugin:
    for plugin in known(ctx):
        if plugin.source.location == location:
            return plugin
    raise NotFound(f"There is no plugin at {location}. Add it in the Plugins view.")


def add_folder(ctx: Context, typed: str) -> None:
    if not typed.strip().startswith(("/", "~/")):
        raise Invalid(f"{typed!r} is not a full path. Start it with / or ~/.", field="folder")
    location = str(real(require_folder(Path(typed.strip()).expanduser())))
    if any(plugin.source.location == location for plugin in known(ctx)):
        raise Conflict(f"{location} is already among the plugins.")
    _store(ctx, PluginSource(location=location))


def install(ctx: Context, url: str, *, subfolder: str | None = None) -> None:
    checkout = ctx.folder.plugins / secrets.token_hex(4) / _repository_name(url)
    try:
        location = install_from_git(url.strip(), subfolder=subfolder or None, into=checkout)
        shown = re.sub(r"://[^/]*@", "://", url.strip())
        _store(ctx, PluginSource(location=str(real(location)), git_url=shown, checkout=str(checkout)))
    except BaseException:
        remove_folder(checkout.parent)
        raise


def update(ctx: Context, location: str) -> None:
    if not (checkout := find(ctx, location).source.checkout):
        raise Conflict("This plugin is a local folder, so it is always up to date.")
    update_from_git(Path(checkout))
    ctx.db.signals.send({AUTOMATIONS})


def set_enabled(ctx: Context, location: str, *, on: bool) -> None:
    source = find(ctx, location).source
    source.enabled = on
    _store(ctx, source)


def remove(ctx: Context, location: str) -> None:
    """Unregisters a plugin, and deletes its files only if it came from git. Automations keep their copies."""
    plugin = find(ctx, location)
    if plugin.from_settings:
        raise Conflict("This plugin is listed in plugin_locations. Remove it there, or disable it here.")
    with ctx.db.write() as tx:
        tx.delete(tx.merge(plugin.source))
    if plugin.source.checkout:
        remove_folder(Path(plugin.source.checkout).parent)


def _store(ctx: Context, source: PluginSource) -> None:
    with ctx.db.write() as tx:
        tx.merge(source)


def _repository_name(url: str) -> str:
    """Returns the name for the checkout's folder, which also names a plugin that has no manifest."""
    names = re.findall(r"\w[\w.-]{0,99}", url.strip().removesuffix("/").removesuffix(".git"))
    return names[-1] if names else "plugin"
