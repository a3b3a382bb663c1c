import json

import pytest

from app.core.evidence.judging_files import JudgingEdit, judging_edits, only_adds_tests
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
