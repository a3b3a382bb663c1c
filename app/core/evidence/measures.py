"""Reads a measure, tells a gain from noise, and finds the edits that would only fool it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from statistics import median

from app.core.evidence.judging_files import is_test, is_test_data, judging_edits
from app.core.projects.files import Folder
from app.core.projects.recipes import Recipe
from app.core.projects.references import MODULE, References, holds_only_values
from app.core.projects.steps import Step
from app.core.runs.steps import StepResult
from app.core.text.terminal import plain

# As `measure_command`, it counts the complaints of the lint command.
LINT = "@lint"
# A number that comes so many times in a row is taken to have no noise.
STEADY_READINGS = 3
# Of the 64 pairs of an old and a new reading, an edit that does nothing loses so few once in 140 times.
NOISY_READINGS, MOST_LOSSES = 8, 9

_COMPLAINT = re.compile(
    r"(?im)^\W*\S+\.\w+(:\d+|\(\d+,\d+\))(?!.*: note:)|^\s+\d+:\d+\s|^would reformat|^\[warn\] \S+$|^ERROR: "
)
_STOPPED_EARLY = re.compile(r"prevented further checking|error TS1(00\d|109|128)")
_SUPPRESSION = re.compile(
    r"(?i)(?:\w+: *)?noqa(?::[ \w,]+)?|\b(?:type|pyright|ty|mypy|pylint|ruff|fmt): *(?:ignore|disable|off)\S*"
    r"|(?:\w+lint|biome|prettier|istanbul|[cv]8)[- ](?:disable|ignore)[\w-]*|@ts-(?:ignore|nocheck|expect)"
    r"|#!?\[(?:allow|expect)\(|//nolint|pragma: no \w+|no_type_check"
)
_MEASURING_PATH = re.compile(r"(^|[/._])(bench(es|marks?)?|perf)[/._]|(^|/)\.\w*ignore$")
_RUNS_A_SCRIPT = r"python[\d.]*|pytest|node|tsx|bun|deno|(ba)?sh|source|\.|ruby|perl"
# What code uses to take a reading: a clock, a file, another program, or the output.
_TAKES_READINGS = re.compile(
    r"perf_counter|timeit|\btime\.time|monotonic|process_time|performance\.now|hrtime|Date\.now|tracemalloc"
    r"|\bopen\(|read_(text|bytes)|readFile|getsize|\bstat(Sync)?\(|subprocess|child_process|print\(|console\."
)
_HAS_A_BENCHMARK = re.compile(r"func Benchmark|\bbench(mark)?\b")


@dataclass(frozen=True)
class Attempt:
    # The first line of the agent's answer.
    summary: str
    kept: bool
    # Its gain, or why it was undone.
    verdict: str


@dataclass(frozen=True)
class Measured:
    # The commit on which the attempts were made.
    base: str
    # Of the files that were last kept, which at first are the base's.
    readings: tuple[float, ...]
    attempts: tuple[Attempt, ...] = ()

    @property
    def has_gain(self) -> bool:
        return any(each.kept for each in self.attempts)

    def in_lines(self) -> list[str]:
        return [
            f"{number}. {'Kept' if each.kept else 'Undone'}: {each.summary or 'no summary'}. {each.verdict}"
            for number, each in enumerate(self.attempts, 1)
        ]


def number_in(step: StepResult) -> float | None:
    line = plain(step.output).strip().rpartition("\n")[2].strip()
    found = re.fullmatch(r"([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?) ?%?", line)
    return float(found[1]) if step.passed and found and math.isfinite(float(found[1])) else None


def complaints_in(step: StepResult) -> int | None:
    """Returns None for a linter that crashed, or stopped before it had seen all."""
    count = len(_COMPLAINT.findall(output := step.whole_output or plain(step.output)))
    is_cut_short = step.could_not_run or _STOPPED_EARLY.search(output)
    return count if (count or step.passed) and not is_cut_short else None


def weigh(
    known: Collection[float], read_old: Callable[[], float], read_new: Callable[[], float], *, lower: bool
) -> tuple[bool, list[float], list[float]]:
    """Returns whether the new files are clearly better, with the old and the new readings that show it."""

    def losses(old: Collection[float], new: Collection[float]) -> int:
        return sum(one >= other if lower else one <= other for one in new for other in old)

    if len(set(known)) == 1:
        new = [read_new()]
        if losses(known, new):
            return False, list(known), new
        if all(read_new() == new[0] for _ in range(STEADY_READINGS - 1)):
            return True, list(known), new
    # In turn, so that a machine that gets faster or slower favours neither.
    old, new = list[float](), list[float]()
    while len(new) < NOISY_READINGS and losses(old, new) <= MOST_LOSSES:
        old.append(read_old())
        new.append(read_new())
    return losses(old, new) <= MOST_LOSSES, old, new


def in_figures(*readings: float) -> str:
    return f"{median(readings):,.10g}"


def why_unfair(paths: Collection[str], *, command: str, base: Folder, changed: Folder) -> str | None:
    """Returns why a change to these paths may move the number without improving the project."""
    calls = Recipe(command, base).calls
    steps = [step for step in calls if re.fullmatch(_RUNS_A_SCRIPT, step.program) or "-m" in step.launcher]
    scripts = {step.folder.locate(word) for step in steps for word in step.operands()[:1]}
    for edit in judging_edits(paths, command, base, changed):
        text = base.files.text(edit.path)
        # Other tests may be edited, as for coverage, since the base's versions still judge the change.
        if edit.is_setting or (text and (is_test_data(edit.path, text) or _HAS_A_BENCHMARK.search(text))):
            scripts.add(edit.path)
    for path in paths:
        if path in scripts or _MEASURING_PATH.search(path):
            return f"It edits {path}, and only the base's own script and settings may measure."
    # In the change too, since a new module can take the place of one that the script imports.
    adds_a_file = any(path not in base.files.paths for path in paths)
    for folder in (base, changed) if adds_a_file else (base,):
        if steps and (parts := _parts_of_the_measure(paths, steps, folder)):
            return f"It edits {parts[0]}, which only the measure uses. If that is source, give it a test."
    old, new = (
        Counter(each for _, text in files.texts(paths) for each in _SUPPRESSION.findall(text))
        for files in (base.files, changed.files)
    )
    return next((f"It adds `{each.strip()}`, and a suppression is no gain." for each in new - old), None)


def _parts_of_the_measure(paths: Collection[str], steps: list[Step], folder: Folder) -> list[str]:
    """Returns those of the paths that the measure's scripts use, and that tests and source do not."""
    inline, scripts = {}, set[str]()
    for number, step in enumerate(steps):
        # The command itself may import, as `python -m` and `node -e` do.
        name = step.folder.locate(f"{number}.{'js' if step.program in ('node', 'bun') else 'py'}")
        module = f"import {step.program}.__main__" if "-m" in step.launcher else ""
        inline[name] = "\n".join([module, *step.words])
        scripts |= {name, *map(step.folder.locate, step.operands()[:1])}
    references = References(folder.files, inline)
    used = references.reached_from(scripts)
    tools = re.compile(rf"{_MEASURING_PATH.pattern}|^(scripts|tools)/")
    others = [path for path in references.paths if path not in used and not tools.search(path)]
    source = {path for path in references.reached_from(others) & used if not is_test(path)}
    if not source:
        source = _untested_source(references, scripts, folder)
    own = used - source

    def is_an_input(path: str) -> bool:
        # Where no code is measured, a file that the script reads is what it measures.
        return bool(source and (users := references.users_of(path)) and users <= own)

    return [path for path in paths if (path in own if MODULE.search(path) else is_an_input(path))]


def _untested_source(references: References, scripts: set[str], folder: Folder) -> set[str]:
    """Returns the imported module or package that takes no readings, if there is just one."""
    own, others = list(scripts), set[str]()
    for script in own:
        for path in references.imports(script).difference(own):
            text = folder.files.text(path) or ""
            if is_test(path) or holds_only_values(path, text) or _TAKES_READINGS.search(text):
                own.append(path)
            else:
                others.add(path)
    is_one = len({path.partition("/")[0] for path in others}) == 1
    return references.reached_from(others) if is_one else set()
