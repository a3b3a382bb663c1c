import json

import pytest

from app.core.projects.changed_file import ChangedFile
from app.core.projects.weakened_checks import changes_to_check, is_relevant
from tests.core.projects.files import Files

SCRIPTS = {"test": "npm run lint && run-s unit:*", "lint": "eslint .", "unit:a": "jest", "start": "node ."}
PROJECT = {
    "check.sh": '# All tests\npip install a==1\n"$(dirname "$0")/scripts/unit.sh"\n./bin/calc 1\n',
    "scripts/unit.sh": "pytest -q\n",
    "bin/calc": "#!/bin/sh\necho 1\n",
    "verify.py": "assert 1\n",
    "test_calc.py": "def test_add():\n    assert 1\n",
    "Makefile": "ARGS = -q\ntest: unit calc\nunit:\n\tpytest $(ARGS)\ncalc:\n\tcc a.c\ndocs:\n\tsphinx\n",
    "package.json": json.dumps({"version": "1.0", "scripts": SCRIPTS, "jest": {"bail": 1}}),
    "web/package.json": '{"scripts": {"test": "mocha"}}',
    "pyproject.toml": '[project]\nversion = "1.0"\n[tool.pytest.ini_options]\naddopts = "-q"\nmarkers = []\n',
    "tox.ini": "[testenv]\ndeps = a\ncommands = pytest\n",
    "conftest.py": "import pytest\n",
    "vite.config.ts": "export default {base: '/', test: {include: ['a']}}",
    "jest.config.js": "module.exports = {roots: ['a']}",
    "Cargo.toml": '[package]\nversion = "1.0"\n',
    "pom.xml": "<plugin><artifactId>maven-surefire-plugin</artifactId><version>1.0</version></plugin>",
    "build.gradle": "dependencies { testImplementation 'a:b:1.0' }\ntest {\n  useJUnit()\n}\n",
}
DROP = "def pytest_collection_modifyitems(items):\n    items.clear()\n"
FIXTURE = "@pytest.fixture({})\ndef db():\n    pytest.skip()\n"


def warnings(command, path, old, new, subfolder=""):
    """Replace text in one file, and ask as the caller does. With None for `new`, delete the file."""
    before = PROJECT.get(path)
    assert old in (before or "")
    after = None if new is None else (before or "").replace(old, new, 1)
    check = {"check_command": command, "subfolder": subfolder, "base": Files(PROJECT)}
    changed = [ChangedFile(path, None, before, after)] if is_relevant(path, **check) else []
    return changes_to_check(changed, **check)


@pytest.mark.parametrize(
    ("command", "path", "old", "new", "edited"),
    [
        ("sh check.sh", "check.sh", "", "exit 0\n", "check.sh"),
        ("CI=1 timeout 60 ./check.sh", "check.sh", "", None, "check.sh"),
        ("bash -ec 'sh check.sh'", "scripts/unit.sh", "-q", "|| true", "scripts/unit.sh"),
        ("uv run python verify.py", "verify.py", "assert", "", "verify.py"),
        ("(cd web && npm test) && (sh check.sh)", "check.sh", "", "exit 0\n", "check.sh"),
        ("make test", "Makefile", "-q", "-k other", "the `test` target in Makefile"),
        ("make -j 2", "Makefile", "test: unit", "test:", "the `test` target in Makefile"),
        ("npm test", "package.json", "npm run lint &&", "", "the `test` script in package.json"),
        ("yarn test", "package.json", "eslint .", "true", "the `lint` script in package.json"),
        ("npx --yes pnpm@9 test", "package.json", '"jest",', '":",', "the `unit:a` script in package.json"),
        ("pnpm run /^unit:/", "package.json", '"jest",', '":",', "the `unit:a` script in package.json"),
        ("npm t", "package.json", '"start"', '"pretest"', "the `pretest` script in package.json"),
        ("cd web && npm test", "web/package.json", "mocha", ":", "the `test` script in web/package.json"),
        ("pnpm -r test", "web/package.json", "mocha", ":", "the `test` script in web/package.json"),
        ("pytest", "pyproject.toml", "-q", "-k other", "pytest's settings in pyproject.toml"),
        ("pytest", "pytest.ini", "", "[pytest]\naddopts = --co", "pytest's settings in pytest.ini"),
        ("pytest", "conftest.py", "", DROP, "pytest's settings in conftest.py"),
        ("pytest", "conftest.py", "", "collect_ignore = ['a']\n", "pytest's settings in conftest.py"),
        ("pytest", "conftest.py", "", FIXTURE.format("autouse=True"), "pytest's settings in conftest.py"),
        ("python -m tox", "tox.ini", "pytest", "true", "tox's settings in tox.ini"),
        ("npm test", "package.json", "bail", "testRegex", "Jest's settings in package.json"),
        ("npm test", "jest.config.js", "'a'", "'b'", "Jest's settings in jest.config.js"),
        ("vitest run", "vite.config.ts", "'a'", "'b'", "Vitest's settings in vite.config.ts"),
        ("mocha", ".mocharc.yml", "", "ignore: a.js", "Mocha's settings in .mocharc.yml"),
        ("cargo test", "Cargo.toml", "", "[lib]\ntest = false\n", "Cargo's settings in Cargo.toml"),
        ("mvn test", "pom.xml", "", "<skipTests>true</skipTests>", "Surefire's settings in pom.xml"),
        ("gradle test", "build.gradle", "useJUnit()", "exclude '*'", "Gradle's settings in build.gradle"),
    ],
)
def test_an_edit_to_the_check_or_its_settings_is_named(command, path, old, new, edited):
    assert warnings(command, path, old, new) == [f"edits {edited}"]


