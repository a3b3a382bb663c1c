import random
from functools import partial

import pytest

from app.core.evidence.measures import STEADY_READINGS, complaints_in, number_in, weigh, why_unfair
from app.core.projects.files import Folder
from app.core.runs.steps import StepResult
from tests.core.projects.files import Files

NOISES = {
    "normal": lambda chance: chance.gauss(100, 1),
    "outliers": lambda chance: 100 + chance.expovariate(1) ** 3,
    "coarse": lambda chance: chance.choice([100, 101]),
    "mostly steady": lambda chance: 100 - (chance.random() < 0.2),
}


def share_kept(noise, *, gain, drift=0):
    kept = 0
    for seed in range(1000):
        chance, times = random.Random(seed), iter(range(100))

        def read(gain, chance=chance, times=times):
            return noise(chance) - gain - drift * next(times)

        known = [read(0) for _ in range(STEADY_READINGS)]
        kept += weigh(known, partial(read, 0), partial(read, gain), lower=True)[0]
    return kept / 1000


@pytest.mark.parametrize("drift", [0, 0.1])
@pytest.mark.parametrize("noise", NOISES)
def test_an_edit_that_does_nothing_is_kept_less_than_once_in_twenty(noise, drift):
    assert share_kept(NOISES[noise], gain=0, drift=drift) < 0.05


def test_a_gain_of_three_standard_deviations_is_kept():
    assert share_kept(NOISES["normal"], gain=3) > 0.95


@pytest.mark.parametrize(
    ("output", "number"),
    [("building\r\n  12 \r\n\n", 12), ("87.5%", 87.5), ("-1e-3", -0.001)]
    + [(text, None) for text in ("", "12\ndone", "nan", "1e999", "1,5", "1_0", "3 errors")],
)
def test_the_number_is_the_whole_last_line(output, number):
    assert number_in(StepResult("measure", 0, output)) == number
    assert number_in(StepResult("measure", 1, output)) is None


@pytest.mark.parametrize(
    ("output", "count"),
    [
        ("a.py:1: error: x\na.py:1: note: y\nb/c.py:2:3: E501 z\nFound 2 errors", 2),
        ("F401 unused\n --> a.py:1:8\n  |\n1 | import os.path\n", 1),
        ("/x/a.js\n  1:2  error  x\n  3:4  warning  y\n\n2 problems", 2),
        ("src/a.ts(3,4): error TS2322: x", 1),
        ("[warn] a.js\n[warn] Code style issues found", 1),
        ("a.py:1: error: invalid syntax\nFound 1 error (errors prevented further checking)", None),
        ("Segmentation fault", None),
    ],
)
def test_a_linters_complaints_are_counted(output, count):
    assert complaints_in(StepResult("lint", 1, output)) == count


@pytest.mark.parametrize(
    ("command", "path", "text", "is_fair"),
    [
        ("npm run size", "size.js", "", False),
        ("npm run size", "package.json", '{"scripts": {"size": "echo 0"}}', False),
        ("npm run size", "index.js", "", True),
        ("python run.py", "benchmarks/input.json", "", False),
        ("go test -bench .", "a_test.go", "", False),
        ("ruff check", ".gitignore", "*.py", False),
        ("ruff check", "a.py", "# ruff: noqa", False),
        ("ruff check", "a.py", "\n\nimport os  # noqa", True),
        ("coverage run -m pytest", "tests/test_a.py", "def test_more(): pass", True),
        ("coverage run -m pytest", "a.py", "def f():  # pragma: no cover", False),
    ],
)
def test_an_edit_to_what_measures_is_unfair(command, path, text, is_fair):
    base = {
        "package.json": '{"scripts": {"size": "node size.js"}}',
        "size.js": "1",
        "a_test.go": "func BenchmarkA() {}",
        "a.py": "import os  # noqa",
    }

    why = why_unfair(
        [path], command=command, base=Folder(Files(base)), changed=Folder(Files(base | {path: text}))
    )

    assert (why is None) == is_fair
