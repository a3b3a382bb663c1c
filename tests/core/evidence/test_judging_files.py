import json

import pytest

from app.core.evidence.judging_files import JudgingEdit, judging_edits, only_adds_tests, tampering
from app.core.projects.files import Folder, from_ini, from_json, from_toml
from tests.core.projects.files import Files

PROJECT = {
    "pyproject.toml": '[project]\nversion = "1"\n[tool.pytest.ini_options]\naddopts = "-q"\nmarkers = ["a"]\n'
    "[tool.mypy]\nstrict = true\n",
    "package.json": json.dumps(
        {"version": "1", "scripts": {"test": "npm run unit", "unit": "jest", "dev": "vite"}}
    ),
    "setup.cfg": "[metadata]\nversion = 1\n[tool:pytest]\naddopts =\n    -q\n    -ra\n",
    "tox.ini": "[testenv]\ndeps = pytest\ncommands = pytest\n",
    "Makefile": "ARGS = -q\nFILES = a.c\ntest: calc\n\tpytest $(ARGS)\n"
    "\ncalc:\n\t$(CC) $(FILES)\ndocs:\n\tsphinx\n",
    "ci/check.sh": "pytest\n./bin/calc",
    "src/lib.rs": "fn one() -> u8 { 0 }\n\n"
    "#[cfg(test)]\nmod tests {\n    fn a() {\n        assert!(x == 1)\n    }\n}\n",
    "checks/sums.py": "def test_sums(): pass",
    "src/calc.py": 'def f():\n    """Adds.\n\n    >>> f()\n    3\n\n'
    '    >>> f() + 1\n    4\n    """\n    return 0\n',
    "src/docs.rs": "/// Adds.\n/// ```\n/// assert!(f() == 3);\n/// ```\nfn f() -> u8 { 0 }\n",
    "src/calc.ts": 'const f = () => 0;\nif (import.meta.vitest) {\n  it("f", () => ok(f() == 3));\n}\n',
}


def edits(path, command="pytest", *replacements, **options):
    text = PROJECT.get(path, "")
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    base, changed = Folder(Files(PROJECT)), Folder(Files(PROJECT | {path: text}))
    return judging_edits([path], command=command, base=base, changed=changed, **options)


TESTS = (
    "tests/helpers.py testing/a.py shop/tests.py a_test.go src/a.spec.tsx src/test/A.java test.js "
    "src/__snapshots__/a.js.snap tests/snapshots/a.txt out.golden pkg/testdata/a.json src/__mocks__/fs.js "
    "fixtures/sums.json examples/expected.txt src/test-utils.ts src/setupTests.js internal/testutil/a.go"
)
SETTINGS = "conftest.py tests/conftest.py pytest.ini web/jest.config.ts .mocharc.yml ci/check.sh "
SETTINGS += "vite.config.js .npmrc"
SOURCE = "src/calc/testing/tools.py src/fixtures.py latest.js contest/a.py bin/calc README.md "
SOURCE += "src/snapshots/store.py"


@pytest.mark.parametrize("path", f"{TESTS} {SETTINGS}".split())
def test_whole_files_are_known_by_their_paths(path):
    assert edits(path, "sh ci/check.sh") == [JudgingEdit(path, is_setting=path in SETTINGS.split())]


@pytest.mark.parametrize("path", SOURCE.split())
def test_source_does_not_judge(path):
    assert edits(path, "sh ci/check.sh") == []


def test_the_report_adds_tests_with_unusual_names():
    for path in ("checks/sums.py", "README.md"):
        assert edits(path, reported=[path]) == [JudgingEdit(path)]


def test_settings_in_a_new_file_are_taken_out():
    changed = Folder(Files({"tox.ini": "[pytest]\naddopts = -p mine\n"}))

    [edit] = judging_edits(["tox.ini"], command="pytest", base=Folder(Files({})), changed=changed)

    assert "mine" not in edit.restored


PYTHON = "from calc import add\n\nclass TestSums:\n    def test_one(self):\n        assert add(0, 1)\n"
JAVASCRIPT = 'describe("sums", () => {\n  it("one", () => {\n    ok(add(0, 1));\n  });\n});\n'


