"""Compares each test's result before and after a change, and says in a sentence what follows."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256

from app.core.evidence.results import Outcome, Report, Result
from app.core.runs.findings import KEY_CHARACTERS
from app.core.text.formatting import counted

# Each error is up to 8,000 characters, and a broken import can fail thousands of tests.
ERRORS_KEPT = 200
SETUP, CHECK = "setup", "check"


@dataclass(frozen=True)
class Results:
    """What the project's commands said of one tree."""

    # Whether the check command exited with 0.
    passed: bool = True
    report: Report = field(default_factory=Report)
    # Tests that failed in one run and passed in another, or CHECK for a whole check that did so.
    flaky: tuple[str, ...] = ()
    # The end of the output of each step that failed: SETUP, CHECK or a lint command.
    failed_steps: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def tests(self) -> dict[str, Result]:
        """Each test's result, in which a flake counts as passed."""
        tests, flaky = self.report.tests, set(self.flaky)
        return {name: Result(Outcome.PASSED, r.file) if name in flaky else r for name, r in tests.items()}

    @cached_property
    def failing_tests(self) -> dict[str, Result]:
        return {name: result for name, result in self.tests.items() if result.outcome is Outcome.FAILED}

    @cached_property
    def failures(self) -> dict[str, str]:
        """The error of each thing that fails, by the key that it has as a finding."""
        tests = {key_of("test", name): r.error for name, r in self.failing_tests.items() if not self.passed}
        steps = {name: output for name, output in self.failed_steps.items() if name != CHECK or not tests}
        return tests | {key_of_step(name, output): output for name, output in steps.items()}

    def rules_out(self, key: str) -> bool:
        """Returns whether a failure is seen to be gone, and has not merely changed or been hidden."""
        not_loaded = tuple(f"test:{name}" for name, each in self.failing_tests.items() if not each.is_test)
        if SETUP in self.failed_steps or key in self.failures or key.startswith(not_loaded):
            return False
        is_whole = self.passed or bool(self.report and not self.report.cut_short)
        return is_whole or key.partition(":")[0] not in ("test", CHECK)

    @property
    def unexplained_steps(self) -> list[str]:
        """The steps that failed, less a check whose tests explain that."""
        has_failing_tests = self.report.names(Outcome.FAILED)
        return [step for step in self.failed_steps if step != CHECK or not has_failing_tests]

    def named_like(self, earlier: "Results", edited_files: Collection[str] = ()) -> "Results":
        """Returns the results with each test that has moved, or whose name varies, under its earlier name."""
        missing, names = defaultdict[str, list[str]](list), {}
        for name, result in reversed(earlier.tests.items()):
            if name not in self.tests and result.is_test:
                missing[_lasting_part(name, result, edited_files)].append(name)
        for name, result in self.tests.items():
            is_new = name not in earlier.tests and result.is_test
            if is_new and (candidates := missing[_lasting_part(name, result, edited_files)]):
                names[name] = candidates.pop()
        report = replace(self.report, tests={names.get(n, n): each for n, each in self.report.tests.items()})
        return replace(self, report=report, flaky=tuple(names.get(name, name) for name in self.flaky))


@dataclass(frozen=True)
class Edit:
    """Lines of a test, or of the runner's settings, as the base has them and as the change does."""

    path: str
    line: int
    old: str
    new: str


