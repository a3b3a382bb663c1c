"""Commands for Cargo, Go, Maven and Gradle.

Setup never fails on source that does not compile, since that is for the check to find. Maven and
Gradle download some of what they need only while they test, so their setup is one try of the tests.
"""

import re
import shlex
from xml.etree import ElementTree

from app.core.projects.commands import DetectedCommands, HasProgram, Jobs, Linter, lacking, lint_commands
from app.core.projects.files import Folder, from_toml, table

GO_LINTERS = (Linter("go", "go vet"), Linter("golangci-lint", "golangci-lint run", "--fix=false"))
RUST_LINTERS = (Linter("cargo-clippy", "cargo clippy"), Linter("cargo-fmt", "cargo fmt", "--check"))
GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")


def cargo(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    if not folder.has("Cargo.toml"):
        return None
    manifest = from_toml(folder.text("Cargo.toml"))
    root = next(
        (each for each in folder.upwards() if "workspace" in from_toml(each.text("Cargo.toml"))), folder
    )
    setup = "cargo fetch --locked" if folder.has("Cargo.lock") or root.has("Cargo.lock") else "cargo fetch"
    # At the top of a workspace that is also a package, Cargo tests that package alone.
    members = table(manifest, "workspace")
    whole = "package" in manifest and "members" in members and "default-members" not in members
    # Otherwise a known failure in one target would keep the others from running.
    check = "cargo test --no-fail-fast" + (" --workspace" if whole else "")
    lint = _lint(RUST_LINTERS, folder, has_program)
    return DetectedCommands("Cargo", setup, check, lacking(has_program, "cargo"), lint)


def go(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    module = folder.nearest("go.mod")
    if module and (module == folder or any(path.endswith(".go") for path in folder.sample)):
        packages = ["./..."]
    elif used := go_modules(folder):
        packages = [f"{path.rstrip('/')}/..." for path in used]
    else:
        return None
    setup = None if module and (module / "vendor").has("modules.txt") else "go mod download"
    check, lint = shlex.join(["go", "test", *packages]), _lint(GO_LINTERS, folder, has_program)
    return DetectedCommands("Go", setup, check, lacking(has_program, "go"), lint)


def go_modules(workspace: Folder) -> list[str]:
    return re.findall(r'(?m)^[ \t]*(?:use[ \t(]*)?"?(\.[^\s")]*)', workspace.text("go.work"))


def java(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    if folder.has("pom.xml"):
        return _maven(folder, has_program)
    if not folder.has(*GRADLE_FILES):
        return None
    program, missing = _wrapper_or("gradle", "gradlew", folder, has_program)
    check = f"{program} --no-daemon test"
    return DetectedCommands("Gradle", f"{check} --quiet --continue || true", check, missing)


def _maven(folder: Folder, has_program: HasProgram) -> DetectedCommands:
    root = folder
    for above in folder.upwards()[1:]:
        if root in maven_modules(above):
            root = above
    program, missing = _wrapper_or("mvn", "mvnw", folder, has_program)
    # A module's siblings are built from the worktree, not taken from an earlier install.
    module = (
        ["-f", f"{folder.way_to(root)}/pom.xml", "-pl", root.way_to(folder), "-am"] if root != folder else []
    )
    check = shlex.join([program, "-B", *module, "test"])
    return DetectedCommands("Maven", f"{check} --quiet --fail-never", check, missing)


def maven_modules(folder: Folder) -> list[Folder]:
    try:
        modules = ElementTree.fromstring(folder.text("pom.xml").strip()).iterfind(".//{*}module")
    except (ElementTree.ParseError, ValueError):
        return []
    return [folder / (module.text or "").strip().removesuffix("pom.xml") for module in modules]


def _lint(known: tuple[Linter, ...], folder: Folder, has_program: HasProgram) -> str | None:
    installed = [linter for linter in known if has_program(linter.package)]
    return " && ".join(lint_commands(installed, Jobs(folder))) or None


def _wrapper_or(
    program: str, wrapper: str, folder: Folder, has_program: HasProgram
) -> tuple[str, tuple[str, ...]]:
    """Returns the program to run, and what the host lacks for it."""
    if holder := folder.nearest(wrapper):
        return f"{folder.way_to(holder)}/{wrapper}", lacking(has_program, "java")
    return program, lacking(has_program, program)
