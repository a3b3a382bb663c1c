"""Lists, adds, updates and removes plugins. Adding one runs none of its code and creates no automation."""

import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sqlmodel import select

from app.context import Context
from app.core.problems import Conflict, NotFound
from app.core.text.formatting import counted
from app.library.files import real
from app.library.installs import address_of, install_from_git, origin_of, update_from_git
from app.library.manifest import BrokenFile, Marketplace, Offer, read_marketplace
from app.library.plugins import Plugin, misplaced_files
from app.store.signals import AUTOMATIONS
from app.store.tables import PluginSource
from app.system.folders import existing_folder, remove_folder, typed_path


@dataclass(frozen=True)
class KnownPlugin:
    source: PluginSource
    contents: Plugin
    from_settings: bool

    @property
    def origin(self) -> str:
        return self.source.git_url or self.source.location

    @property
    def equips_runs(self) -> bool:
        """Whether an automation gains anything by choosing it."""
        return bool(self.contents.skills or self.contents.mcp_server_names)

    # Every page lists the plugins' templates, so what only the Plugins view needs is read on demand.
    @cached_property
    def marketplace(self) -> Marketplace:
        return read_marketplace(self.contents.folder)

    @cached_property
    def misplaced(self) -> list[BrokenFile]:
        return misplaced_files(self.contents.folder)

    def location_of(self, offer: Offer) -> str:
        """Returns the location that a plugin of this marketplace has once it is added."""
        url = offer.url or self.source.git_url
        return address_of(url, self.folder_of(offer)) if url else self.folder_of(offer)

    def folder_of(self, offer: Offer) -> str:
        """Returns an offered plugin's folder within its repository, or without one its full path."""
        if offer.url:
            return offer.subfolder
        folder, checkout = os.path.normpath(Path(self.source.folder, offer.subfolder)), self.source.checkout
        return os.path.relpath(folder, real(Path(checkout))) if checkout else folder

    def summary(self) -> str:
        """Says what was found in it, and what of that is not used."""
        contents, offers = self.contents, self.marketplace.offers
        parts = {
            "template": contents.templates,
            "skill": contents.skills,
            "MCP server": contents.mcp_server_names,
        }
        found = ", ".join(counted(len(each), noun) for noun, each in parts.items() if each)
        unused = ", ".join([*contents.left_out, *(each.path for each in self.misplaced)])
        sentences = (
            offers and f"It is a marketplace of {counted(len(offers), 'plugin')}. Add those that you want.",
            found and f"It has {found}.",
            not (found or offers) and "It has no template, skill or MCP server that Dawnrun can use.",
            unused and f"Not used: {unused}.",
        )
        return " ".join(each for each in sentences if each)


def known(ctx: Context) -> list[KnownPlugin]:
    """Returns every plugin, read from disk each time so that edits show without a restart."""
    listed = {str(real(ctx.settings.home / folder.expanduser())) for folder in ctx.settings.plugin_locations}
    with ctx.db.read() as tx:
        stored = {source.location: source for source in tx.exec(select(PluginSource))}
    sources = {
        location: PluginSource(location=location, folder=location, added=False) for location in listed
    } | stored
    plugins = [
        KnownPlugin(source, Plugin(Path(source.folder)), from_settings=location in listed)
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


def locations_of(ctx: Context, named: Sequence[str]) -> list[str]:
    """Returns each plugin's location, where one from git may be named by the folder of its checkout."""
    with ctx.db.read() as tx:
        by_folder = dict(tx.exec(select(PluginSource.folder, PluginSource.location)).all()) if named else {}
    return [by_folder.get(each, each) for each in named]


def add_folder(ctx: Context, typed: str) -> KnownPlugin:
    folder = existing_folder(typed_path(typed.strip(), field="folder"), field="folder")
    location = str(real(folder))
    _require_new(ctx, location)
    _store(ctx, PluginSource(location=location, folder=location))
    return find(ctx, location)


def install(ctx: Context, url: str, *, subfolder: str | None = None, version: str = "") -> KnownPlugin:
    shown, location = re.sub(r"://[^/]*@", "://", url.strip()), address_of(url, subfolder or "")
    _require_new(ctx, location)
    checkout = ctx.folder.plugins / secrets.token_hex(4) / _repository_name(url)
    try:
        folder = str(real(install_from_git(url, subfolder=subfolder, into=checkout, version=version)))
        # Cloning takes a while, in which another tab may have done the same.
        _require_new(ctx, location)
        _store(ctx, PluginSource(location=location, folder=folder, git_url=shown, checkout=str(checkout)))
    except BaseException:
        remove_folder(checkout.parent)
        raise
    return find(ctx, location)


def add_offered(ctx: Context, location: str, name: str) -> KnownPlugin:
    """Adds one plugin of the marketplace at `location`. It does not depend on the marketplace afterwards."""
    market = find(ctx, location)
    if not (offer := next((each for each in market.marketplace.offers if each.name == name), None)):
        raise NotFound(
            f"{market.contents.name} offers no plugin named {name[:80]!r}. Choose one that it lists."
        )
    url, folder, version = offer.url, market.folder_of(offer), offer.version
    if not url and market.source.checkout:
        url, _, version = origin_of(Path(market.source.checkout))
    return install(ctx, url, subfolder=folder, version=version) if url else add_folder(ctx, folder)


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


def _require_new(ctx: Context, location: str) -> None:
    for plugin in known(ctx):
        if location in (plugin.source.location, plugin.source.folder):
            fix = " Choose Update for its latest." if plugin.source.checkout else ""
            raise Conflict(f"That is already installed, as {plugin.contents.name}.{fix}")


def _repository_name(url: str) -> str:
    """Returns the name for the checkout's folder, which also names a plugin that has no manifest."""
    names = re.findall(r"\w[\w.-]{0,99}", url.strip().removesuffix("/").removesuffix(".git"))
    return names[-1] if names else "plugin"
