"""Finds which of a project's code imports a module, or names a file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from itertools import chain
from pathlib import PurePosixPath
from posixpath import commonprefix, dirname, join, normpath

from app.core.projects.files import ProjectFiles

MODULE = re.compile(r"\.(py|[cm]?[jt]sx?)$")
CODE = re.compile(rf"{MODULE.pattern}|\.(go|rs|java|kt|scala|groovy|rb|php|cs|swift|c|cc|cpp|vue|svelte)$")

_SCRIPT = re.compile(r"\.((ba|z)?sh|ps1|bat|awk|pl|lua|sql)$")
# Each begins with plain characters, which makes the search of a large project several times faster.
_PYTHON_IMPORT = r"(?:from \.*([\w.]*) import|import) (\([^()]*|[\w., *]+)"
_JAVASCRIPT_IMPORT = r"""(?:from|import|require)[ (]*["'](\.[^"'\n]*|[^"'\s/]+/[^"'\n]+)"""
# The key of a table is no path.
_QUOTED_PATH = r"""["'`](?<![\w)\]]\[.)([^\s"'`]++)["'`](?!:)"""


def holds_only_values(path: str, text: str) -> bool:
    """Returns whether a file is data, or a module with nothing but constants."""
    if MODULE.search(path):
        return not re.search(r"\b(def|class|lambda|function|import|require|from)\b|=>|\) *\{", text)
    return not (CODE.search(path) or _SCRIPT.search(path) or text.startswith("#!"))


class References:
    """Reads the code only when it is asked about. Imports are followed in Python and JavaScript."""

    def __init__(self, files: ProjectFiles, inline: Mapping[str, str] = {}) -> None:
        """`inline` is code that is in no file, under made-up paths."""
        self._files, self._inline = files, inline
        self.paths = [*filter(CODE.search, files.paths), *inline]

    def imports(self, path: str) -> set[str]:
        """Returns the project's modules that a file imports."""
        return self._imports.get(path, set())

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
            return {user for user, modules in self._imports.items() if path in modules}
        file = PurePosixPath(path)
        places = [file, *(folder for folder in file.parents[:-1] if folder not in self._code_folders)]
        return {user for place in places for user in self._quoting.get(place.name, ())}

    @cached_property
    def _imports(self) -> dict[str, set[str]]:
        modules = defaultdict[str, list[str]](list)
        for path in self.paths:
            for name in _names_of_module(path):
                modules[name].append(path)

        @cache
        def nearest(name: str, folder: str) -> str:
            return max(modules[name], key=lambda each: (commonprefix([each, folder]).count("/"), -len(each)))

        found = {}
        for path, text in self._texts():
            names, folder = filter(modules.get, _imported_names(path, text)), f"{dirname(path)}/"
            found[path] = {nearest(name, folder) for name in names} - {path}
        return found

    @cached_property
    def _quoting(self) -> dict[str, set[str]]:
        found = defaultdict[str, set[str]](set)
        for path, text in self._texts():
            for name in "/".join(re.findall(_QUOTED_PATH, text)).split("/"):
                found[name].add(path)
        return found

    @cached_property
    def _code_folders(self) -> set[PurePosixPath]:
        folders = map(PurePosixPath, set(map(dirname, self.paths)))
        return {each for folder in folders for each in (folder, *folder.parents)}

    def _texts(self) -> Iterable[tuple[str, str]]:
        return chain(self._files.texts(self.paths), self._inline.items())


def _imported_names(path: str, text: str) -> set[str]:
    if not path.endswith(".py"):
        # What does not start with a dot may start with an alias for any folder, as `@/` does.
        return {
            MODULE.sub(
                "", normpath(join("/", dirname(path), name)) if name[0] == "." else name.partition("/")[2]
            )
            for name in re.findall(_JAVASCRIPT_IMPORT, text)
        }
    names = set()
    for package, listed in re.findall(_PYTHON_IMPORT, text):
        for name in re.findall(r"(?<!\bas )\b\w[\w.]*|\*", listed):
            parts = f"{package}.{name}".lstrip(".").split(".")
            names |= {".".join(parts[:end]) for end in range(1, len(parts) + 1)}
    return names


def _names_of_module(path: str) -> list[str]:
    """Returns each end of a module's path, since Python may search any folder, and an alias stand for any."""
    stem, is_python = MODULE.sub("", f"/{path}"), path.endswith(".py")
    whole = stem.removesuffix("/__init__" if is_python else "/index")
    parts = whole.split("/")
    ends = [("." if is_python else "/").join(parts[start:]) for start in range(1, len(parts))]
    return ends if is_python else [stem, whole or "/", *ends]
