"""Detects which of the four layouts a plugin has, and finds its templates, skills and MCP servers."""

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
        value = self.keys.get(key)
        return value.strip() if isinstance(value, str) else ""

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