@dataclass(frozen=True)
class Evidence:
    per_test: bool = False
    note: str = ""
    # False where only the base was checked.
    is_of_a_change: bool = False
    check_passed: bool = True
    passing: int = 0
    mended: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    added_that_fail_without: tuple[str, ...] = ()
    # The base's tests that do not pass on the new source as they were written, though nothing fails now.
    rewritten: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    # Of the lint commands, and SETUP or CHECK.
    mended_steps: tuple[str, ...] = ()
    broken_steps: tuple[str, ...] = ()
    still_failing_steps: tuple[str, ...] = ()
    has_lint: bool = False
    # By the name of the test or the step.
    errors: Mapping[str, str] = field(default_factory=dict)
    # The findings' keys of all that it mends.
    mends: tuple[str, ...] = ()

    def in_a_sentence(self) -> str:
        return " ".join(filter(None, [*self._of_tests(), self._of_lint()]))

    def what_fails(self, *, once_merged: bool) -> str | None:
        """Says in a few words what fails on the base, such as "2 tests fail", if anything does."""
        steps = {*self.still_failing_steps, *(() if once_merged else self.mended_steps)}
        if tests := len(self.still_failing) + (0 if once_merged else len(self.mended)):
            return _tests_that(tests, "fails", "fail")
        if steps:
            return "Lint or types fail" if steps.isdisjoint((SETUP, CHECK)) else "Failing"
        return None

    def _of_tests(self) -> list[str]:
        build = "Mends the build." if SETUP in self.mended_steps else ""
        if SETUP in (*self.broken_steps, *self.still_failing_steps):
            return ["Setup fails."]
        if not self.per_test:
            if self.rewritten:
                return ["The check passes only with the change's own edits to it."]
            passes = "now passes" if CHECK in self.mended_steps else "passes"
            failed_before = self.is_of_a_change and CHECK in self.still_failing_steps
            verb = passes if self.check_passed else "fails as before" if failed_before else "fails"
            return [build, f"The check {verb}, by its exit code alone." if self.note else ""]
        failing = len(self.still_failing) + (0 if self.is_of_a_change else len(self.broken))
        new, rewritten = len(self.added_that_fail_without), len(self.rewritten)
        first = _tests_that(self.passing, "passes", "pass") + (
            f", and {failing:,} {'fails' if failing == 1 else 'fail'}." if failing else "."
        )
        if self.is_of_a_change and (self.mended or self.broken or failing or rewritten):
            first = f"Mends {len(self.mended):,}, breaks {len(self.broken):,}."
        return [
            build,
            first,
            f"{_tests_that(rewritten, 'fails', 'fail')} without the edits to tests." if rewritten else "",
            f"{_tests_that(new, 'fails', 'fail', 'new test')} without the fix." if new else "",
            f"{failing:,} failed before." if failing and self.is_of_a_change else "",
            f"{len(self.flaky):,} flaky." if self.flaky else "",
            "The check fails apart from its tests." if CHECK in self.broken_steps else "",
        ]

    def _of_lint(self) -> str:
        broken, known = (
            set(steps) - {SETUP, CHECK} for steps in (self.broken_steps, self.still_failing_steps)
        )
        if broken or (known and not self.is_of_a_change):
            return "Lint or types fail."
        return "Lint or types failed before." if known else "Lint and types pass." if self.has_lint else ""


def key_of(kind: str, name: str) -> str:
    """Returns the key of the finding for a test or a lint command."""
    if len(key := f"{kind}:{name}") <= KEY_CHARACTERS:
        return key
    return f"{key[: KEY_CHARACTERS - 13]}…{sha256(key.encode()).hexdigest()[:12]}"


def key_of_step(step: str, output: str) -> str:
    """With no tests' names, only the words of its output tell one failure of a step from another."""
    if step not in (SETUP, CHECK):
        return key_of("lint", step)
    return f"{step}:{sha256(' '.join(sorted(words_of(output))).encode()).hexdigest()[:12]}"


def words_of(output: str) -> set[str]:
    """Returns what stays the same from run to run: no number, hash or absolute path."""
    return set(re.findall(r"[A-Za-z_]{2,}", re.sub(r"(?<![\w.])/\S+|\b[0-9a-f]{6,}\b", "", output)))


def of_base(base: Results, *, has_lint: bool) -> Evidence:
    return replace(compare(base, base, has_lint=has_lint, fails_alike=True), is_of_a_change=False)