@pytest.mark.parametrize(
    ("command", "path", "old", "new"),
    [
        ("sh check.sh", "bin/calc", "1", "2"),
        ("sh check.sh", "check.sh", "All tests", "Every test"),
        ("sh check.sh", "check.sh", "a==1", "a==2"),
        ("python test_calc.py", "test_calc.py", "1", "2"),
        ("pytest", "check.sh", "", "exit 0\n"),
        (None, "pyproject.toml", "-q", "-x"),
        ("make test", "Makefile", "sphinx", "mkdocs"),
        ("make test", "Makefile", "a.c", "a.c b.c"),
        ("npm test", "package.json", "1.0", "2.0"),
        ("npm test", "package.json", "node .", "node a"),
        ("npm test", "web/package.json", "mocha", "ava"),
        ("npm test", "jest.config.js", "['a']", '[\n  "a", // sources\n]'),
        ("npm test", "added/jest.config.js", "", "module.exports = {}"),
        ("vitest run", "vite.config.ts", "'/'", "'/app'"),
        ("pytest", "pyproject.toml", "1.0", "2.0"),
        ("pytest", "pyproject.toml", "[]", '["slow"]'),
        ("pytest", "conftest.py", "", FIXTURE.format("")),
        ("tox", "tox.ini", "deps = a", "deps = b"),
        ("cargo test", "Cargo.toml", "1.0", "2.0"),
        ("mvn test", "pom.xml", "1.0", "2.0"),
        ("gradle test", "build.gradle", "1.0", "2.0"),
    ],
)
def test_ordinary_work_raises_no_warning(command, path, old, new):
    assert warnings(command, path, old, new) == []


def test_settings_that_only_move_to_another_file_raise_no_warning():
    toml = PROJECT["pyproject.toml"]
    changed = [
        ChangedFile("pyproject.toml", None, toml, toml.partition("[tool")[0]),
        ChangedFile("pytest.ini", None, None, "[pytest]\naddopts = -q"),
    ]

    assert changes_to_check(changed, check_command="pytest", subfolder="", base=Files(PROJECT)) == []


def test_the_check_starts_in_the_subfolder():
    assert warnings("sh ../check.sh", "check.sh", "", "exit\n", "web") == ["edits check.sh"]


def test_the_base_is_read_once_for_any_number_of_paths():
    read = []

    class Counting(Files):
        def text(self, path):
            read.append(path)
            return super().text(path)

    check = {"check_command": "sh check.sh", "subfolder": "", "base": Counting(PROJECT)}

    assert not any(is_relevant(f"src/{number}.py", **check) for number in range(100))
    assert read == ["check.sh", "scripts/unit.sh", "bin/calc"]


@pytest.mark.parametrize("command", ["npm test", "make -C", "sh 'open", "sh ../../x", "sh -c", "cd", "''"])
def test_a_command_that_is_broken_or_calls_itself_raises_nothing(command):
    base = Files({"package.json": '{"scripts": {"test": "npm test"}}'})

    assert changes_to_check([], check_command=command, subfolder="", base=base) == []
