"""Makes a lint command from the linters and type checkers that a project installs."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from app.core.projects.jobs import Jobs

# Options with which a linter writes files or installs packages.
_WRITING = r"--(fix|write|apply|unsafe|add-|install-types|non-interactive|cache$|emitDecl)|-w$"
# A command with one of these cannot be made into one that only reads.
_UNUSABLE = r"\$| (-[bo]|--(build|watch|out(put-file|[A-Z]\w+)|\w+-report|junit-xml|fix-type|verifytypes))\b"


@dataclass(frozen=True)
class Linter:
    package: str  # for Go and Rust, the program that the host must have
    command: str
    read_only: str = ""  # the options of which it needs one, or it may write
    arguments: str | None = None  # where the project's CI gives none; None then leaves it out


PYTHON = (
    Linter("ruff", "ruff check", "--no-fix", "."),
    Linter("ruff", "ruff format", "--check"),
    Linter("flake8", "flake8", "", "--extend-exclude=.venv"),
    Linter("pylint", "pylint"),
    Linter("black", "black", "--check"),
    Linter("isort", "isort", "--check-only"),
    Linter("mypy", "mypy", "", "."),
    Linter("pyright", "pyright", "", ""),
    Linter("basedpyright", "basedpyright", "", ""),
    Linter("ty", "ty check", "", ""),
)
JAVASCRIPT = (
    Linter("eslint", "eslint", "", "."),
    Linter("@biomejs/biome", "biome lint", "", "."),
    Linter("@biomejs/biome", "biome check"),
    Linter("@biomejs/biome", "biome ci"),
    Linter("oxlint", "oxlint", "", ""),
    Linter("xo", "xo", "", ""),
    Linter("standard", "standard", "", ""),
    Linter("stylelint", "stylelint"),
    Linter("prettier", "prettier", "--check -c --list-different -l"),
    Linter("typescript", "tsc", "--noEmit", ""),
    Linter("vue-tsc", "vue-tsc", "--noEmit"),
)
GO = (Linter("go", "go vet"), Linter("golangci-lint", "golangci-lint run", "--fix=false"))
RUST = (Linter("cargo-clippy", "cargo clippy"), Linter("cargo-fmt", "cargo fmt", "--check"))


def lint_commands(linters: Iterable[Linter], jobs: Jobs, **arguments: str | None) -> dict[str, Linter]:
    """Each linter's commands, as the project's CI runs it. A keyword overrides a row's arguments."""
    found: dict[str, Linter] = {}
    for linter in linters:
        start, runs = linter.command.split(), rf"{linter.command}(?= |$)(?!.*({_UNUSABLE}))"
        steps = [step for step in jobs.first_that_runs(runs) if re.match(runs, step.line)]
        given = [list(step.words[len(start) :]) for step in steps if "&&" not in step.line]
        if not given and (usual := arguments.get(linter.command, linter.arguments)) is not None:
            given = [usual.split()]
        for words in given:
            kept = [word for word in words if not re.match(_WRITING, word)]
            safe = linter.read_only.split()
            kept = kept if set(safe) & set(kept) else safe[:1] + kept
            # Only the shell would expand a wildcard for Python's linters.
            quoted = [word if re.fullmatch(r"[\w./-]*\*[\w.]*", word) else shlex.quote(word) for word in kept]
            found[" ".join([*start, *quoted])] = linter
    return found
