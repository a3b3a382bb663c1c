"""Reads a plugin's manifest in any of its four layouts, and a marketplace's list of plugins."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from app.core.problems import Invalid
from app.library.files import is_inside, read_json, real, require_file, require_folder, require_inside

Layout = Literal["Agent Plugins", "OpenPlugin", "Claude", "Copilot"]

_SCHEMA = re.compile(r"https://agent-plugins\.org/schemas/[^/]+/plugin\.schema\.json")
_NAMESPACE = "com.github.copilot"
# Where any of the layouts keeps what no run is given.
_LEFT_OUT = {
    "hooks": ("hooks.json", "hooks/hooks.json"),
    "agents": ("agents",),
    "commands": ("commands",),
    "rules": ("rules",),
}
_FOLDERS = (".", ".plugin", ".github/plugin", ".claude-plugin")
# A marketplace is someone else's text, so it may not point git at this machine's own folders.
_REMOTE = re.compile(r"(https://|ssh://|git@)\S+")


@dataclass(frozen=True)
class BrokenFile:
    # Relative to the plugin's folder.
    path: str
    message: str


class Manifest:
    """A plugin's manifest, read once. Whatever is broken is collected in `problems`, and never raised."""

    def __init__(self, folder: Path) -> None:
        self.root = real(folder)
        self.problems: list[BrokenFile] = []
        with self.recording_problems(self.root):
            require_folder(folder)
        self.layout, self.file, self.keys = self._detect()

    def text(self, key: str) -> str:
        return _text(self.keys, key)

    def mcp_declarations(self) -> list[tuple[Path, dict[str, Any]]]:
        """Returns each JSON object that declares MCP servers, with the file that holds it."""
        if self.layout == "Agent Plugins":
            files = [self.root / "mcp.json"]
        elif isinstance(inline := self.keys.get("mcpServers"), dict) and not _is_path_list(inline):
            return [(self.file, inline), (self.root / ".mcp.json", self.json(self.root / ".mcp.json"))]
        else:
            files = self.paths_for("mcpServers", default=".mcp.json")
        return [(file, self.json(file)) for file in files]

    def left_out(self) -> tuple[str, ...]:
        """Returns the kinds of content that the plugin has and that Dawnrun gives to no run."""
        base, keys = self._client_section()
        return tuple(
            kind
            for kind, names in _LEFT_OUT.items()
            if keys.get(kind)
            or any(os.path.lexists(top / name) for top in (base, self.root) for name in names)
        )

    def json(self, file: Path) -> dict[str, Any]:
        if os.path.lexists(file):
            with self.recording_problems(file):
                return read_json(require_file(self.root, file))
        return {}

    def children(self, folder: Path) -> list[Path]:
        with self.recording_problems(folder):
            return sorted(folder.iterdir()) if require_inside(self.root, folder).is_dir() else []
        return []

    @contextmanager
    def recording_problems(self, path: Path) -> Iterator[None]:
        """Records a failure in the block as a problem of `path`, and suppresses it."""
        try:
            yield
        except Invalid as mistake:
            self.problems.append(self.broken(path, str(mistake).removeprefix(f"{path}: ")))
        except OSError as error:
            cause = f"It can't be read ({error.strerror}). Check its path and permissions."
            self.problems.append(self.broken(path, cause))

    def broken(self, path: Path, message: str) -> BrokenFile:
        return BrokenFile(os.fsencode(os.path.relpath(path, self.root)).decode(errors="replace"), message)

    def _detect(self) -> tuple[Layout, Path, dict[str, Any]]:
        at_root = self.root / "plugin.json"
        keys = self.json(at_root)
        if _SCHEMA.fullmatch(str(keys.get("$schema"))):
            return "Agent Plugins", at_root, keys
        if os.path.lexists(file := self.root / ".plugin" / "plugin.json"):
            return "OpenPlugin", file, self.json(file)
        if os.path.lexists(file := self.root / ".claude-plugin" / "plugin.json"):
            return "Claude", file, self.json(file)
        return "Claude" if ".claude" in self.root.parts else "Copilot", at_root, keys

    def _client_section(self) -> tuple[Path, dict[str, Any]]:
        """Returns the folder and the keys for what the Agent Plugins specification leaves to each client."""
        if self.layout != "Agent Plugins":
            return self.root, self.keys
        extensions = self.keys.get("extensions")
        keys = extensions.get(_NAMESPACE) if isinstance(extensions, dict) else None
        return self.root / _NAMESPACE, keys if isinstance(keys, dict) else {}

    def paths_for(self, key: str, default: str | None = None) -> list[Path]:
        """Returns the default path for `key`, unless the manifest excludes it, then the manifest's paths."""
        base, keys = self._client_section()
        setting, exclusive = keys.get(key, []), False
        if isinstance(setting, dict):
            exclusive = _is_path_list(setting) and setting.get("exclusive") is True
            setting = setting.get("paths", [])
        places = [] if exclusive else [self.root / (default or key)]
        for path in setting if isinstance(setting, list) else [setting]:
            with self.recording_problems(self.file):
                places.append(self._checked_path(base, path, key))
        return list(dict.fromkeys(places))

    def _checked_path(self, base: Path, path: object, key: str) -> Path:
        if not isinstance(path, str) or "\0" in path:
            raise Invalid(f"A path under {key!r} is not text. Write it like ./folder/.")
        place = Path(os.path.normpath(base / path))
        where = "the plugin" if base == self.root else f"{base.name}/"
        if not (place.is_relative_to(base) and is_inside(self.root, place)):
            raise Invalid(f"The path {path[:80]!r} leads outside {where}. Move what it names inside.")
        if not place.exists():
            raise Invalid(f"There is no {path[:80]!r} in {where}. Correct the path under {key!r}.")
        return place


def _is_path_list(setting: dict[str, Any]) -> bool:
    return isinstance(setting.get("paths"), list)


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
