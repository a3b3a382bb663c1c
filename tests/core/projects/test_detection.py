import json
import shlex

import pytest

from app.core.projects.commands import DetectedCommands
from app.core.projects.detection import detect_commands, is_dependency_file
from tests.core.projects.files import Files

PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "calc"\n'
GROUPS = '[dependency-groups]\ndev = ["ruff"]\ndocs = ["sphinx"]\ntests = ["pytest"]\n'
POETRY = '[build-system]\n[tool.poetry]\nname = "calc"\n[tool.poetry.group.dev.dependencies]\npytest = "^8"\n'
LOCK = '[[package]]\nname = "pytest"\nversion = "8.1"\n'
TESTS = {"tests/test_calc.py": ""}
UV = {"pyproject.toml": PACKAGE + GROUPS, "uv.lock": LOCK, **TESTS}
VENV = "python3 -m venv .venv && .venv/bin/pip install"
POETRY_INSTALL = (
    "POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"
)


def detect(files, *, subfolder="", without=""):
    return detect_commands(Files(files), subfolder=subfolder, has_program=lambda p: p not in without.split())


def package(test="mocha", **more):
    return {"package.json": json.dumps({"scripts": {"test": test}} | more)}


@pytest.mark.parametrize(
    ("files", "tool", "setup", "check"),
    [
        (UV, "uv", "uv sync --frozen --group tests", "pytest"),
        ({"pyproject.toml": POETRY, **TESTS}, "Poetry", POETRY_INSTALL, "pytest"),
        (
            {"setup.py": "", **TESTS},
            "pip",
            "uv venv --allow-existing && uv pip install -e . pytest",
            "pytest",
        ),
        (package(), "npm", "npm install --no-package-lock", "npm test"),
        (package() | {"package-lock.json": ""}, "npm", "npm ci", "npm test"),
        (package() | {"pnpm-lock.yaml": ""}, "pnpm", "pnpm install --frozen-lockfile", "pnpm test"),
        (package() | {"yarn.lock": ""}, "Yarn", "yarn install --frozen-lockfile", "yarn test"),
        (package() | {"yarn.lock": "__metadata:"}, "Yarn", "yarn install --immutable", "yarn test"),
        (package() | {"bun.lock": ""}, "Bun", "bun install --frozen-lockfile", "bun run test"),
        ({"Cargo.toml": "", "Cargo.lock": ""}, "Cargo", "cargo fetch --locked", "cargo test"),
        (
            {"Cargo.toml": "[package]\n[workspace]\nmembers = []"},
            "Cargo",
            "cargo fetch",
            "cargo test --workspace",
        ),
        ({"go.mod": ""}, "Go", "go mod download", "go test ./..."),
        ({"go.mod": "", "vendor/modules.txt": ""}, "Go", None, "go test ./..."),
        ({"go.work": "use (\n\t./a\n\t./b\n)"}, "Go", "go mod download", "go test ./a/... ./b/..."),
        ({"pom.xml": ""}, "Maven", "mvn -B test --quiet --fail-never", "mvn -B test"),
        ({"pom.xml": "", "mvnw": ""}, "Maven", "./mvnw -B test --quiet --fail-never", "./mvnw -B test"),
        (
            {"build.gradle.kts": "", "gradlew": ""},
            "Gradle",
            "./gradlew --no-daemon test --quiet --continue || true",
            "./gradlew --no-daemon test",
        ),
        ({"Makefile": "all test: calc\n\t./calc --test"}, "Make", None, "make test"),
        ({"Makefile": ".PHONY: test\ntest := 1\nall:\n\tcc calc.c"}, None, None, None),
        ({"README.md": ""}, None, None, None),
    ],
)
def test_each_tool_is_known_by_its_files(files, tool, setup, check):
    assert detect(files) == DetectedCommands(tool, setup, check)


