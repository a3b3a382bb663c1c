"""Finds a project's lock files, reads their versions, and knows the commands that update each."""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from posixpath import basename, dirname

from app.core.projects.files import Folder
from app.core.projects.recipes import Recipe

WAIT_DAYS = 3
# A project or a user that has chosen how long releases wait keeps that choice.
OWN_WAIT = re.compile(r"(?i)min(imum)?[-_]?release[-_]?age|minimal_?age_?gate|exclude[-_]newer(?!.package)")

Versions = dict[str, set[str]]


@dataclass(frozen=True)
class Manager:
    """A package manager's own commands. They change its files, and install nothing.

    Each pattern has two groups: a package's name, and a version.
    """

    program: str
    locks: tuple[str, ...]
    locked: str
    update_all: str
    update_some: str
    # How a package is named to `update_some`.
    package: str = "{name}"
    # A variable that passes over young releases, and the first version of the program that knows it.
    wait: str = ""
    waits_from: str = "0"
    # Takes the wait out of the lock file, and brings back the young versions that were locked before.
    tidy: str = ""
    # Prints the latest releases, whatever the ranges in the manifests.
    outdated: str = ""
    latest: str = ""
    manifests: tuple[str, ...] = ()


_IN_TOML = r'^name = "(.+)"\nversion = "(.+)"'
_IN_JSON = r'"([^"]+)": \[?\s*\{[^}]*?"latest": "(\d[^"]*)"'
_IN_YARN = r'^"?(@?[^@\s"]+)@.*:\n  version:? "?(\d[^"\n]*)'
_NPM = "{program} update --package-lock-only --ignore-scripts --no-audit --no-fund"
_PNPM = "{program} update --recursive --no-save --lockfile-only --ignore-scripts"
_YARN = '{program} %s --ignore-scripts --non-interactive --modules-folder "$(mktemp -d)"'
_GO_TIDY = "go mod tidy -e && if [ -d vendor ]; then go mod vendor; fi"

