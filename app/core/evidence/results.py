"""What one run of a check command says about each test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Outcome(StrEnum):
    """In rising order of weight: of a test that ran several times, the weightiest outcome counts."""

    SKIPPED = "skipped"
    PASSED = "passed"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Result:
    outcome: Outcome
    file: str | None = None  # relative to the repository's top
    error: str = ""
    # False for a failure outside any test, such as a file that does not load. Mended, it is simply gone.
    is_test: bool = True


@dataclass(frozen=True)
class Report:
    """It is false where no runner has reported."""

    tests: Mapping[str, Result] = field(default_factory=dict)  # by name
    runs: int = 0  # how many times the command started a known test runner
    cut_short: bool = False  # a runner crashed or gave up before its last test
    has_own_xml: bool = False  # the command left JUnit XML in DAWNRUN_REPORTS
    note: str = ""  # why the exit code decides, where there are no tests

    def __bool__(self) -> bool:
        return bool(self.tests or self.runs)

    def names(self, outcome: Outcome) -> list[str]:
        return [name for name, result in self.tests.items() if result.outcome is outcome]
