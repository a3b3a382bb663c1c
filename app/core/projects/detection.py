"""Detect a project's setup and check commands from its files, running nothing."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from app.core.projects import compiled_commands, node_commands, python_commands
from app.core.projects.commands import DetectedCommands, HasProgram, lacking, run_in
from app.core.projects.files import MAX_FOLDERS, Folder, ProjectFiles
from app.core.projects.makefiles import Makefile

__all__ = ["DetectedCommands", "ProjectFiles", "detect_commands", "is_dependency_file"]


@dataclass(frozen=True)
class Language:
    suffixes: tuple[str, ...]
    runners: str  # matches a Makefile's recipe that does what the detected check does


@dataclass(frozen=True)
class Tool:
    language: Language
    detect: Callable[[Folder, HasProgram], DetectedCommands | None]
    dependency_files: tuple[str, ...]


PYTHON = Language((".py",), r"py\.?test|unittest|\b[tn]ox\b|(manage|setup)\.py test|hatch|coverage run|nose")
JAVASCRIPT = Language((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".vue"), r"\b(npm|pnpm|yarn|bun)\b")
RUST = Language((".rs",), r"cargo")
GO = Language((".go",), r"\bgo\W* test|gotest|ginkgo")
JAVA = Language((".java", ".kt", ".scala", ".groovy"), r"mvn|gradle")

_MAX_PROJECTS_BELOW = 3
_PIP_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "*requirements*.pip")
_PIP_FILES_TOO = ("requirements*/*.txt", "requirements*/*.pip", "*constraints*.txt", "Pipfile*")
_NODE_FILES = ("package.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc.yml", *node_commands.LOCKS)
_GRADLE_FILES = (*compiled_commands.GRADLE_FILES, "gradle.lockfile", "libs.versions.toml")

# Within a language, the first row that recognises the folder is taken.
TOOLS = (
    Tool(PYTHON, python_commands.uv, ("uv.lock", "uv.toml")),
    Tool(PYTHON, python_commands.poetry, ("poetry.lock",)),
    Tool(PYTHON, python_commands.pip, _PIP_FILES + _PIP_FILES_TOO),
    Tool(RUST, compiled_commands.cargo, ("Cargo.toml", "Cargo.lock")),
    Tool(GO, compiled_commands.go, ("go.mod", "go.sum", "go.work", "go.work.sum")),
    Tool(JAVA, compiled_commands.maven, ("pom.xml",)),
    Tool(JAVA, compiled_commands.gradle, _GRADLE_FILES),
    Tool(JAVASCRIPT, node_commands.node, _NODE_FILES),
)


def detect_commands(files: ProjectFiles, *, subfolder: str, has_program: HasProgram) -> DetectedCommands:
    """The commands to run in the subfolder: its own, or those of a project above it, or else below it."""
    start = Folder(files) / subfolder.strip("/")
    for folder in start.upwards():
        if found := _commands_in(folder, has_program):
            way = start.way_to(folder)
            setup, check = (each and run_in(way, each) for each in (found.setup, found.check))
            return replace(found, setup=setup, check=check)
    return python_commands.loose_tests(start, has_program) or _commands_below(start, has_program)


def is_dependency_file(path: str) -> bool:
    """Whether the file is a manifest or a lock file, so that a change to it calls for setup again."""
    return any(PurePosixPath(path).match(pattern) for tool in TOOLS for pattern in tool.dependency_files)


def _commands_below(start: Folder, has_program: HasProgram) -> DetectedCommands:
    """The joined commands of the few projects directly below, such as `backend` and `frontend`."""
    found = {
        name: commands
        for name in start.main_folders[:MAX_FOLDERS]
        if (commands := _commands_in(start / name, has_program)) and commands.check
    }
    if not 0 < len(found) <= _MAX_PROJECTS_BELOW:
        return DetectedCommands()

    def inside(name: str, command: str) -> str:
        # A run puts only the programs of its own folder on PATH.
        needs_path = re.match(r"pytest|python|vitest|jest|mocha|ava", command.rpartition("&& ")[2])
        path = 'export PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH" && ' if needs_path else ""
        return f"({run_in(f'./{name}', path + command)})"

    return DetectedCommands(
        " and ".join(dict.fromkeys(each.tool or "" for each in found.values())),
        " && ".join(inside(name, each.setup) for name, each in found.items() if each.setup) or None,
        " && ".join(inside(name, each.check) for name, each in found.items() if each.check),
        tuple(dict.fromkeys(program for each in found.values() for program in each.missing)),
    )


def _commands_in(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    found: dict[Language, DetectedCommands] = {}
    for tool in TOOLS:
        if tool.language not in found and (commands := tool.detect(folder, has_program)):
            found[tool.language] = commands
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
    """Take the Makefile's test target as the check, unless it only wraps the one that was found."""
    makefile = Makefile.of(folder)
    recipes = {
        target: "\n".join(line for each in makefile.reached_from(target) for line in makefile.recipe(each))
        for target in ("test", "tests", "check")
    }
    target = next((target for target, recipe in recipes.items() if recipe), None)
    if target is None:
        return found
    if found and found.check and language:
        # Beside a test runner, `check` usually lints; and containers are out of a run's reach.
        adds_nothing = re.search(rf"(?i){language.runners}|docker|podman|\bmake\b|^\$", recipes[target])
        if adds_nothing or target == "check" or not has_program("make"):
            return found
    found = found or DetectedCommands("Make")
    return replace(found, check=f"make {target}", missing=found.missing + lacking(has_program, "make"))
