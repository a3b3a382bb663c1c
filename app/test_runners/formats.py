"""Reads each runner's record of its tests. A record that cannot be trusted raises ValueError."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from defusedxml import ElementTree

from app.core.evidence.results import Outcome


class Entry(NamedTuple):
    name: str
    outcome: Outcome
    file: str | None = None  # absolute, or relative to the command's folder
    error: str = ""
    is_test: bool = True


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
                is_test = word != "errored"
                entries.append(
                    Entry(name, Outcome(word) if is_test else Outcome.FAILED, file, error, is_test)
                )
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
            entries.append(Entry(name, Outcome.FAILED, file, error, bool(re.search(_JUNIT_TEST, name))))
        else:
            entries.append(Entry(name, Outcome.SKIPPED if "skipped" in tags else Outcome.PASSED, file))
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
            entries += [Entry(f"{package}.{n}", kept[n], None, "\n".join(said.get(n, ()))) for n in kept]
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
        if totals and sum(
            int(count) for each in totals[: len(totals) if documented else 1] for count in each
        ) != len(tests):
            raise ValueError
        for name, word in tests:
            # A doc test's line moves with every edit above it.
            stable = re.sub(r" \(line \d+\)", "", name)
            entries.append(Entry(f"{target}::{stable}", _CARGO_OUTCOMES[word], None, errors.get(name, "")))
        if not totals and "error: test failed" in output:
            broken.append(target)
            entries.append(_outside_tests(target, output))
    if not targets and "test result: " in text:
        raise ValueError
    return Record(entries, not broken)


def _outside_tests(name: str, error: str) -> Entry:
    return Entry(name, Outcome.FAILED, None, error, is_test=False)
