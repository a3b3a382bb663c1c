"""Reads a marketplace: a folder whose `marketplace.json` lists plugins and where to get each."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.core.problems import Invalid
from app.library.files import is_inside, real
from app.library.manifest import BrokenFile, Manifest

_FOLDERS = (".", ".plugin", ".github/plugin", ".claude-plugin")
# A marketplace is someone else's text, so it may not point git at this machine's own folders.
_REMOTE = re.compile(r"(https://|ssh://|git@)\S+")


@dataclass(frozen=True)
class Offer:
    name: str
    description: str
    # The plugin's folder: within the repository at `url`, or without one within the marketplace.
    subfolder: str
    url: str | None = None
    # The commit, tag or branch that the entry names.
    version: str = ""


@dataclass(frozen=True)
class Marketplace:
    offers: tuple[Offer, ...]
    problems: tuple[BrokenFile, ...]


def read_marketplace(folder: Path) -> Marketplace:
    """Reads what a folder offers, and never raises. An ordinary plugin's folder offers nothing."""
    manifest = Manifest(folder)
    earlier = len(manifest.problems)
    offers: dict[str, Offer] = {}
    files = (manifest.root / place / "marketplace.json" for place in _FOLDERS)
    if file := next(filter(os.path.lexists, files), None):
        keys = manifest.json(file)
        entries = keys.get("plugins")
        for entry in entries if isinstance(entries, list) else ():
            with manifest.recording_problems(file):
                offer = _offer(manifest.root, entry, _text(keys.get("metadata"), "pluginRoot"))
                # Many a plugin lists just itself, so that it can be installed by name.
                if offer.url or offer.subfolder != ".":
                    offers.setdefault(offer.name, offer)
    return Marketplace(tuple(offers.values()), tuple(manifest.problems[earlier:]))


def _offer(root: Path, entry: Any, plugin_root: str) -> Offer:
    if not (name := _text(entry, "name")):
        raise Invalid("One of its plugins has no name. Give each a name and a source.")
    description, source = _text(entry, "description"), entry.get("source")
    if path := _text(entry, "source"):
        places = (root / plugin_root / path, root / path)
        if not (place := next((each for each in places if is_inside(root, each) and each.is_dir()), None)):
            raise Invalid(f"The source of {name[:80]!r} is not a folder in the marketplace. Correct it.")
        return Offer(name, description, os.path.relpath(real(place), root))
    repository = _text(source, "repo") or _text(source, "url")
    url = (
        f"https://github.com/{repository}.git" if re.fullmatch(r"[\w-]+/[\w.-]+", repository) else repository
    )
    if not _REMOTE.fullmatch(url):
        raise Invalid(
            f"{name[:80]!r} is not in a remote git repository. Get it yourself, and add its folder."
        )
    return Offer(name, description, _text(source, "path"), url, _text(source, "sha") or _text(source, "ref"))


def _text(keys: object, name: str) -> str:
    value = keys.get(name) if isinstance(keys, dict) else None
    return value.strip() if isinstance(value, str) and "\0" not in value else ""