@pytest.mark.parametrize(
    ("files", "installed"),
    [
        (UV, "'pip>=25.1' && .venv/bin/pip install -e . --group tests pytest==8.1"),
        ({"pyproject.toml": POETRY, "poetry.lock": LOCK}, "-e . pytest==8.1"),
        ({"pyproject.toml": PACKAGE + 'optional-dependencies.test = ["pytest"]'}, "-e '.[test]'"),
        ({"pyproject.toml": PACKAGE + 'optional-dependencies.dev = ["ruff"]'}, "-e '.[dev]' pytest"),
        ({"pyproject.toml": PACKAGE + '[tool.hatch.envs.test]\ndependencies = ["a>1"]'}, "-e . 'a>1' pytest"),
        ({"pyproject.toml": '[project]\nname = "app"\ndependencies = ["flask"]'}, "flask pytest"),
        ({"setup.py": "X = ['pytest']\nsetup(extras_require={'testing': X})"}, "-e '.[testing]'"),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ntest =\n  pytest"}, "-e '.[test]'"),
        ({"setup.py": "", "tox.ini": "[testenv]\ndeps =\n  pytest\n  py38: mock\n  -r x"}, "-e . pytest"),
        (
            {
                "requirements.txt": "flask",
                "requirements-dev.txt": "pytest",
                "requirements-docs.txt": "sphinx",
            },
            "-r requirements.txt -r requirements-dev.txt",
        ),
        (
            {
                "pyproject.toml": PACKAGE + 'optional-dependencies = {cli = ["a"], gpu = ["b"]}',
                ".github/workflows/ci.yml": "run: pip install '.[cli]'",
            },
            "-e '.[cli]' pytest",
        ),
        ({}, "pytest"),
        (
            {"setup.py": "", "pytest.ini": "[pytest]\naddopts = --cov -n 2"},
            "-e . pytest pytest-cov pytest-xdist",
        ),
        (
            {
                "Pipfile": '[packages]\nflask = "*"\nrich = "*"\n[dev-packages]\npytest = "==8.1"',
                "Pipfile.lock": '{"default": {"flask": {"version": "==3.0"}}}',
            },
            "pytest==8.1 flask==3.0 rich",
        ),
    ],
)
def test_pip_installs_the_project_and_what_its_tests_need(files, installed):
    assert detect(files | TESTS, without="uv poetry").setup == f"{VENV} {installed}"


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        (UV | {"pyproject.toml": PACKAGE}, "uv sync --frozen && uv pip install pytest"),
        (
            {"pyproject.toml": POETRY + "[tool.poetry.group.dev]\noptional = true", **TESTS},
            f"{POETRY_INSTALL} --with dev",
        ),
    ],
)
def test_the_runner_is_installed_where_the_usual_install_leaves_it_out(files, setup):
    assert detect(files).setup == setup


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"pyproject.toml": PACKAGE}, None),
        ({"requirements.txt": "", **TESTS}, "pytest -o pythonpath=."),
        ({"requirements.txt": "", "pytest.ini": "[pytest]\npythonpath = lib"}, "pytest"),
        ({"setup.py": "", "tests.py": ""}, "pytest -o 'python_files=test*.py *_tests.py'"),
        ({"requirements.txt": "django", "manage.py": "", "shop/tests.py": ""}, "python manage.py test"),
        (package('echo "Error: no test specified" && exit 1'), None),
        (package("vitest"), "npm test -- --run"),
        (package("vitest run"), "npm test"),
        (package("eslint . && vitest") | {"pnpm-lock.yaml": ""}, "pnpm test --run"),
        (package("react-scripts test"), "npm test -- --watchAll=false"),
        (package("jest --watch --coverage"), "jest --coverage"),
        (package("vitest dev"), "vitest --run"),
        (package("tsc && jest --watch"), None),
        (
            package(scripts={"test": "npm run w", "w": "jest --watchAll", "test:ci": "jest"}),
            "npm run test:ci",
        ),
        (package(None, devDependencies={"vitest": "3"}) | {"a.test.ts": ""}, "vitest run"),
        (package(None) | {"bun.lock": "", "a.test.ts": ""}, "bun test"),
    ],
)
def test_the_check_finds_the_tests_and_ends_by_itself(files, check):
    assert detect(files).check == check


