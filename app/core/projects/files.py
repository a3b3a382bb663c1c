"""Read a project's committed files, however broken they are."""

import ast
import configparser
import json
import posixpath
import tomllib
from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any, Protocol

import yaml

MAX_FOLDERS = 200
# What is in these says little about the project itself.
_ASIDE = {"doc", "docs", "example", "examples", "node_modules", "static", "third_party", "vendor", "website"}

Table = dict[str, Any]


class ProjectFiles(Protocol):
    """The committed files of a branch. Paths are POSIX, and relative to the repository's top."""

    def names(self, folder: str) -> Collection[str]:
        """The entries directly in a folder ("" is the top); none if there is no such folder."""

    def text(self, path: str) -> str | None: ...

    @property
    def paths(self) -> Collection[str]:
        """All of its files."""

    def texts(self, paths: Collection[str]) -> Iterable[tuple[str, str]]:
        """Each of these files that exists, with its text. For many, it is far quicker than `text`."""


@dataclass(frozen=True)
class Folder:
    """One folder of a project. A file that is absent reads as empty."""

    files: ProjectFiles
    path: str = ""

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.files, self.locate(name))

    def locate(self, name: str) -> str:
        """The path from the repository's top."""
        path = posixpath.normpath(posixpath.join(self.path, name))
        return "" if path == "." else path

    @cached_property
    def names(self) -> list[str]:
        return [] if _outside(self.path) else sorted(self.files.names(self.path))

    def has(self, *names: str) -> bool:
        return any(name in self.names for name in names)

    def holds(self, path: str) -> bool:
        above, name = posixpath.split(posixpath.normpath(path))
        return (self / above).has(name)

    def text(self, name: str) -> str:
        path = self.locate(name)
        return "" if _outside(path) else plain(self.files.text(path))

    def upwards(self) -> list["Folder"]:
        """This folder, then each one above it."""
        above = Folder(self.files, posixpath.dirname(self.path))
        return [self] if above.path == self.path else [self, *above.upwards()]

    def nearest(self, *names: str) -> "Folder | None":
        """The first folder, from here upwards, that has one of the names."""
        return next((folder for folder in self.upwards() if folder.has(*names)), None)

    def workspace_root(self, patterns_of: Callable[["Folder"], list[str]]) -> "Folder":
        """The folder above whose patterns list this one as a member, or else this one. `!` excludes."""
        for above in self.upwards()[1:]:
            found = [
                each for each in patterns_of(above) if fnmatchcase(self.path, above.locate(each.lstrip("!")))
            ]
            if found and not any(each.startswith("!") for each in found):
                return above
        return self

    def below_with(self, name: str) -> list["Folder"]:
        """The folders below this one that have a file of this name."""
        return [self / posixpath.dirname(path) for path in self.sample if path.endswith(f"/{name}")]

    def way_to(self, other: "Folder") -> str:
        return posixpath.relpath(f"/{other.path}", f"/{self.path}")

    @property
    def main_folders(self) -> list[str]:
        """The names that may be folders, without documentation and the like."""
        return [name for name in self.names if "." not in name and name not in _ASIDE]

    @cached_property
    def sample(self) -> list[str]:
        """Relative paths of the entries in the shallowest folders, without documentation and the like."""
        found: list[str] = []
        waiting = deque([""])
        for _ in range(MAX_FOLDERS):
            if not waiting:
                break
            below = waiting.popleft()
            folder = self / below
            found += [posixpath.join(below, name) for name in folder.names]
            waiting += [posixpath.join(below, name) for name in folder.main_folders]
        return found


def _outside(path: str) -> bool:
    return path.partition("/")[0] == ".." or path.startswith("/")


def plain(text: str | None) -> str:
    """The text without a byte order mark or Windows line ends."""
    return (text or "").removeprefix("\ufeff").replace("\r\n", "\n")


@lru_cache(maxsize=8)
def from_toml(text: str) -> Table:
    return _parsed(tomllib.loads, text)


def from_json(text: str) -> Table:
    return _parsed(json.loads, text)


@lru_cache(maxsize=32)
def from_yaml(text: str) -> Table:
    """Every scalar stays a string."""
    return _parsed(lambda text: yaml.load(text, yaml.BaseLoader), text)


def from_python(text: str) -> list[ast.AST]:
    """Every node of the source."""
    try:
        return list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def from_ini(text: str) -> Table:
    def sections(text: str) -> Table:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(text)
        return {name: dict(parser[name]) for name in parser.sections()}

    return _parsed(sections, text)


def _parsed(parse: Callable[[str], object], text: str) -> Table:
    try:
        return table(parse(text))
    except (ValueError, RecursionError, configparser.Error, yaml.YAMLError):
        return {}


def value(data: object, *keys: str) -> object:
    """What is under the nested keys, or None."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def table(data: object, *keys: str) -> Table:
    return found if isinstance(found := value(data, *keys), dict) else {}


def items(data: object, *keys: str) -> list[object]:
    return found if isinstance(found := value(data, *keys), list) else []


def string(data: object, *keys: str) -> str:
    return found if isinstance(found := value(data, *keys), str) else ""


def strings(data: object, *keys: str) -> list[str]:
    return [each for each in items(data, *keys) if isinstance(each, str)]