def compare(
    base: Results | None,
    after: Results,
    *,
    has_lint: bool,
    as_written: Mapping[str, Result] | None = None,
    edited_files: Collection[str] = (),
    known_keys: Collection[str] = (),
    fails_alike: bool = False,
) -> Evidence:
    """Returns the evidence of a change. With no `base`, no failure is excused.

    `as_written` has the results of the base's versions of the tests on the new source, where the change
    has `edited_files` among the tests or the runner's settings. `known_keys` are those of the failures
    that earlier runs found, and excuse a test that did not get to run on the base. A setup or a check
    that names no test is excused only with `fails_alike`, since it may now fail for another cause.
    """
    before, now = base.tests if base else {}, after.tests
    judged = now if as_written is None else as_written
    versions = (before, judged, now)
    exited_early = after.passed and after.report.cut_short
    has_run = not exited_early and any(result.outcome is Outcome.PASSED for result in judged.values())
    names: dict[str, list[str]] = {
        kind: [] for kind in ("broken", "rewritten", "still_failing", "mended", "removed", "added")
    }
    for name in {**before, **judged, **now}:
        was, would_be, is_now = (each[name].outcome if name in each else None for each in versions)
        if is_now is Outcome.FAILED:
            is_known = was is Outcome.FAILED or (not was and key_of("test", name) in known_keys)
            names["still_failing" if is_known else "broken"] += [name] * bool(base or not after.passed)
        elif would_be is Outcome.PASSED or (was and not (would_be or before[name].is_test) and has_run):
            names["mended"] += [name] * (was is Outcome.FAILED and name not in after.flaky)
            names["removed"] += [name] * (bool(would_be) and is_now is not Outcome.PASSED)
        elif was is not Outcome.SKIPPED and (was or would_be is Outcome.FAILED):
            unedited = "still_failing" if was is Outcome.FAILED else "broken"
            names["rewritten" if edited_files and not exited_early else unedited].append(name)
        if base and edited_files and not (was or name in (as_written or ())):
            names["added"] += [name] * (now[name].file is None or now[name].file in edited_files)
    # A file that no longer loads explains why its tests are missing, so it comes before them.
    names["broken"].sort(key=lambda name: name not in after.failing_tests)
    steps, earlier = _compare_steps(base, after, fails_alike), base.failed_steps if base else {}
    errors = {
        name: each[name].error
        for name in [name for listed in names.values() for name in listed][:ERRORS_KEPT]
        for each in versions
        if name in each and each[name].error
    }
    return Evidence(
        per_test=bool(now or before),
        note=after.report.note,
        is_of_a_change=True,
        check_passed=after.passed,
        passing=sum(result.outcome is Outcome.PASSED for result in now.values()),
        flaky=tuple(sorted({*(base.flaky if base else ()), *after.flaky} - {CHECK})),
        has_lint=has_lint,
        errors={**errors, **earlier, **after.failed_steps},
        mends=(
            *(key_of("test", name) for name in names["mended"]),
            *(key_of_step(each, earlier[each]) for each in steps["mended_steps"]),
        ),
        **{kind: tuple(each) for kind, each in (names | steps).items()},  # type: ignore[arg-type]
    )


def _compare_steps(base: Results | None, after: Results, fails_alike: bool) -> dict[str, list[str]]:
    before, now = base.unexplained_steps if base else [], after.unexplained_steps
    known = [step for step in now if step in before and (fails_alike or step not in (SETUP, CHECK))]
    return {
        "mended_steps": [step for step in before if step not in now and SETUP not in now],
        "broken_steps": [step for step in now if step not in known],
        "still_failing_steps": known,
    }


def _lasting_part(name: str, result: Result, edited_files: Collection[str]) -> str:
    """Returns what two names must have in common to be those of one test."""
    if result.file and result.file not in edited_files:
        # The same file has the same tests, but their names may hold a time or a random value.
        return name.partition("[")[0] if "::" in name and "[" in name else result.file
    title = re.split(r"::| > |\.(?=test|Test)", name)[-1]
    return re.sub(r"\d[\da-f]*|[a-f]+(?=\d)", "", title[:1000])


def _tests_that(count: int, one_does: str, many_do: str, noun: str = "test") -> str:
    return f"{counted(count, noun)} {one_does if count == 1 else many_do}"
