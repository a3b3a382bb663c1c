"""Finds a project's lock files, reads their versions, and knows the commands that update each."""

import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import basename, dirname

from app.core.projects.compiled_commands import go_modules
from app.core.projects.files import Folder
from app.core.projects.recipes import Recipe

WAIT_DAYS = 3
# A project or a user that has chosen how long releases wait keeps that choice.
OWN_WAIT = re.compile(r"(?i)min(imum)?[-_]?release[-_]?age|minimal_?age_?gate|exclude[-_]newer(?!.package)")

Versions = dict[str, set[str]]


@dataclass(frozen=True)
class Manager:
    """A row of managers.toml. Its commands install nothing, and its patterns find a name and a version."""

    program: str
    update: str
    # How one package is named to `update`, and how all are.
    package: str = "{name}"
    everything: str = ""
    locks: Sequence[str] = ()
    # Text that tells its lock file from another's of the same name.
    marked_by: str = ""
    locked: str = r'^name = "(.+)"\nversion = "(.+)"'
    manifests: Sequence[str] = ()
    # Variables that pass over young releases, and the first version of the program that knows them.
    wait: str = ""
    waits_from: str = ""
    # Whether they end up in the lock file, and lower the young versions that were locked before.
    needs_second_pass: bool = False
    # Prints the latest releases, whatever the ranges in the manifests.
    outdated: str = ""
    latest: str = r'"([^"]+)": \[?\s*\{[^}]*?"latest": "(\d[^"]*)"'


_ROWS = tomllib.loads(Path(__file__).with_name("managers.toml").read_text("utf-8"))
MANAGERS = {name: Manager(**row) for name, row in _ROWS.items()}
PINS = MANAGERS["pins"]


@dataclass(frozen=True, eq=False)
class Lock:
    manager: Manager
    folder: Folder
    name: str
    # As the setup command calls it.
    program: str

    @property
    def path(self) -> str:
        return self.folder.locate(self.name)

    @property
    def manifests(self) -> list[str]:
        """The paths of its own manifest and those of a workspace's members."""
        found = (path for path in self.folder.sample if basename(path) in self.manager.manifests)
        return [self.folder.locate(path) for path in found if not re.search(r"\btests?/|fixtures", path)]


def locks_for(setup: str | None, folder: Folder) -> list[Lock]:
    """Returns the lock files that a setup command installs from, since only those reach the tests."""
    found: list[Lock] = []
    for step in Recipe(setup or "", folder).calls:
        if re.match(r"(uv )?pip3? install", step.line):
            found += (lock for name in step.values("-[rc]") for lock in _pins(step.folder, name))
        elif not step.line.startswith("uv venv"):
            program = shlex.join(step.launcher + step.words[:1]) if "npx" in step.launcher else step.program
            found += (
                replace(lock, program=program) for lock in _locks(step.folder) if lock.program == step.program
            )
    if not (found or "pip install" in (setup or "")):
        found += _locks(folder)
    return list({lock.path: lock for lock in found}.values())


def versions_in(text: str, pattern: str) -> Versions:
    found: Versions = {}
    for name, version in re.findall(pattern, text, re.MULTILINE):
        found.setdefault(name, set()).add(version)
    return found


def rank(version: str) -> tuple[list[int], bool, list[int]]:
    """Orders versions well enough to tell a step up from a step down."""
    release, *rest = re.split(r"(?=[^\d.])", version, maxsplit=1)
    numbers, later = ([int(each) for each in re.findall(r"\d+", part)] for part in (release, "".join(rest)))
    return numbers, not re.match(r"-|a|b|rc|dev", "".join(rest)), later


def widened(manifest: str, name: str, version: str) -> str:
    """Returns a manifest whose range for the package starts at this version, in the style that it had."""
    spelt = "[-_.]".join(map(re.escape, re.split(r"[-_.]", name)))
    as_key = rf"""(?:^\s*|[{{,] *)["']?{spelt}["']? *[:=] *(?:\{{[^}}\n]*?version *= *)?["']?(?![^"'\n]*/)"""
    as_table = rf"""dependencies\.{spelt}\]\n(?:\w.*\n)*?version *= *["']"""
    as_requirement = rf"""["']{spelt}(?:\[[^\]]*\])? *\(?(?=[<>=!~])"""
    declared = rf"""(?im)({as_key}|{as_table}|{as_requirement})(\^|~=?|==?|(?=[<>!\d]))([^"';)\r\n]*)"""

    def replacement(found: re.Match[str]) -> str:
        return found[1] + (found[2] or ("" if found[3][0].isdigit() else ">=")) + version

    return re.sub(declared, replacement, manifest)


def _locks(start: Folder) -> Iterator[Lock]:
    for member in go_modules(start) or ["."]:
        for manager in MANAGERS.values():
            folder = (start / member).nearest(*manager.locks) or start
            for name in filter(folder.has, manager.locks):
                if manager.marked_by in (folder.text(name) or manager.marked_by):
                    yield Lock(manager, folder, name, manager.program)


def _pins(start: Folder, path: str, depth: int = 5) -> Iterator[Lock]:
    """Yields a requirements file that pins versions, after those that it includes."""
    folder, text = start / dirname(path), start.text(path)
    for included in re.findall(r"(?m)^-[rc] *(\S+)", text) if depth else ():
        yield from _pins(folder, included, depth - 1)
    if versions_in(text, PINS.locked):
        yield Lock(PINS, folder, basename(path), "pip")
