"""Prepares one run of a check command to record its tests, and reads the records afterwards."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from app.core.evidence.results import Outcome, Report, Result
from app.core.limits import KIB, MIB, TEST_REPORT_BYTES, TESTS_A_REPORT
from app.core.text.formatting import storable
from app.core.text.terminal import plain
from app.system.untrusted_folder import UntrustedFolder
from app.test_runners import runners
from app.test_runners.runners import GRADLE, JUNIT_XML, RUNNERS, Record, Runner

_HOOKS = Path(__file__).with_name("hooks")
_ERROR_CHARACTERS = 8_000
_TOO_LARGE = f"the test reports are past {TESTS_A_REPORT:,} tests or {TEST_REPORT_BYTES // MIB} MiB"


class _Unread(Exception):
    """Its text goes on from "The exit code decides, because"."""


class Collector:
    """Run the unchanged command in `cwd` with `variables` added to its environment, and then call `read`.

    The folder is fresh, lies outside the worktree at `top`, and is writable for the command. With `only`,
    the command runs just the tests of those names, or their files, where the runner allows. Its exit code
    then means nothing.
    """

    def __init__(
        self,
        folder: Path,
        *,
        top: Path,
        cwd: Path,
        environment: Mapping[str, str],
        only: Collection[str] = (),
    ) -> None:
        self._folder, self._top, self._cwd = folder.resolve(), top.resolve(), cwd.resolve()
        # Under this name, Node's tools neither transform the hooks nor count them in a project's coverage.
        hooks, path = self._folder / "node_modules", environment.get("PATH", os.defpath)
        shutil.copytree(_HOOKS, hooks, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("node_modules/bin", "results", "reports"):
            (self._folder / name).mkdir()
        (hooks / "stand_in.sh").chmod(0o755)
        for program in (
            each for runner in RUNNERS for each in runner.programs if shutil.which(each, path=path)
        ):
            (hooks / "bin" / program).symlink_to("../stand_in.sh")
        (hooks / "settings.json").write_text(json.dumps({"cwd": str(self._cwd), "only": list(only)}))
        (hooks / "go-only").write_text(runners.go_pattern(only))
        (hooks / "cargo-only").write_text(runners.cargo_filters(only))
        self.variables = {
            "DAWNRUN_REPORTS": str(self._folder / "reports"),
            "PATH": f"{hooks}/bin:{path}",
            "PYTHONPATH": ":".join(filter(None, (str(hooks), environment.get("PYTHONPATH")))),
            "NODE_OPTIONS": f'{environment.get("NODE_OPTIONS", "")} -r "{hooks}/node_runners.cjs"',
        }
        if options := runners.maven_options(only):
            self.variables["MAVEN_OPTS"] = environment.get("MAVEN_OPTS", "") + options
        self._earlier = set()
        for runner, name, status in _records_in(self._top, in_worktree=True):
            self._earlier.add((name, status.st_mtime_ns))
            # Gradle would find the tests up to date. Its own `binary` folder shows that this is no fixture.
            if runner is GRADLE and (self._top / name).with_name("binary").is_dir():
                UntrustedFolder(self._top).remove(name)

    def read(self) -> Report:
        try:
            return self._report(list(self._records()))
        except _Unread as unread:
            return Report(note=f"The exit code decides, because {unread}.")

    def _records(self) -> Iterator[tuple[Runner, Record]]:
        size = tests = 0
        for root, in_worktree in ((self._folder, False), (self._top, True)):
            for runner, name, status in _records_in(root, in_worktree=in_worktree):
                if (name, status.st_mtime_ns) in self._earlier:
                    continue
                if (size := size + max(status.st_size, KIB // 2)) > TEST_REPORT_BYTES:
                    raise _Unread(_TOO_LARGE)
                if (content := UntrustedFolder(root).read(name, limit=status.st_size)) is None:
                    continue
                if (tests := tests + content.count(b"<testcase") + content.count(b'\n["')) > TESTS_A_REPORT:
                    raise _Unread(_TOO_LARGE)
                try:
                    yield runner, runner.read(content)
                except (ValueError, SyntaxError, LookupError, RecursionError):
                    raise _Unread(f"the results from {runner.name} could not be read") from None

    def _report(self, records: list[tuple[Runner, Record]]) -> Report:
        own_xml = [record for runner, record in records if runner is JUNIT_XML and record.entries]
        known = [record for runner, record in records if runner is not JUNIT_XML]
        tests, weight, tidied = dict[str, Result](), list(Outcome).index, cache(self._tidied)
        for record in known + _without_repeats(own_xml, known):
            for name, result in record.entries:
                name = re.sub(r" at 0x[0-9a-f]+", "", self._clean(name))
                if name not in tests or weight(result.outcome) > weight(tests[name].outcome):
                    tests[name] = tidied(result)
        if len(tests) > TESTS_A_REPORT:
            raise _Unread(_TOO_LARGE)
        if not (tests or known):
            raise _Unread("the check reported no result for each test")
        in_worktree = [runner for runner, _ in records if runner.in_worktree]
        runs = len(known) - len(in_worktree) + len(set(in_worktree))
        note = "" if tests else "The exit code decides, because the check ran no test."
        return Report(tests, runs, not all(record.finished for record in known), bool(own_xml), note)

    def _tidied(self, result: Result) -> Result:
        path = Path(os.path.normpath(self._cwd / (result.file or "/")))
        file = storable(str(path.relative_to(self._top))) if path.parent.is_relative_to(self._top) else None
        error = self._clean(result.error) if result.outcome is Outcome.FAILED else ""
        return replace(result, file=file, error=error)

    def _clean(self, text: str) -> str:
        """Plain text of a bounded length, which is the same wherever the worktree lies."""
        if len(text) > _ERROR_CHARACTERS:
            text = f"{text[: _ERROR_CHARACTERS // 2]}\n…\n{text[-_ERROR_CHARACTERS // 2 :]}"
        return storable(plain(text)).replace(f"{self._top}/", "").strip()


def _records_in(root: Path, *, in_worktree: bool) -> Iterator[tuple[Runner, str, os.stat_result]]:
    """Each record below the folder, with its runner and its relative path. No link is followed."""
    candidates = [runner for runner in RUNNERS if runner.in_worktree == in_worktree]
    waiting, suffix = [""], ".xml" if in_worktree else ""
    for folder in waiting:
        with suppress(OSError):
            # Most of a worktree's files are dropped before any more time is spent on them.
            entries = [e for e in os.scandir(root / folder) if e.name.endswith(suffix) or e.is_dir()]
            for entry in sorted(entries, key=lambda entry: entry.name):
                name = folder + entry.name
                if entry.is_dir(follow_symlinks=False):
                    waiting += [] if re.match(r"\.|node_modules$", entry.name) else [f"{name}/"]
                else:
                    found = (runner for runner in candidates if re.fullmatch(runner.records, name))
                    yield from ((runner, name, entry.stat(follow_symlinks=False)) for runner in found)


def _without_repeats(own_xml: list[Record], known: list[Record]) -> list[Record]:
    """Leaves out XML in which a runner has written its tests a second time, under other names."""
    if not (own_xml and known):
        return own_xml
    titles = {title for record in known for name, _ in record.entries for title in _titles(name)}
    return [xml for xml in own_xml if fmean(titles.isdisjoint(_titles(n)) for n, _ in xml.entries) >= 0.5]


def _titles(name: str) -> set[str]:
    """The letters of a test's own title, alone and with those of its suites."""
    parts = [re.sub(r"\W", "", part) for part in re.split("::| > ", name)]
    return {parts[-1], "".join(parts[1:]) or re.sub(r"\W", "", name.rpartition(".")[2])}
