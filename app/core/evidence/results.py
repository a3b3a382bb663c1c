"""What one run of a check command says about each test."""

from collections.abc import Mapping
from dataclasses import dataclass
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
    tests: Mapping[str, Result]  # by name
    runs: int = 1  # how many times the command started a known test runner
    cut_short: bool = False  # a runner crashed or gave up before its last test
    has_own_xml: bool = False  # the command left JUnit XML in DAWNRUN_REPORTS

    def names(self, outcome: Outcome) -> list[str]:
        return [name for name, result in self.tests.items() if result.outcome is outcome]


@dataclass(frozen=True)
class NoReport:
    why: str  # a sentence that says why the exit code decides