UV = Manager(
    program="uv",
    locks=("uv.lock",),
    locked=_IN_TOML,
    update_all="uv lock --upgrade",
    update_some="uv lock {packages}",
    package="--upgrade-package={name}",
    wait="UV_EXCLUDE_NEWER={date}",
    tidy="uv lock",
    outdated="uv tree --outdated --universal --depth 1",
    latest=r"([\w.-]+)(?:\[.*\])? v\S+ .*\(latest: v(\S+)\)",
    manifests=("pyproject.toml",),
)
POETRY = Manager(
    program="poetry",
    locks=("poetry.lock",),
    locked=_IN_TOML,
    update_all="poetry update --lock --no-interaction",
    update_some="poetry update --lock --no-interaction {packages}",
    wait=f"POETRY_SOLVER_MIN_RELEASE_AGE={WAIT_DAYS}",
    waits_from="2.4",
    outdated="poetry show --outdated --top-level --no-ansi",
    latest=r"^(\S+) +(?:\(!\) +)?\d\S* +(\d\S*)",
    manifests=("pyproject.toml",),
)
PINS = Manager(
    program="pip",
    locks=(),
    locked=r"^([\w.-]+)(?:\[.*\])? *== *(\d[\w.!+]*)",
    update_all="{update_pins} {lock}",
    update_some="{update_pins} {lock} {packages}",
    wait="UV_EXCLUDE_NEWER={date} PIP_UPLOADED_PRIOR_TO={date}",
    waits_from="26",
)
NPM = Manager(
    program="npm",
    locks=("npm-shrinkwrap.json", "package-lock.json"),
    locked=r'"(?:[^"]*node_modules/)?([^"]+)": \{\s*"version": "(\d[^"]*)"',
    update_all=_NPM,
    update_some=f"{_NPM} {{packages}}",
    wait="npm_config_before={date}",
    outdated="{program} outdated --json",
    latest=_IN_JSON,
    manifests=("package.json",),
)
PNPM = Manager(
    program="pnpm",
    locks=("pnpm-lock.yaml",),
    locked=r"^  '?/?(@?[^@\s']+)[@/](\d[^(:'_]*)",
    update_all=_PNPM,
    update_some=f"{_PNPM} {{packages}}",
    wait=" ".join(f"{each}_config_minimum_release_age={WAIT_DAYS * 24 * 60}" for each in ("npm", "pnpm")),
    waits_from="10.16",
    outdated="{program} outdated --recursive --format json",
    latest=_IN_JSON,
    manifests=("package.json", "pnpm-workspace.yaml"),
)
YARN = Manager(
    program="yarn",
    locks=("yarn.lock",),
    locked=_IN_YARN,
    update_all=_YARN % "upgrade",
    # `upgrade NAME` reaches only direct dependencies, but Yarn resolves again whatever its lock file lacks.
    update_some=f"sed -i.old {{packages}} yarn.lock && rm yarn.lock.old && {_YARN % 'install'}",
    package=r'-e\#^"*{name}@#,/^$/d',
    outdated="{program} outdated",
    latest=r"^(\S+) +\d\S* +\d\S* +(\d\S*)",
    manifests=("package.json",),
)
BERRY = replace(
    YARN,
    package="{name}",
    update_all="{program} up --recursive --mode=update-lockfile '**'",
    update_some="{program} up --recursive --mode=update-lockfile {packages}",
    wait=f"YARN_NPM_MINIMAL_AGE_GATE={WAIT_DAYS * 24 * 60}",
    waits_from="4.10",
    # It has no command that only looks.
    outdated="{program} up --mode=update-lockfile '**' && {program} info --all --name-only",
    latest=r"(@?[^@\s]+)@npm:(\d[\w.+-]*)",
)
CARGO = Manager(
    program="cargo",
    locks=("Cargo.lock",),
    locked=_IN_TOML,
    update_all="cargo update",
    update_some="cargo update {packages}",
    package="{name}@{old}",
    outdated="cargo update --dry-run --verbose",
    latest=r"(?:Unchanged|Updating) (\S+) v.*\((?:available|latest): v([^,)]+)",
    manifests=("Cargo.toml",),
)
GO = Manager(
    program="go",
    locks=("go.mod",),
    locked=r"^(?:require |\t)(\S+) v(\d\S*)(?: //.*)?$",
    update_all=f"go get -t -u ./... && {_GO_TIDY}",
    update_some=f"go get {{packages}} && {_GO_TIDY}",
    package="{name}@v{new}",
)
MANAGERS = (UV, POETRY, PNPM, YARN, NPM, CARGO, GO)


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
        return [
            self.folder.locate(path)
            for path in self.folder.sample
            if basename(path) in self.manager.manifests
            and not re.search(r"(^|/)(tests?|\w*fixtures\w*)/", path)
        ]


def locks_for(setup: str | None, folder: Folder) -> list[Lock]:
    """Returns the lock files that a setup command installs from, since only those reach the tests."""
    found = []
    for step in Recipe(setup or "", folder).calls:
        if re.match(r"(uv )?pip3? install", step.line):
            found += [
                lock for name in step.values("-[rc]|--requirement") for lock in _pins(step.folder, name)
            ]
        elif not step.line.startswith("uv venv"):
            program = shlex.join(step.launcher + step.words[:1]) if "npx" in step.launcher else step.program
            found += _locks_of(
                [each for each in MANAGERS if each.program == step.program], step.folder, program
            )
    if not (found or "pip install" in (setup or "")):
        found += _locks_of(MANAGERS, folder, None)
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


def _locks_of(managers: Collection[Manager], start: Folder, program: str | None) -> Iterator[Lock]:
    members = re.findall(r'(?m)^[ \t]*(?:use[ \t(]*)?"?(\.[^\s")]*)', start.text("go.work"))
    for manager in managers:
        for member in members if manager is GO and members else ["."]:
            if folder := (start / member).nearest(*manager.locks):
                name = next(filter(folder.has, manager.locks))
                berry = manager is YARN and (folder.has(".yarnrc.yml") or "__metadata:" in folder.text(name))
                yield Lock(BERRY if berry else manager, folder, name, program or manager.program)


def _pins(start: Folder, path: str, depth: int = 5) -> Iterator[Lock]:
    """Yields a requirements file that pins versions, after those that it includes."""
    folder, text = start / dirname(path), start.text(path)
    for included in re.findall(r"(?m)^-[rc] *(\S+)", text) if depth else ():
        yield from _pins(folder, included, depth - 1)
    if versions_in(text, PINS.locked):
        yield Lock(PINS, folder, basename(path), "pip")
