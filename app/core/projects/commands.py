"""What detection finds, and what all languages share: the jobs that CI runs, and how it calls linters."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from app.core.projects.files import Folder, from_yaml, items, string, table
from app.core.projects.recipes import Recipe
from app.core.projects.steps import Step

HasProgram = Callable[[str], bool]

_OTHER_JOBS = r"(?i)bench|speed|perf|release|publish|deploy|integration|e2e|downstream|nightly|fuzz|docs"
_LINT_TASKS = ("lint", "check", "typecheck", "type-check", "types", "typing", "mypy", "format:check")
_USUAL_TASKS = (
    "just test",
    "make test",
    "tox -e py",
    "nox -s test tests",
    *(f"{runner} {' '.join(_LINT_TASKS)}" for runner in ("just", "make", "run-s")),
    "tox -e ALL",
    "nox",
)
_BUILD = (
    r"(npm|pnpm|yarn|bun)( run)? (build|compile|generate|codegen)(:\w+)?"
    r"|(make|just) (generate|codegen)|python3? (?!setup)[\w/]*(build|gen|compile)\w*\.py"
)
# Options with which a linter writes files or installs packages.
_WRITING = r"--(fix|write|apply|unsafe|add-|install-types|non-interactive|cache$|emitDecl)|-w$"
# A command with one of these cannot be made into one that only reads.
_UNUSABLE = r"\$| (-[bo]|--(build|watch|out(put-file|[A-Z]\w+)|\w+-report|junit-xml|fix-type|verifytypes))\b"


@dataclass(frozen=True)
class DetectedCommands:
    tool: str | None = None
    setup: str | None = None
    check: str | None = None
    missing: tuple[str, ...] = ()  # programs that the commands need and the host lacks
    lint: str | None = None  # simple commands that change no file, joined by ` && `


def lacking(has_program: HasProgram, *programs: str) -> tuple[str, ...]:
    return tuple(program for program in programs if not has_program(program))


def run_in(folder: str, command: str) -> str:
    return command if folder == "." else f"cd {shlex.quote(folder)} && {command}"


class Jobs:
    """The steps that run in one folder, job by job."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    @cached_property
    def each(self) -> list[list[Step]]:
        recipes = [Recipe(script, Folder(self.folder.files)) for script in self._workflow_jobs()]
        recipes += [Recipe(task, self.folder) for task in _USUAL_TASKS]
        return [[step for step in recipe.calls if step.folder == self.folder] for recipe in recipes]

    def first_that_runs(self, runner: str) -> list[Step]:
        """The first job that has such a step."""
        return next((job for job in self.each if any(re.match(runner, step.line) for step in job)), [])

    def with_build(self, runner: str, check: str) -> str:
        """The check, after what the job builds before its tests, unless the check builds that itself."""
        own = [step.line for step in Recipe(check, self.folder).calls]
        for step in self.first_that_runs(runner):
            if re.match(runner, step.line):
                break
            if re.fullmatch(_BUILD, step.line) and not any(step.words[-1] in line.split() for line in own):
                return f"{step.line} && {check}"
        return check

    def _workflow_jobs(self) -> Iterator[str]:
        """Each job as one script. Those that are named for tests come first."""
        workflows = Folder(self.folder.files, ".github/workflows")
        names = sorted(workflows.names, key=lambda name: not re.search(r"test|\bci\b|main|check", name))
        for name in names[:20]:
            workflow = from_yaml(workflows.text(name))
            for title, job in sorted(table(workflow, "jobs").items(), key=lambda pair: "test" not in pair[0]):
                if not re.search(_OTHER_JOBS, f"{name} {title}"):
                    yield "\n".join(_script(step, job, workflow) for step in items(job, "steps"))


def _script(step: object, job: object, workflow: object) -> str:
    around = [step, table(job, "defaults", "run"), table(workflow, "defaults", "run")]
    folder = next(filter(None, (string(each, "working-directory") for each in around)), ".")
    variables = table(workflow, "env") | table(job, "env") | table(step, "env")
    indexes = shlex.join(f"{name}={string(variables, name)}" for name in variables if "INDEX" in name)
    return f"(cd {shlex.quote(folder)}\n{indexes}\n{string(step, 'run')}\n)"


@dataclass(frozen=True)
class Linter:
    package: str  # for Go and Rust, the program that the host must have
    command: str
    read_only: str = ""  # the options of which it needs one, or it may write
    arguments: str | None = None  # where the project's CI gives none; None then leaves it out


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
