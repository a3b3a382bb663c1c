import json

import pytest

from app.core.evidence.judging_files import JudgingEdit, Role, judging_edits
from app.core.evidence.results import Outcome, Report, Result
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
    "vite.config.js": "export default { test: { globals: true } }",
    "checks/sums.py": "def test_sums(): pass",
    "src/calc.py": '""">>> 1\n1"""',
}


def edits(path, command="pytest", *replacements, **options):
    text = PROJECT.get(path, "")
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    base, changed = Folder(Files(PROJECT)), Files(PROJECT | {path: text})
    return judging_edits([path], command=command, base=base, changed=changed, **options)


@pytest.mark.parametrize(
    ("role", "paths"),
    [
        (
            Role.TEST,
            "tests/helpers.py testing/a.py shop/tests.py a_test.go src/a.spec.tsx src/test/A.java test.js",
        ),
        (Role.SNAPSHOT, "src/__snapshots__/a.js.snap tests/snapshots/a.txt out.golden"),
        (Role.FIXTURE, "pkg/testdata/a.json tests/fixtures/a.png src/__mocks__/fs.js"),
        (
            Role.SETTINGS,
            "conftest.py tests/conftest.py pytest.ini web/jest.config.ts .mocharc.yml ci/check.sh",
        ),
    ],
)
def test_whole_files_are_known_by_their_paths(role, paths):
    for path in paths.split():
        assert edits(path, "sh ci/check.sh") == [JudgingEdit(path, role)]


@pytest.mark.parametrize(
    "path",
    ["src/calc/testing/tools.py", "src/fixtures.py", "latest.js", "contest/a.py", "bin/calc", "README.md"],
)
def test_source_does_not_judge(path):
    assert edits(path, "sh ci/check.sh") == []


def test_the_report_adds_tests_with_unusual_names_but_not_source_with_doctests():
    report = Report({path: Result(Outcome.PASSED, path) for path in ("checks/sums.py", "src/calc.py")})

    assert edits("checks/sums.py", report=report) == [JudgingEdit("checks/sums.py", Role.TEST)]
    assert edits("src/calc.py", "pytest", ("1", "2"), report=report) == []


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
]


@pytest.mark.parametrize(("path", "command", "other", "judging", "parse"), MIXED)
def test_only_the_part_that_judges_is_put_back(path, command, other, judging, parse):
    [edit] = edits(path, command, other, judging)

    assert parse(edit.restored) == parse(PROJECT[path].replace(*other))
    assert edits(path, command, other) == []


@pytest.mark.parametrize(("path", "old"), [("pyproject.toml", "[project]"), ("vite.config.js", "true")])
def test_a_file_that_cannot_be_taken_apart_is_put_back_whole(path, old):
    assert edits(path, "pytest", (old, "[")) == [JudgingEdit(path, Role.SETTINGS, PROJECT[path])]