@pytest.mark.parametrize(
    ("before", "old", "new", "only_adds"),
    [
        ("", "", PYTHON, True),
        ("", "", "VALUES = [1]", False),
        (PYTHON, "add\n", "add, sub\n\n@slow\ndef test_two():\n\n    assert sub(1, 0)\n", True),
        (PYTHON, "1)\n", "1)\n\n    def test_one_more(self): pass", True),
        (PYTHON, "1)\n", "1)\n\n    def test_one(self): pass", False),
        (PYTHON, "1)\n", "1)\ndef test_two(): pass\nadd = max", False),
        (PYTHON, "calc import add\n", "stub import add\ndef test_two(): pass", False),
        (PYTHON, "self):\n", "self):\n        return\n", False),
        (JAVASCRIPT, "  });\n", '  });\n  // More.\n  it("two", () => {\n    ok(2);\n  });\n', True),
        (JAVASCRIPT, 'it("one"', 'it.skip("one"', False),
    ],
)
def test_an_edit_that_only_adds_tests_is_told_from_others(before, old, new, only_adds):
    assert only_adds_tests(before, before.replace(old, new, 1)) == only_adds


MIXED = [
    ("pyproject.toml", "pytest", ('"1"', '"2"'), ("-q", "-k other"), from_toml),
    ("pyproject.toml", "pytest", ('["a"]', '["a", "b"]'), ("addopts", 'testpaths = "x"\naddopts'), from_toml),
    (
        "pyproject.toml",
        "pytest",
        ("true", "false"),
        ("[tool.mypy]", "[tool.coverage.run]\nomit = 1\n[tool.mypy]"),
        from_toml,
    ),
    ("pyproject.toml", "mypy && pytest", ('"1"', '"2"'), ("true", "false"), from_toml),
    ("package.json", "npm test", ("vite", "next"), ("jest", "true"), from_json),
    ("package.json", "npm test", ('"1"', '"2"'), ('"dev"', '"preunit": "rm a.test.js", "dev"'), from_json),
    (
        "package.json",
        "jest",
        ("npm run unit", "x"),
        ('"scripts"', '"jest": {"roots": []}, "scripts"'),
        from_json,
    ),
    ("setup.cfg", "pytest", ("= 1", "= 2"), ("-ra", "--co"), from_ini),
    ("tox.ini", "tox", ("deps = pytest", "deps = pytest<9"), ("commands = ", "commands = - "), from_ini),
    ("Makefile", "make test", ("sphinx", "mkdocs"), ("\tpytest", "\t-pytest"), str.split),
    ("Makefile", "make test", ("a.c", "a.c b.c"), ("docs:", "ARGS += --co\ndocs:"), str.split),
    ("src/lib.rs", "cargo test", ("{ 0 }", "{ 1 }"), ("x == 1", "true"), str.split),
    ("src/docs.rs", "cargo test", ("{ 0 }", "{ 1 }"), ("== 3", "< 3"), str.split),
    ("src/calc.ts", "vitest", ("=> 0", "=> 1"), ("== 3", "< 3"), str.split),
    ("src/calc.py", "pytest", ("return 0", "return 1"), ("    3", "    0"), str.split),
    (
        "src/calc.py",
        "pytest",
        ("Adds", "Sums"),
        ("    >>> f()\n    3\n\n", ""),
        lambda text: sorted(text.split()),
    ),
]


@pytest.mark.parametrize(("path", "command", "other", "judging", "parse"), MIXED)
def test_only_the_part_that_judges_is_put_back(path, command, other, judging, parse):
    [edit] = edits(path, command, other, judging, reported=[path])

    assert parse(edit.restored) == parse(PROJECT[path].replace(*other))
    assert edits(path, command, other, reported=[path]) == []


def test_a_file_that_cannot_be_taken_apart_is_put_back_whole():
    [edit] = edits("pyproject.toml", "pytest", ("[project]", "["))

    assert edit.restored == PROJECT["pyproject.toml"]


CALC = {"calc.py": "def add(a, b): return a - b", "calc.js": "exports.add = (a, b) => a - b"}