@pytest.mark.parametrize(
    ("files", "without", "start", "missing"),
    [
        (UV, "uv python3", "python -m venv", ()),
        (UV, "uv python3 python", "uv sync", ("uv",)),
        (UV | {"pyproject.toml": PACKAGE + '[tool.uv.sources]\na.git = "x"'}, "uv", "uv sync", ("uv",)),
        (package(packageManager="pnpm@9.1.0+sha512.0a"), "pnpm", "corepack pnpm install", ()),
        (package(packageManager="yarn@4.1.0"), "", "corepack yarn install", ()),
        (package(packageManager="pnpm@9.1.0"), "pnpm corepack", "npx --yes pnpm@9.1.0 install", ()),
        (package() | {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm", "npx --yes pnpm@8 install", ()),
        (package() | {"yarn.lock": ""}, "yarn npx", "yarn install", ("yarn",)),
        ({"Cargo.toml": ""}, "cargo", "cargo fetch", ("cargo",)),
    ],
)
def test_a_tool_that_the_host_lacks_is_replaced_or_named(files, without, start, missing):
    found = detect(files, without=without)

    assert (found.setup[: len(start)], found.missing) == (start, missing)


@pytest.mark.parametrize(
    ("top", "inside", "setup", "check"),
    [
        (
            package(workspaces=["libs/*"]) | {"package-lock.json": ""},
            package(),
            "cd ../.. && npm ci",
            "npm test",
        ),
        (package() | {"package-lock.json": ""}, package(), "npm install --no-package-lock", "npm test"),
        (
            {"pnpm-workspace.yaml": "packages:\n  - 'libs/**'", "pnpm-lock.yaml": ""},
            package(),
            "cd ../.. && pnpm install --frozen-lockfile",
            "pnpm test",
        ),
        (
            {"pyproject.toml": GROUPS + '[tool.uv.workspace]\nmembers = ["libs/*"]', "uv.lock": ""},
            {"pyproject.toml": PACKAGE, **TESTS},
            "uv sync --frozen --all-packages --group tests",
            "pytest",
        ),
        (
            {"Cargo.toml": "[workspace]", "Cargo.lock": ""},
            {"Cargo.toml": ""},
            "cargo fetch --locked",
            "cargo test",
        ),
        ({"go.mod": ""}, {"a.go": ""}, "go mod download", "go test ./..."),
        (
            {"pom.xml": "<module>libs/a</module>"},
            {"pom.xml": ""},
            "mvn -B -f ../../pom.xml -pl libs/a -am test --quiet --fail-never",
            "mvn -B -f ../../pom.xml -pl libs/a -am test",
        ),
        (
            {"gradlew": ""},
            {"build.gradle": ""},
            "../../gradlew --no-daemon test --quiet --continue || true",
            "../../gradlew --no-daemon test",
        ),
        (UV, {"a.py": ""}, "cd ../.. && uv sync --frozen --group tests", "cd ../.. && pytest"),
    ],
)
def test_a_package_in_a_subfolder_uses_the_workspace_above_it(top, inside, setup, check):
    found = detect(top | {f"libs/a/{path}": text for path, text in inside.items()}, subfolder="libs/a")

    assert (found.setup, found.check) == (setup, check)


@pytest.mark.parametrize(
    ("files", "tool", "check"),
    [
        (UV | package(None), "uv", "pytest"),
        (UV | package() | {"calc.py": "", "docs/a.js": "", "docs/b.js": "", "docs/c.js": ""}, "uv", "pytest"),
        (package() | {"requirements.txt": "mkdocs", "index.js": ""}, "npm", "npm test"),
        ({"Cargo.toml": "", "pyproject.toml": PACKAGE, "src/main.rs": ""}, "Cargo", "cargo test"),
        ({"go.mod": "", "main.go": "", **package()}, "Go", "go test ./..."),
        (UV | {"Makefile": "RUN = uv run pytest\ntest: unit\nunit:\n\t$(RUN)"}, "uv", "pytest"),
        (UV | {"Makefile": "check:\n\truff check"}, "uv", "pytest"),
        (UV | {"Makefile": "test:\n\tsh tests/run.sh"}, "uv", "make test"),
        (
            {
                "Cargo.toml": "extension-module",
                "pyproject.toml": PACKAGE.replace("hatchling", "maturin"),
                **TESTS,
            },
            "pip",
            "uv pip install --force-reinstall --no-deps -e . && pytest",
        ),
    ],
)
def test_a_project_of_several_languages_is_checked_in_its_main_one(files, tool, check):
    found = detect(files)

    assert (found.tool, found.check) == (tool, check)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\0[{",
        "[" * 5000,
        '{"scripts": {"test": 1}, "workspaces": 2, "packageManager": [], "devDependencies": "x"}',
        "project = 1\ndependency-groups = {test = 1, a = [{include-group = 'a'}]}\npackage = [1]",
        "[tool]\nuv = {sources = {a = 1}}\npoetry = {group = {a = 1}, extras = 2}\nhatch = {envs = {a = 1}}",
        "A = $(A)$(A)$(A)\ntest: test\n\t$(A)",
    ],
    ids=range(7),
)
@pytest.mark.parametrize("without", ["", "uv poetry"])
def test_a_broken_manifest_never_raises(text, without):
    names = "pyproject.toml uv.lock setup.py setup.cfg tox.ini package.json Cargo.toml Makefile pom.xml"

    assert detect(dict.fromkeys(names.split(), text), without=without).tool


@pytest.mark.parametrize(
    ("top", "script", "check"),
    [
        (package(None, workspaces=["libs/*"]), "mocha", "npm test --workspaces --if-present"),
        (package(None) | {"pnpm-workspace.yaml": "packages:\n- libs/*"}, "mocha", "pnpm --recursive test"),
        (package(None, workspaces=["libs/*"]), "jest --watch", None),
        (package(None), "mocha", None),
    ],
)
def test_a_workspace_with_no_tests_of_its_own_runs_its_members(top, script, check):
    assert detect(top | {"libs/a/package.json": package(script)["package.json"]}).check == check


def test_projects_directly_below_an_empty_top_are_joined():
    web = package()["package.json"]
    api = {f"api/{path}": text for path, text in UV.items()}

    assert detect(api | {"web/package.json": web, "docs/package.json": web}) == DetectedCommands(
        "uv and npm",
        "(cd ./api && uv sync --frozen --group tests) && (cd ./web && npm install --no-package-lock)",
        '(cd ./api && export PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH" && pytest)'
        " && (cd ./web && npm test)",
    )


def test_a_collection_of_many_projects_has_no_commands():
    assert detect({f"{name}/go.mod": "" for name in "abcd"}) == DetectedCommands()


def test_a_byte_order_mark_is_no_obstacle():
    assert detect({"package.json": "\ufeff" + package()["package.json"]}).check == "npm test"


def test_text_from_the_files_stays_one_word_and_is_never_an_option():
    listed = '[project]\ndependencies = ["a; touch x", "--index-url=x"]'

    assert shlex.split(detect({"pyproject.toml": listed}).setup)[-2:] == ["install", "a; touch x"]


def test_manifests_and_lock_files_are_dependency_files():
    yes = [
        "uv.lock",
        "web/package.json",
        "requirements/test.txt",
        "dev-requirements.txt",
        "go.sum",
        "bun.lockb",
    ]

    assert [path for path in [*yes, "calc.py", "notes.txt", "Makefile"] if is_dependency_file(path)] == yes
