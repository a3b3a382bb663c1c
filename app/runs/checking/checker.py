"""Runs the check and lint commands on a tree, and runs failing tests again to tell flakes from failures."""

import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from app.core.definition import Check
from app.core.evidence.evidence import CHECK, SETUP, Results
from app.core.evidence.results import NoReport, Outcome
from app.core.projects.detection import is_dependency_file
from app.core.runs.steps import StepResult
from app.core.text.formatting import counted, head_and_tail
from app.runs.execution import commands, setup
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.test_runners.collector import Collector
from app.workspaces.other_copies import OtherCopyWatch
from app.workspaces.trees import Entry

KEPT_CHARACTERS = 12_000
# How often failing tests are run again by themselves.
RERUNS = 2
# Matches a command whose parts depend on each other, and so cannot be judged apart.
_DEPENDENT_PARTS = re.compile(r"""(^|&&)\s*(cd|export|source|set|\.)\s|[;|({"'`\n]""")


class Checker:
    def __init__(self, turn: LiveTurn, directory: WorkingDirectory, check: Check) -> None:
        self.turn, self.directory, self.check = turn, directory, check
        # The latest result of each step that ran whole.
        self.steps: dict[str, StepResult] = {}

    @property
    def whole_command(self) -> str:
        return " && ".join(filter(None, (self.check.check_command, self.check.lint_command)))

    @property
    def lint_commands(self) -> list[str]:
        command = self.check.lint_command or ""
        parts = [command] if _DEPENDENT_PARTS.search(command) else command.split("&&")
        return [part.strip() for part in parts if part.strip()]

    def run(self, only: Collection[str] = (), *, watch: OtherCopyWatch | None = None) -> Results:
        """Runs the check command. With `only`, just those tests run if that can be done."""
        turn, directory = self.turn, self.directory
        if not (command := self.check.check_command):
            return Results()
        top = directory.tracker.git.folder if directory.tracker else directory.cwd
        with tempfile.TemporaryDirectory(dir=turn.folder.scratch, ignore_cleanup_errors=True) as folder:
            collector = Collector(
                Path(folder), top=top, cwd=directory.cwd, environment=turn.environment, only=only
            )
            with directory.leaving_no_trace(), watch or nullcontext():
                step = self.step(CHECK, command, collector.variables)
                report = collector.read()
        if not only:
            self.steps[CHECK] = step
        if isinstance(report, NoReport):
            return Results(step.passed, note=report.why, failed_steps=_failure(CHECK, step))
        clean = turn.transcript.clean
        tests = {
            n: replace(each, error=clean(each.error)) if each.error else each
            for n, each in report.tests.items()
        }
        note = "" if tests else "The exit code decides, because the check ran no test."
        return Results(step.passed, replace(report, tests=tests), note, failed_steps=_failure(CHECK, step))

    def with_lint(self, results: Results) -> Results:
        failed = dict(results.failed_steps)
        for command in self.lint_commands:
            with self.directory.leaving_no_trace():
                self.steps[command] = self.step("lint", command, {})
            failed |= _failure(command, self.steps[command])
        return replace(results, failed_steps=failed)

    def without_flakes(self, results: Results, suspects: Collection[str]) -> Results:
        """Runs failing tests again. A flake must pass in the whole check, and not just alone."""
        if not (suspects and results.report):
            return results
        self.turn.transcript.notice(f"Running {counted(len(suspects), 'failing test')} again.")
        if self.can_choose_tests(results, suspects):
            reruns = (self.run(suspects).named_like(results) for _ in range(RERUNS))
            if all(each.failing_tests.keys() >= set(suspects) for each in reruns):
                return results
        if not (again := self.run().named_like(results)).report:
            return results
        differing = again.failing_tests.keys() ^ results.failing_tests.keys()
        passed = {*results.report.names(Outcome.PASSED), *again.report.names(Outcome.PASSED)}
        return replace(again, flaky=tuple(sorted(differing & passed)))

    def can_choose_tests(self, results: Results, names: Collection[str]) -> bool:
        """Returns whether these can be run without the others, and so more quickly."""
        report = results.report
        return bool(report and report.runs and not report.cut_short and len(names) < len(report.tests))

    @contextmanager
    def with_files(self, entries: Mapping[str, Entry | None]) -> Iterator[Results | None]:
        """Has other versions of these files in the worktree for the block.

        Where what setup made depends on them it runs again, and if that fails, its results are yielded.
        """
        worktree = self.directory.worktree
        assert worktree, "only a worktree's files can be replaced"
        state, steps = worktree.tracker.state, dict(self.steps)
        is_stale = self.turn.definition.setup_command and (
            state.setup_builds or any(map(is_dependency_file, entries))
        )
        with worktree.tracker.with_files(entries, outdates_setup=bool(is_stale)):
            step = setup.on_other_files(self.turn, self.directory) if is_stale else None
            yield self.of_setup(step) if step and not step.passed else None
        self.steps = steps

    def of_setup(self, step: StepResult) -> Results:
        self.steps[SETUP] = step
        return Results(False, failed_steps=_failure(SETUP, step))

    def step(self, name: str, command: str, variables: Mapping[str, str]) -> StepResult:
        seconds = self.check.check_timeout_seconds
        return commands.run_step(
            self.turn, name, command, self.directory, seconds=seconds, variables=variables
        )


def _failure(name: str, step: StepResult) -> dict[str, str]:
    return {} if step.passed else {name: head_and_tail(step.whole_output, KEPT_CHARACTERS)}
