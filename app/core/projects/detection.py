"""Detects a project's setup and check commands from its files, running nothing."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from app.core.projects import python_commands
from app.core.projects.commands import DetectedCommands, HasProgram, lacking, run_in
from app.core.projects.compiled_commands import GRADLE_FILES, cargo, go, java
from app.core.projects.files import MAX_FOLDERS, Folder, ProjectFiles
from app.core.projects.node_commands import LOCKS, node
from app.core.projects.recipes import Recipe


@dataclass(frozen=True)
class Language:
    suffixes: tuple[str, ...]
    runners: str  # matches a Makefile's recipe that does what the detected check does
    detect: Callable[[Folder, HasProgram], DetectedCommands | None]


PYTHON = Language(
    (".py",),
    r"py\.?test|unittest|\b[tn]ox\b|(manage|setup)\.py test|hatch|coverage run|nose",
    python_commands.python,
)
RUST = Language((".rs",), r"cargo", cargo)
GO = Language((".go",), r"\bgo\W* test|gotest|ginkgo", go)
JAVA = Language((".java", ".kt", ".scala", ".groovy"), r"mvn|gradle", java)
JAVASCRIPT = Language((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".vue"), r"\b(p?npm|yarn|bun)\b", node)
LANGUAGES = (PYTHON, RUST, GO, JAVA, JAVASCRIPT)

_MAX_PROJECTS_BELOW = 3
# A run puts only the programs of its own folder on PATH.
_OWN_PATH = 'PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH"'
_DEPENDENCY_FILES = (
    "pyproject.toml setup.py setup.cfg uv.lock uv.toml poetry.lock pdm.lock pdm.toml Pipfile* "
    "*requirements*.txt *requirements*.pip requirements*/*.txt requirements*/*.pip *constraints*.txt "
    "Cargo.toml Cargo.lock go.mod go.sum go.work go.work.sum pom.xml gradle.lockfile libs.versions.toml "
    "package.json pnpm-workspace.yaml .npmrc .yarnrc.yml"
)


def detect_commands(files: ProjectFiles, *, subfolder: str, has_program: HasProgram) -> DetectedCommands:
    """Returns the subfolder's own commands, or those of a project above it, or else of those below it."""
    start = Folder(files) / subfolder.strip("/")
    for folder in start.upwards():
        if found := _commands_in(folder, has_program):
            way = start.way_to(folder)
            setup, check = (each and run_in(way, each) for each in (found.setup, found.check))
            return replace(found, setup=setup, check=check, lint=_lint_in(way, found.lint))
    return python_commands.loose_tests(start, has_program) or _commands_below(start, has_program)


def is_dependency_file(path: str) -> bool:
    """Returns whether the file is a manifest or a lock file, so that an edit calls for setup again."""
    patterns = (*_DEPENDENCY_FILES.split(), *GRADLE_FILES, *LOCKS)
    return any(PurePosixPath(path).match(pattern) for pattern in patterns)


def _commands_below(start: Folder, has_program: HasProgram) -> DetectedCommands:
    """Joins the commands of the few projects directly below, such as `backend` and `frontend`."""
    found = {
        name: commands
        for name in start.main_folders[:MAX_FOLDERS]
        if (commands := _commands_in(start / name, has_program)) and commands.check
    }
    if not 0 < len(found) <= _MAX_PROJECTS_BELOW:
        return DetectedCommands()

    def joined(commands: Iterable[str | None]) -> str | None:
        return " && ".join(filter(None, commands)) or None

    return DetectedCommands(
        " and ".join(dict.fromkeys(each.tool or "" for each in found.values())),
        joined(each.setup and _inside(f"./{name}", each.setup) for name, each in found.items()),
        joined(each.check and _inside(f"./{name}", each.check) for name, each in found.items()),
        tuple(dict.fromkeys(program for each in found.values() for program in each.missing)),
        joined(_lint_in(f"./{name}", each.lint) for name, each in found.items()),
    )


def _inside(way: str, command: str) -> str:
    needs_path = re.match(r"pytest|python|vitest|jest|mocha|ava", command.rpartition("&& ")[2])
    return f"({run_in(way, f'export {_OWN_PATH} && {command}' if needs_path else command)})"


def _lint_in(way: str, lint: str | None) -> str | None:
    """Returns the lint command of another folder, with ` && ` still only between its tools."""
    if way == "." or not lint:
        return lint
    return " && ".join(f"(cd {shlex.quote(way)}; {_OWN_PATH} {each})" for each in lint.split(" && "))


def _commands_in(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    found = {each: commands for each in LANGUAGES if (commands := each.detect(folder, has_program))}
    # A Rust extension is tested from Python, where it has such tests.
    if PYTHON in found and found[PYTHON].check and "extension-module" in folder.text("Cargo.toml"):
        found.pop(RUST, None)

    def weight(language: Language) -> tuple[bool, int]:
        return bool(found[language].check), sum(path.endswith(language.suffixes) for path in folder.sample)

    language = max(found, key=weight, default=None)
    return _with_makefile(found[language] if language else None, language, folder, has_program)


def _with_makefile(
    found: DetectedCommands | None, language: Language | None, folder: Folder, has_program: HasProgram
) -> DetectedCommands | None:
    """Takes the Makefile's test target as the check, unless it only wraps the one that was found."""
    recipes = {
        target: "\n".join(line for task in Recipe(f"make {target}", folder).tasks[:1] for line in task.lines)
        for target in ("test", "tests", "check")
    }
    target = next((target for target, recipe in recipes.items() if recipe), None)
    if target is None:
        return found
    if found and found.check and language:
        # Beside a test runner, `check` usually lints; and containers are out of a run's reach.
        adds_nothing = re.search(
            rf"(?i){language.runners}|docker|podman|\bmake\b|^(\$|test\b)", recipes[target]
        )
        if adds_nothing or target == "check" or not has_program("make"):
            return found
    found = found or DetectedCommands("Make")
    return replace(found, check=f"make {target}", missing=found.missing + lacking(has_program, "make"))