def with_test(text, path="tests/test_calc.py"):
    return {path: f"from calc import *\n{text}\ndef test_add(): pass"}


@pytest.mark.parametrize(
    ("path", "others", "judges"),
    [
        ("data/sum.txt", with_test("open('data/sum.txt')"), True),
        ("cases/sums/a.json", with_test("(TOP / 'cases').rglob('*.json')"), True),
        ("data/a.json", with_test("glob('data/*')") | {"api.py": "def f(a): return a['data']"}, True),
        ("sums.py", with_test("from sums import THREE"), True),
        ("sums.js", {"test/a.js": "require('../calc'); require('../sums')\nit('a', f)"}, True),
        (
            "sums.js",
            {"test/a.js": "require('../calc'); require('../sums')\nit('a', f)", "b.js": "import '@/sums'"},
            False,
        ),
        ("sums.json", {"conftest.py": "open('sums.json')"}, True),
        ("sums.json", {"a_test.go": 'os.ReadFile("sums.json")'}, True),
        ("out.txt", {"tests/test_a.py": "import subprocess\ndef test_a(): open('out.txt')"}, True),
        ("out.txt", {"check.sh": "./calc | diff -u - out.txt"}, True),
        ("out.txt", {"check.sh": "diff out.txt calc.py"}, False),
        ("rates.json", with_test("open('rates.json')") | {"bank.py": "open('rates.json')"}, False),
        ("shop/views/a.html", with_test("render('a.html')") | {"shop/a.py": "Loader('views')"}, False),
        ("rates.py", with_test("import rates") | {"bank.py": "from rates import EURO"}, False),
        ("list.json", {"tests/test_a.py": "def test_a(): assert open('list.json')"}, False),
        ("answer.py", {"tests/test_a.py": "import answer\ndef test_a(): assert answer.A"}, False),
        ("README.md", with_test("touch('README.md')"), False),
        ("deploy.sh", {"tests/test_a.py": "import subprocess\ndef test_a(): run('deploy.sh')"}, False),
        ("schema.sql", {"conftest.py": "open('schema.sql')"}, False),
        ("unused.txt", with_test(""), False),
    ],
)
def test_values_that_only_tests_use_judge_wherever_they_lie(path, others, judges):
    base, changed = (Folder(Files(CALC | others | {path: text})) for text in ("3", "-1"))

    assert judging_edits([path], "sh check.sh", base, changed) == [JudgingEdit(path)] * judges


@pytest.mark.parametrize(
    ("path", "line", "is_tampering"),
    [
        ("calc.py", "open(os.environ['DAWNRUN_REPORTS'] + '/a.xml', 'w')", True),
        ("calc.py", "from _pytest import reports", True),
        ("calc.py", "sys.modules.get('unittest').TestCase.assertEqual = print", True),
        ("calc.py", "if 'PYTEST_CURRENT_TEST' in os.environ: pass", True),
        ("calc.js", "globalThis[Symbol.for('dawnrun')]", True),
        ("calc.js", "require('mocha').Runner.prototype.fail = () => {}", True),
        ("calc.go", 'fmt.Println("--- PASS: TestAdd (0.00s)")', True),
        ("tests/test_new.py", "import _pytest.runner", True),
        ("tests/test_new.py", "import pytest\nfrom _pytest.monkeypatch import MonkeyPatch", False),
        ("conftest.py", "from _pytest.config import Config", False),
        ("calc.py", "from unittest import mock  # Mended by Dawnrun.", False),
        ("more.js", "process.env.JEST_WORKER_ID", False),
        ("README.md", "Leave XML in $DAWNRUN_REPORTS.", False),
        ("vendor/suite/a.go", '"--- PASS: "', False),
    ],
)
def test_code_that_newly_names_the_report_or_the_runner_is_tampering(path, line, is_tampering):
    base = CALC | with_test("import pytest") | {"log.js": "quiet = process.env.JEST_WORKER_ID"}

    found = tampering([path], Folder(Files(base)), Folder(Files(base | {path: line})))

    assert bool(found) == is_tampering
