"""Runs the check and lint commands on a change or its base, and tells flakes from failures."""

import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from pydantic import TypeAdapter

from app.core.definition import Check
from app.core.evidence.evidence import CHECK, SETUP, Results
from app.core.evidence.results import Outcome
from app.core.projects.files import Folder
from app.core.runs.steps import StepResult
from app.core.text.formatting import counted, head_and_tail
from app.runs.execution import commands, setup
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.test_runners.collector import Collector
from app.workspaces.other_copies import OtherCopyWatch
from app.workspaces.trees import CommittedFiles, Entry, differences
from app.workspaces.worktrees import Worktree

KEPT_CHARACTERS = 12_000
# How often failing tests are run again by themselves.
RERUNS = 2
# Matches a command whose parts depend on each other, and so cannot be judged apart.
_DEPENDENT_PARTS = re.compile(r"""(^|&&)\s*(cd|export|source|set|\.)\s|[;|({"'`\n]""")
# As compilers and interpreters name a place: `src/a.ts(3,4)`, `src/lib.rs:3`, `"setup.py", line 3`.
_PLACE = re.compile(r"""([\w@./+-]+\.\w+)(?::\[?\d|\(\d+,|", line \d)""")
_AS_JSON = TypeAdapter(Results)


class Checker:
    def __init__(self, turn: LiveTurn, directory: WorkingDirectory) -> None:
        self.turn, self.directory = turn, directory
        self.check = turn.definition.check or Check(check_command=None, lint_command=None)
        # The latest result of each step that ran whole.
        self.steps: dict[str, StepResult] = {}

    @property
    def worktree(self) -> Worktree:
        assert self.directory.worktree, "only a worktree's files can be replaced"
        return self.directory.worktree

    @property
    def whole_command(self) -> str:
        return " && ".join(filter(None, (self.check.check_command, self.check.lint_command)))

    @property
    def lint_commands(self) -> list[str]:
        command = self.check.lint_command or ""
        parts = [command] if _DEPENDENT_PARTS.search(command) else command.split("&&")
        return [part.strip() for part in parts if part.strip()]

    def folders(self) -> tuple[Folder, Folder]:
        """Returns the folder that the commands run in, as the base has it and as the change does."""
        tracker = self.directory.tracker
        assert tracker
        subfolder = str(self.directory.cwd.resolve().relative_to(tracker.git.folder))
        old, new = (CommittedFiles(tracker.git, tree) for tree in (tracker.state.base, tracker.state.change))
        return Folder(old) / subfolder, Folder(new) / subfolder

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
        with_errors = {name: each for name, each in report.tests.items() if each.error}
        cleaned = {
            n: replace(each, error=turn.transcript.clean(each.error)) for n, each in with_errors.items()
        }
        report = replace(report, tests={**report.tests, **cleaned})
        return Results(step.passed, report, failed_steps=_failure(CHECK, step))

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
        return bool(report.runs and not report.cut_short and len(names) < len(report.tests))

    @contextmanager
    def with_files(self, entries: Mapping[str, Entry | None]) -> Iterator[Results | None]:
        """Has other versions of these files in the worktree for the block.

        If setup is unfinished or depends on them it runs again, and if that fails, its results are yielded.
        """
        steps, is_stale = dict(self.steps), bool(setup.why_outdated(self.turn, self.worktree, entries))
        with self.worktree.tracker.with_files(entries, outdates_setup=is_stale):
            yield self.of_setup(setup.on_other_files(self.turn, self.directory) if is_stale else None)
        self.steps = steps

    def as_in(self, tree: str) -> AbstractContextManager[Results | None]:
        """Has the files of an earlier tree in the worktree for the block, as `with_files` does."""
        tracker = self.worktree.tracker
        edited = differences(tracker.git, tree, tracker.state.change)
        return self.with_files({path: sides.before for path, sides in edited.items()})

    def of_setup(self, step: StepResult | None) -> Results | None:
        """Returns the results of a tree whose setup has failed, and otherwise None."""
        if step is None or step.passed:
            return None
        self.steps[SETUP] = step
        return Results(False, failed_steps=_failure(SETUP, step))

    def blames_the_source(self, step: StepResult) -> bool:
        """Returns whether a setup failed at a line of the project's own files, which an agent could mend."""
        if not self.directory.worktree or step.could_not_run or step.blocked:
            return False
        base, top = self.folders()[0].files, self.worktree.path
        paths = (
            (self.worktree.cwd / name).resolve() for name in set(_PLACE.findall(step.whole_output)[:200])
        )
        return any(
            base.text(str(each.relative_to(top))) is not None for each in paths if each.is_relative_to(top)
        )

    def stored_base(self) -> Results | None:
        """Returns the base's results, which are kept for the run's later turns."""
        with suppress(FileNotFoundError):
            return _AS_JSON.validate_json(self._base_file.read_bytes())
        return None

    def base(self) -> Results | None:
        """Returns the base's results, and checks it first if need be. In place, there may be none."""
        if (results := self.stored_base()) or not self.directory.worktree:
            return results
        self.turn.transcript.notice("Checking the base, to compare it with the change.")
        with self.as_in(self.worktree.tracker.state.base) as failed_setup:
            return self.run_as_base(failed_setup)

    def run_as_base(self, failed_setup: Results | None) -> Results:
        """Checks the files as they are, which must be the base's."""
        results = failed_setup or self.with_lint(self._run_twice_if_failing())
        self._base_file.write_bytes(_AS_JSON.dump_json(results))
        return results

    def _run_twice_if_failing(self) -> Results:
        if (results := self.run()).passed or self.steps[CHECK].could_not_run:
            return results
        if results.failing_tests:
            return self.without_flakes(results, results.failing_tests)
        self.turn.transcript.notice("Running the check again, in case it failed by chance.")
        return replace(again, flaky=(CHECK,)) if (again := self.run()).passed else again

    @property
    def _base_file(self) -> Path:
        """In place, the base is whatever the files were when the run began."""
        worktree, check = self.directory.worktree, self.check
        base = f"{worktree and worktree.base_commit} {check.check_command} {check.lint_command}"
        return self.turn.folder.root / f"base-{sha256(base.encode()).hexdigest()[:12]}.json"

    def step(self, name: str, command: str, variables: Mapping[str, str]) -> StepResult:
        seconds = self.check.check_timeout_seconds
        return commands.run_step(
            self.turn, name, command, self.directory, seconds=seconds, variables=variables
        )


def _failure(name: str, step: StepResult) -> dict[str, str]:
    return {} if step.passed else {name: head_and_tail(step.whole_output, KEPT_CHARACTERS)}
