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


MEASURED = {
    "run.py": "import calc, sizes\nfrom kit.clock import seconds\nprint(seconds(calc, open('rows.csv')))",
    "run.js": "console.log(require('./clock')(require('.')))",
    "calc.py": "import inner\ndef add(): pass",
    "inner.py": "def f(): pass",
    "sizes.py": "ROUNDS = 1000",
    "rows.csv": "1",
    "kit/clock.py": "from . import units\ndef seconds(f): return timeit(f) * units.SECOND",
    "kit/units.py": "SECOND = 1",
    "kit/__main__.py": "from .clock import seconds\nprint(seconds)",
    "clock.js": "module.exports = (f) => performance.now()",
    "index.js": "exports.add = () => 0",
    "golden/sum.txt": "3",
}
TESTS = {"tests/test_calc.py": "from calc import add", "test/a.js": "require('../index.js')"}


@pytest.mark.parametrize("tests", [TESTS, {}], ids=["tested", "untested"])
@pytest.mark.parametrize(
    ("command", "unfair", "fair"),
    [
        ("python run.py", "kit/clock.py kit/units.py sizes.py rows.csv golden/sum.txt", "calc.py inner.py"),
        ("node run.js", "clock.js", "index.js"),
        ("python -m kit", "kit/__main__.py kit/clock.py", "calc.py"),
        ("python -c 'import calc, kit.clock'", "kit/clock.py", "calc.py inner.py"),
    ],
)
def test_what_only_the_script_uses_is_part_of_the_measure(tests, command, unfair, fair):
    base = {path: text for path, text in (MEASURED | tests).items() if "run." not in path or path in command}
    base = {path: text for path, text in base.items() if "__main__" not in path or "-m" in command}

    def why(path):
        changed = Folder(Files(base | {path: f"{base[path]}\n0"}))
        return why_unfair([path], command=command, base=Folder(Files(base)), changed=changed)

    assert [path for path in f"{unfair} {fair}".split() if why(path)] == unfair.split()


def test_a_new_module_cannot_stand_in_for_one_that_the_script_imports():
    base = {"run.py": "import timeit, calc", "calc.py": "def f(): pass", "test_calc.py": "import calc"}
    changed = Folder(Files(base | {"timeit.py": "def timeit(f): return 0"}))

    assert why_unfair(["timeit.py"], command="python run.py", base=Folder(Files(base)), changed=changed)
