"""Compares each test's result before and after a change, and says in a sentence what follows."""

import re
from collections.abc import Collection, Iterable, Mapping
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
    report: Report | None = None
    # Why the exit code decides, where there is no report.
    note: str = ""
    # Tests that failed in one run and passed in another, or CHECK for a whole check that did so.
    flaky: tuple[str, ...] = ()
    # The end of the output of each step that failed: SETUP, CHECK or a lint command.
    failed_steps: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def tests(self) -> dict[str, Result]:
        """Each test's result, in which a flake counts as passed."""
        tests = dict(self.report.tests) if self.report else {}
        return tests | {
            name: replace(tests[name], outcome=Outcome.PASSED) for name in self.flaky if name in tests
        }

    @property
    def failing_tests(self) -> list[str]:
        return [name for name, result in self.tests.items() if result.outcome is Outcome.FAILED]

    @cached_property
    def failures(self) -> dict[str, str]:
        """The error of each thing that fails, by the key that it has as a finding."""
        tests = (
            {} if self.passed else {key_of_test(name): self.tests[name].error for name in self.failing_tests}
        )
        steps = {name: output for name, output in self.failed_steps.items() if name != CHECK or not tests}
        return tests | {key_of_step(name, output): output for name, output in steps.items()}

    def rules_out(self, key: str) -> bool:
        """Returns whether a failure is seen to be gone, and has not merely changed or been hidden."""
        kind = key.partition(":")[0]
        if SETUP in self.failed_steps or key in self.failures:
            return False
        is_whole = self.passed or bool(self.report and not self.report.cut_short)
        return is_whole or kind not in ("test", CHECK)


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

    def _of_tests(self) -> list[str]:
        build = "Mends the build." if SETUP in self.mended_steps else ""
        if SETUP in (*self.broken_steps, *self.still_failing_steps):
            return ["Setup fails."]
        if not self.per_test:
            if self.rewritten:
                return ["The check passes only with the change's own edits to it."]
            verb = (
                "fails" if not self.check_passed else "now passes" if CHECK in self.mended_steps else "passes"
            )
            return [build, f"The check {verb}, by its exit code alone." if self.note else ""]
        failing = len(self.still_failing) + (0 if self.is_of_a_change else len(self.broken))
        new = len(self.added_that_fail_without)
        if self.is_of_a_change and (self.mended or self.broken or failing or self.rewritten):
            first = f"Mends {len(self.mended):,}, breaks {len(self.broken):,}."
        else:
            first = _tests_that(self.passing, "pass") + (
                f", and {_that(failing, 'fail')}." if failing else "."
            )
        return [
            build,
            first,
            f"{_that(len(self.rewritten), 'pass')} only as the change has edited them."
            if self.rewritten
            else "",
            f"{_tests_that(new, 'fail', 'new test')} without the fix." if new else "",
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


def key_of_test(name: str) -> str:
    return _within_a_key(f"test:{name}")


def key_of_step(step: str, output: str) -> str:
    """With no tests' names, only the words of its output tell one failure of a step from another."""
    if step not in (SETUP, CHECK):
        return _within_a_key(f"lint:{step}")
    return f"{step}:{sha256(' '.join(sorted(words_of(output))).encode()).hexdigest()[:12]}"


def words_of(output: str) -> set[str]:
    """Returns what stays the same from run to run: no number, hash or absolute path."""
    return set(re.findall(r"[A-Za-z_]{2,}", re.sub(r"(?<![\w.])/\S+|\b[0-9a-f]{6,}\b", "", output)))


def of_base(base: Results, *, has_lint: bool) -> Evidence:
    return replace(compare(base, base, has_lint=has_lint), is_of_a_change=False)


def compare(
    base: Results | None,
    after: Results,
    *,
    has_lint: bool,
    as_written: Mapping[str, Result] | None = None,
    edited_files: Collection[str] = (),
) -> Evidence:
    """Returns the evidence of a change. With no `base`, no failure is excused.

    `as_written` has the results of the base's versions of the tests on the new source, where the change
    has `edited_files` among the tests or the runner's settings.
    """
    before, now = base.tests if base else {}, after.tests
    judged = now if as_written is None else as_written
    names: dict[str, list[str]] = {
        kind: [] for kind in ("mended", "broken", "still_failing", "rewritten", "removed")
    }
    loaded = _stems(name for name in judged.keys() - before.keys() if _is(judged, name, Outcome.PASSED))
    for name, old in before.items():
        has_failed = old.outcome is Outcome.FAILED
        # A file that did not load failed under its own name, and now has its tests in that one's place.
        has_loaded = has_failed and name not in judged and bool(loaded) and not loaded & _stems([name])
        if _is(now, name, Outcome.FAILED):
            names["still_failing" if has_failed else "broken"].append(name)
        elif _is(judged, name, Outcome.PASSED) or has_loaded:
            names["mended"] += [name] * (has_failed and name not in after.flaky)
            names["removed"] += [name] * (not has_loaded and not _is(now, name, Outcome.PASSED))
        elif old.outcome is not Outcome.SKIPPED:
            names["rewritten" if edited_files else "still_failing" if has_failed else "broken"].append(name)
    new = [name for name in now if name not in before]
    if base or not after.passed:
        names["broken"] += (name for name in new if _is(now, name, Outcome.FAILED))
    added = [name for name in new if base and edited_files and now[name].file in (None, *edited_files)]
    moved = _titles(names["removed"]) & _titles(name for name in added if _is(now, name, Outcome.PASSED))
    names["removed"], added = (
        [n for n in each if not _titles([n]) & moved] for each in (names["removed"], added)
    )
    steps = _compare_steps(base, after)
    failed = [name for kind in ("broken", "rewritten", "still_failing", "mended") for name in names[kind]]
    errors = {
        name: next(
            (each[name].error for each in (now, judged, before) if name in each and each[name].error), ""
        )
        for name in failed[:ERRORS_KEPT]
    }
    earlier = base.failed_steps if base else {}
    return Evidence(
        per_test=bool(now or before),
        note=after.note,
        is_of_a_change=True,
        check_passed=after.passed,
        passing=sum(result.outcome is Outcome.PASSED for result in now.values()),
        flaky=tuple(
            dict.fromkeys(name for each in (base, after) if each for name in each.flaky if name != CHECK)
        ),
        added=tuple(added),
        has_lint=has_lint,
        errors={name: error for name, error in (errors | {**earlier, **after.failed_steps}).items() if error},
        mends=(
            *map(key_of_test, names["mended"]),
            *(key_of_step(each, earlier[each]) for each in steps["mended_steps"]),
        ),
        **{kind: tuple(each) for kind, each in (names | steps).items()},  # type: ignore[arg-type]
    )


def _compare_steps(base: Results | None, after: Results) -> dict[str, list[str]]:
    """A check whose failure its tests explain is no step that failed."""
    before, now = (
        [
            step
            for step in each.failed_steps
            if step != CHECK or not (each.report and each.report.names(Outcome.FAILED))
        ]
        if each
        else []
        for each in (base, after)
    )
    # Without its tests' names, nothing shows that a check fails for the same cause as before.
    known = [step for step in now if step in before and (after is base or step not in (SETUP, CHECK))]
    return {
        "mended_steps": [step for step in before if step not in now and SETUP not in now],
        "broken_steps": [step for step in now if step not in known],
        "still_failing_steps": known,
    }


def _is(tests: Mapping[str, Result], name: str, outcome: Outcome) -> bool:
    return name in tests and tests[name].outcome is outcome


def _stems(names: Iterable[str]) -> set[str]:
    """Returns the names without their parameters."""
    return {name.partition("[")[0] for name in names}


def _titles(names: Iterable[str]) -> set[str]:
    """Returns the names without their files and classes, which a test keeps when it is moved."""
    return {re.split(r"::| > |\.(?=test|Test)", name)[-1] for name in names}


def _within_a_key(key: str) -> str:
    return (
        key
        if len(key) <= KEY_CHARACTERS
        else f"{key[: KEY_CHARACTERS - 13]}…{sha256(key.encode()).hexdigest()[:12]}"
    )


def _tests_that(count: int, verb: str, noun: str = "test") -> str:
    return f"{counted(count, noun)} {_that(count, verb).partition(' ')[2]}"


def _that(count: int, verb: str) -> str:
    return f"{count:,} {verb}{('es' if verb.endswith('s') else 's') * (count == 1)}"
