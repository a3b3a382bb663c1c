"""The test runners whose results can be read: how each is told to run only some tests, and its format.

A record that cannot be trusted raises ValueError.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from defusedxml import ElementTree

from app.core.evidence.results import Outcome, Result

# A test's name, and its result with a file that is absolute, or relative to the command's folder.
Entry = tuple[str, Result]


@dataclass(frozen=True)
class Record:
    entries: list[Entry]
    finished: bool = True


# A class or a module that fails as a whole has only one name, or one of these for its second.
_JUNIT_TEST = r"::(?!initializationError|executionError|classMethod)"
_GO_OUTCOMES = {"PASS": Outcome.PASSED, "FAIL": Outcome.FAILED, "SKIP": Outcome.SKIPPED}
_CARGO_TARGET = r"(?m)^ +(?:Running (?:\S+ ){0,2}\S*/([\w-]+)-[0-9a-f]{16}\b.*|Doc-tests (\S+))$"
_CARGO_OUTCOMES = {"ok": Outcome.PASSED, "FAILED": Outcome.FAILED, "ignored": Outcome.SKIPPED}


def from_hook(content: bytes) -> Record:
    """Reads a line of JSON for each test, and one that says "finished". A crash may cut the last one off."""
    entries, finished = [], False
    for line in content.split(b"\n")[:-1]:
        match json.loads(line):
            case [str(name), str(word), str() | None as file, str(error)]:
                outcome = Outcome.FAILED if word == "errored" else Outcome(word)
                entries.append((name, Result(outcome, file, error, is_test=word != "errored")))
            case "finished":
                finished = True
            case _:
                raise ValueError
    return Record(entries, finished)


def from_junit_xml(content: bytes) -> Record:
    entries, counts = [], Counter[str]()
    for case in ElementTree.fromstring(content).iterfind(".//{*}testcase"):
        name = "::".join(dict.fromkeys(filter(None, (case.get("classname"), case.get("name")))))
        counts[name] += 1
        name += f" ({counts[name]})" if counts[name] > 1 else ""
        file, tags = case.get("file"), {each.tag.rpartition("}")[2]: each for each in case}
        if (failure := tags.get("failure", tags.get("error"))) is not None:
            message, text = failure.get("message", ""), failure.text or ""
            error = text if message in text else f"{message}\n{text}"
            entries.append((name, Result(Outcome.FAILED, file, error, bool(re.search(_JUNIT_TEST, name)))))
        else:
            entries.append((name, Result(Outcome.SKIPPED if "skipped" in tags else Outcome.PASSED, file)))
    return Record(entries)


def from_go_test(content: bytes) -> Record:
    """Reads the output of `go test -v`, in which a package's name comes after its tests."""
    entries: list[Entry] = []
    outcomes: dict[str, Outcome] = {}
    said: dict[str, list[str]] = {"": []}  # by test, and under "" what the compiler said
    test, finished = "", True
    for line in content.decode(errors="replace").split("\n"):
        if found := re.match(r"=== (?:RUN|CONT|NAME) +(\S*)", line):
            test = found[1]
        elif found := re.search(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$", line[-1000:]):
            test, outcomes[found[2]] = found[2], _GO_OUTCOMES[found[1]]
        elif found := re.match(r"(ok  |FAIL)\t(\S+)", line):
            package, has_failed = found[2], found[1] == "FAIL"
            # In a package that passed, a failure is only text that a test printed.
            kept = {name: each for name, each in outcomes.items() if has_failed or each is not Outcome.FAILED}
            entries += [(f"{package}.{n}", Result(kept[n], None, "\n".join(said.get(n, ())))) for n in kept]
            if has_failed and Outcome.FAILED not in kept.values():
                entries.append(_outside_tests(package, "\n".join(said.get(test, [])[-50:])))
            outcomes, said, test = {}, {"": said[""]}, ""
        elif line not in ("PASS", "FAIL") and not line.startswith(("=== PAUSE", "?   \t")):
            finished &= not line.startswith("panic: ")
            said.setdefault(test, []).append(line)
    return Record(entries, finished and not outcomes)


def from_cargo_test(content: bytes) -> Record:
    text = re.sub(r"\x1b\[[\d;]*m|\x1b\(B", "", content.decode(errors="replace"))
    building, *targets = re.split(_CARGO_TARGET, text)
    broken = re.findall(r"(?m)^error: could not compile `(.+?)`", building)
    entries = [_outside_tests(crate, building.partition("\nerror")[2] or building) for crate in broken]
    for binary, documented, output in zip(targets[::3], targets[1::3], targets[2::3], strict=True):
        target = binary or documented
        parts = re.split(r"(?m)^---- (.*) stdout ----$", output.rpartition("\nfailures:\n")[0])
        errors = dict(zip(parts[1::2], parts[2::2], strict=True))
        listing = output.partition("\nfailures:\n")[0]
        tests = re.findall(r"(?m)^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)\b", listing)
        totals = re.findall(r"(?m)^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", output)
        counts = [int(count) for each in (totals if documented else totals[:1]) for count in each]
        if totals and sum(counts) != len(tests):
            raise ValueError
        for name, word in tests:
            # A doc test's line moves with every edit above it.
            stable = re.sub(r" \(line \d+\)", "", name)
            entries.append((f"{target}::{stable}", Result(_CARGO_OUTCOMES[word], None, errors.get(name, ""))))
        if not totals and "error: test failed" in output:
            broken.append(target)
            entries.append(_outside_tests(target, output))
    if not targets and "test result: " in text:
        raise ValueError
    return Record(entries, not broken)


def _outside_tests(name: str, error: str) -> Entry:
    return name, Result(Outcome.FAILED, None, error, is_test=False)


@dataclass(frozen=True)
class Runner:
    name: str
    records: str  # matches the paths of its records
    read: Callable[[bytes], Record]
    # The programs that hooks/stand_in.sh comes before.
    programs: tuple[str, ...] = ()
    # Whether it leaves its records in the worktree by itself, and not in the collector's folder.
    in_worktree: bool = False


JUNIT_XML = Runner("JUnit XML", r"reports/.*\.xml", from_junit_xml)
GRADLE = Runner("Gradle", r"(.*/)?build/test-results/.*/TEST-[^/]*\.xml", from_junit_xml, in_worktree=True)
RUNNERS = (
    Runner("pytest", r"results/pytest-\w+", from_hook, ("pytest", "coverage", "uv", "poetry", "pdm")),
    Runner("unittest", r"results/unittest-\w+", from_hook, ("python", "python3")),
    Runner("Jest", r"results/jest-[\d-]+", from_hook),
    Runner("Vitest", r"results/vitest-[\d-]+", from_hook),
    Runner("Mocha", r"results/mocha-[\d-]+", from_hook),
    Runner("node:test", r"results/node-[\d-]+", from_hook, ("node",)),
    Runner("Go", r"results/go-\d+", from_go_test, ("go",)),
    Runner("Cargo", r"results/cargo-\d+", from_cargo_test, ("cargo",)),
    Runner(
        "Maven",
        r"(.*/)?target/(surefire|failsafe)-reports/TEST-[^/]*\.xml",
        from_junit_xml,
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
