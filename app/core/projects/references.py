"""Finds which of a project's code imports a module, or names a file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from posixpath import commonprefix, dirname, join, normpath

from app.core.projects.files import ProjectFiles

MODULE = re.compile(r"\.(py|[cm]?[jt]sx?)$")
CODE = re.compile(rf"{MODULE.pattern}|\.(go|rs|java|kt|scala|groovy|rb|php|cs|swift|c|cc|cpp|vue|svelte)$")

_PYTHON_IMPORT = r"(?:\bfrom \.*([\w.]*) )?\bimport (\([^()]*|[\w., *]+)"
_JAVASCRIPT_IMPORT = r"""\b(?:from|import|require)[ (]*["'](\.[^"'\n]*)"""
# The key of a table is no path.
_QUOTED_PATH = r"""(?<![\w)\]]\[)["'`]([^\s"'`]+)["'`](?!:)"""


def holds_only_values(path: str, text: str) -> bool:
    """Returns whether a file is data, or a module with nothing but constants."""
    has_logic = re.search(r"\b(def|class|lambda|function|import|require|from)\b|=>|\) *\{", text)
    return not CODE.search(path) or bool(MODULE.search(path) and not has_logic)


class References:
    """Reads all of the code once. Imports are followed in Python and JavaScript."""

    def __init__(self, files: ProjectFiles) -> None:
        self._imported: dict[str, set[str]] = {}
        self._modules = defaultdict[str, list[str]](list)
        self._quoting = defaultdict[str, set[str]](set)
        for path, text in files.texts(CODE):
            self.add(path, text)
        self._code_folders = {folder for path in self.paths for folder in PurePosixPath(path).parents}

    @property
    def paths(self) -> list[str]:
        return list(self._imported)

    def add(self, path: str, text: str) -> None:
        self._imported[path] = _imported_names(path, text)
        for name in _names_of_module(path):
            self._modules[name].append(path)
        for name in "/".join(re.findall(_QUOTED_PATH, text)).split("/"):
            self._quoting[name].add(path)

    def imports(self, path: str) -> set[str]:
        """Returns the project's modules that a file imports. Of several with one name, it is the nearest."""

        def nearness(module: str) -> tuple[int, int]:
            return commonprefix([module, path]).count("/"), -len(module)

        found = (self._modules.get(name) for name in self._imported.get(path, ()))
        return {max(modules, key=nearness) for modules in found if modules} - {path}

    def reached_from(self, paths: Iterable[str]) -> set[str]:
        """Returns these files, and all that they import at any depth."""
        reached, waiting = set[str](), set(paths)
        while waiting:
            reached |= waiting
            waiting = {module for path in waiting for module in self.imports(path)} - reached
        return reached

    def users_of(self, path: str) -> set[str]:
        """Returns the code that imports a module, or that quotes a file's name or its folder of data."""
        if MODULE.search(path):
            return {user for user in self.paths if path in self.imports(user)}
        file = PurePosixPath(path)
        places = [file, *(folder for folder in file.parents[:-1] if folder not in self._code_folders)]
        return {user for place in places for user in self._quoting.get(place.name, ())}


def _imported_names(path: str, text: str) -> set[str]:
    if not path.endswith(".py"):
        relative = re.findall(_JAVASCRIPT_IMPORT, text)
        return {MODULE.sub("", normpath(join("/", dirname(path), name))) for name in relative}
    names = set()
    for package, listed in re.findall(_PYTHON_IMPORT, text):
        for name in re.findall(r"(?<!\bas )\b\w[\w.]*|\*", listed):
            parts = f"{package}.{name}".lstrip(".").split(".")
            names |= {".".join(parts[:end]) for end in range(1, len(parts) + 1)}
    return names


def _names_of_module(path: str) -> list[str]:
    """Python may search any folder, so each end of a module's path may be its name."""
    stem = MODULE.sub("", f"/{path}")
    if not path.endswith(".py"):
        return [stem, stem.removesuffix("/index") or "/"]
    parts = stem.removesuffix("/__init__").split("/")
    return [".".join(parts[start:]) for start in range(1, len(parts))]
