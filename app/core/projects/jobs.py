"""Reads the jobs that a project's CI runs: those of its workflows, and then its usual tasks."""

import re
import shlex
from collections.abc import Iterator
from functools import cached_property

from app.core.projects.files import Folder, from_yaml, items, string, table
from app.core.projects.recipes import Recipe
from app.core.projects.steps import Step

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
        for name in sorted(workflows.names, key=lambda name: not re.search(r"test|\bci\b|main|check", name))[
            :20
        ]:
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
