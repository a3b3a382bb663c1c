"""Checks a run's base once, and keeps the results for its later turns."""

import re
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from pydantic import TypeAdapter

from app.core.evidence.evidence import CHECK, Results
from app.core.runs.steps import StepResult
from app.runs.checking.checker import Checker
from app.workspaces.trees import CommittedFiles

_AS_JSON = TypeAdapter(Results)
# As compilers and interpreters name a place: `src/a.ts(3,4)`, `src/lib.rs:3`, `"setup.py", line 3`.
_PLACE = re.compile(r"""([\w@./+-]+\.\w+)(?::\[?\d|\(\d+,|", line \d)""")


def stored(checker: Checker) -> Results | None:
    with suppress(FileNotFoundError):
        return _AS_JSON.validate_json(_file(checker).read_bytes())
    return None


def of_these_files(checker: Checker, failed_setup: Results | None = None) -> Results:
    """Checks the files as they are, which must be the base's."""
    results = failed_setup or checker.with_lint(_without_flakes(checker, checker.run()))
    _file(checker).write_bytes(_AS_JSON.dump_json(results))
    return results


def beneath_the_change(checker: Checker) -> Results | None:
    """Returns the base's results, and checks it first if need be. In place, there may be none to be had."""
    if (results := stored(checker)) or not (worktree := checker.directory.worktree):
        return results
    checker.turn.transcript.notice("Checking the base, to compare it with the change.")
    old_files = {path: sides.before for path, sides in worktree.tracker.changed_files().items()}
    with checker.with_files(old_files) as failed_setup:
        return of_these_files(checker, failed_setup)


def blames_the_source(checker: Checker, step: StepResult) -> bool:
    """Returns whether a setup failed at a line of the project's own files, which an agent could mend."""
    if not (worktree := checker.directory.worktree) or step.could_not_run or step.blocked:
        return False
    base = CommittedFiles(worktree.tracker.git, worktree.tracker.state.base)
    paths = ((worktree.cwd / name).resolve() for name in set(_PLACE.findall(step.whole_output)[:200]))
    inside = (path.relative_to(worktree.path) for path in paths if path.is_relative_to(worktree.path))
    return any(base.text(str(path)) is not None for path in inside)


def _without_flakes(checker: Checker, results: Results) -> Results:
    if results.passed or checker.steps[CHECK].could_not_run:
        return results
    if results.failing_tests:
        return checker.without_flakes(results, results.failing_tests)
    checker.turn.transcript.notice("Running the check again, in case it failed by chance.")
    return replace(again, flaky=(CHECK,)) if (again := checker.run()).passed else again


def _file(checker: Checker) -> Path:
    """In place, the base is whatever the files were when the run began."""
    worktree, check = checker.directory.worktree, checker.check
    base = f"{worktree and worktree.base_commit} {check.check_command} {check.lint_command}"
    return checker.turn.folder.root / f"base-{sha256(base.encode()).hexdigest()[:12]}.json"
