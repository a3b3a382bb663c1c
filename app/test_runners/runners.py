"""The test runners whose results can be read, and how each is told to run only some tests."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from app.test_runners import formats


@dataclass(frozen=True)
class Runner:
    name: str
    records: str  # matches the paths of its records
    read: Callable[[bytes], formats.Record]
    # The programs that hooks/stand_in.sh comes before.
    programs: tuple[str, ...] = ()
    # Whether it leaves its records in the worktree by itself, and not in the collector's folder.
    in_worktree: bool = False


JUNIT_XML = Runner("JUnit XML", r"reports/.*\.xml", formats.from_junit_xml)
GRADLE = Runner(
    "Gradle", r"(.*/)?build/test-results/.*/TEST-[^/]*\.xml", formats.from_junit_xml, in_worktree=True
)
RUNNERS = (
    Runner("pytest", r"results/pytest-\w+", formats.from_hook, ("pytest", "coverage", "uv", "poetry", "pdm")),
    Runner("unittest", r"results/unittest-\w+", formats.from_hook, ("python", "python3")),
    Runner("Jest", r"results/jest-[\d-]+", formats.from_hook),
    Runner("Vitest", r"results/vitest-[\d-]+", formats.from_hook),
    Runner("Mocha", r"results/mocha-[\d-]+", formats.from_hook),
    Runner("node:test", r"results/node-[\d-]+", formats.from_hook, ("node",)),
    Runner("Go", r"results/go-\d+", formats.from_go_test, ("go",)),
    Runner("Cargo", r"results/cargo-\d+", formats.from_cargo_test, ("cargo",)),
    Runner(
        "Maven",
        r"(.*/)?target/(surefire|failsafe)-reports/TEST-[^/]*\.xml",
        formats.from_junit_xml,
        in_worktree=True,
    ),
    GRADLE,
    JUNIT_XML,
)
# Past this, a list of names might not fit in a command line, so every test runs.
_MAX_CHARACTERS = 50_000


def go_pattern(only: Collection[str]) -> str:
    tests = _parts(only, r"\S*?\.((?:Test|Example|Fuzz)\w*)(?:/.*)?")
    return f"^({'|'.join(tests)})$" if tests else ""


def cargo_filters(only: Collection[str]) -> str:
    return " ".join(_parts(only, r"[\w-]+::(\w[\w:]*)"))


def maven_options(only: Collection[str]) -> str:
    classes = _parts(only, r"([\w.]+)(?:\$[\w$]*)?::.*")
    may_have_none = "-DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false"
    return f" -Dtest={','.join(classes)} {may_have_none}" if classes else ""


def _parts(names: Collection[str], pattern: str) -> list[str]:
    """The part of each name that a runner can be given, or none if any name lacks it."""
    found = [re.fullmatch(pattern, name) for name in names]
    parts = sorted({each[1] for each in found if each})
    return parts if all(found) and len(" ".join(parts)) < _MAX_CHARACTERS else []
