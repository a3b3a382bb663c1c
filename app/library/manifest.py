"""Which of the four layouts a plugin has, and where its parts are."""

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


@dataclass(frozen=True)
class BrokenFile:
    # Relative to the plugin's folder.
    path: str
    message: str


class Manifest:
    """One reading of a plugin's folder. Whatever is broken is collected in `problems`, never raised."""

    def __init__(self, folder: Path) -> None:
        self.root = real(folder)
        self.problems: list[BrokenFile] = []
        with self.noting(self.root):
            require_folder(folder)
        self.layout, self.file, self.keys = self._detect()

    def text(self, key: str) -> str:
        value = self.keys.get(key)
        return value.strip() if isinstance(value, str) else ""

    def template_places(self) -> list[Path]:
        return self._places("automations")

    def skill_places(self) -> list[Path]:
        return self._places("skills")

    def mcp_declarations(self) -> list[tuple[Path, dict[str, Any]]]:
        """Each JSON object that declares MCP servers, with the file that holds it."""
        if self.layout == "Agent Plugins":
            files = [self.root / "mcp.json"]
        elif isinstance(inline := self.keys.get("mcpServers"), dict) and not _is_path_list(inline):
            return [(self.file, inline), (self.root / ".mcp.json", self.json(self.root / ".mcp.json"))]
        else:
            files = self._places("mcpServers", default=".mcp.json")
        return [(file, self.json(file)) for file in files]

    def left_out(self) -> tuple[str, ...]:
        """The kinds of content that the plugin has and no run is given."""
        base, keys = self._own_corner()
        hooks = "hooks.json" if self.layout == "Copilot" else "hooks/hooks.json"
        places = {"hooks": hooks, "agents": "agents", "commands": "commands", "rules": "rules"}
        return tuple(
            kind for kind, place in places.items() if keys.get(kind) or os.path.lexists(base / place)
        )

    def json(self, file: Path) -> dict[str, Any]:
        if os.path.lexists(file):
            with self.noting(file):
                return read_json(require_file(self.root, file))
        return {}

    def children(self, folder: Path) -> list[Path]:
        with self.noting(folder):
            return sorted(folder.iterdir()) if require_inside(self.root, folder).is_dir() else []
        return []

    @contextmanager
    def noting(self, path: Path) -> Iterator[None]:
        """Record a failure against `path`, and carry on with the next file."""
        try:
            yield
        except Invalid as mistake:
            self._note(path, str(mistake).removeprefix(f"{path}: "))
        except OSError as error:
            self._note(path, f"It can't be read ({error.strerror}). Check its path and permissions.")

    def _note(self, path: Path, message: str) -> None:
        shown = os.fsencode(os.path.relpath(path, self.root)).decode(errors="replace")
        self.problems.append(BrokenFile(shown, message))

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

    def _own_corner(self) -> tuple[Path, dict[str, Any]]:
        """The folder and the keys that hold what the Agent Plugins specification leaves to each client."""
        if self.layout != "Agent Plugins":
            return self.root, self.keys
        extensions = self.keys.get("extensions")
        keys = extensions.get(_NAMESPACE) if isinstance(extensions, dict) else None
        return self.root / _NAMESPACE, keys if isinstance(keys, dict) else {}

    def _places(self, key: str, default: str | None = None) -> list[Path]:
        """The default place, unless the manifest is exclusive, and then the manifest's own."""
        base, keys = self._own_corner()
        setting, exclusive = keys.get(key, []), False
        if isinstance(setting, dict):
            exclusive = _is_path_list(setting) and setting.get("exclusive") is True
            setting = setting.get("paths", [])
        places = [] if exclusive else [self.root / (default or key)]
        for path in setting if isinstance(setting, list) else [setting]:
            with self.noting(self.file):
                places.append(self._named_place(base, path, key))
        return list(dict.fromkeys(places))

    def _named_place(self, base: Path, path: object, key: str) -> Path:
        if not isinstance(path, str) or "\0" in path:
            raise Invalid(f"A path under {key!r} is not text. Write it like ./folder/.")
        place = Path(os.path.normpath(base / path))
        corner = "the plugin" if base == self.root else f"{base.name}/"
        if not (place.is_relative_to(base) and is_inside(self.root, place)):
            raise Invalid(f"The path {path[:80]!r} leads outside {corner}. Move what it names inside.")
        if not place.exists():
            raise Invalid(f"There is no {path[:80]!r} in {corner}. Correct the path under {key!r}.")
        return place


def _is_path_list(setting: dict[str, Any]) -> bool:
    return isinstance(setting.get("paths"), list)
