import json
import shlex

import pytest

from app.core.projects.commands import DetectedCommands
from app.core.projects.detection import detect_commands, is_dependency_file
from tests.core.projects.files import Files

PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "calc"\n'
GROUPS = '[dependency-groups]\ndev = ["ipython"]\ndocs = ["sphinx"]\ntests = ["pytest"]\n'
POETRY_APP = '[tool.poetry]\nname = "calc"\n[tool.poetry.group.dev.dependencies]\npytest = "^8"\n'
POETRY = POETRY_APP.replace("\n", '\npackages = [{include = "lib"}]\n', 1)
LOCK = '[[package]]\nname = "pytest"\nversion = "8.1"\n'
TESTS = {"tests/test_calc.py": ""}
UV = {"pyproject.toml": PACKAGE + GROUPS, "uv.lock": LOCK, **TESTS}
VENV = "python3 -m venv .venv && .venv/bin/pip install"
POETRY_INSTALL = (
    "POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"
)


def detect(files, *, subfolder="", without=""):
    return detect_commands(Files(files), subfolder=subfolder, has_program=lambda p: p not in without.split())


def workflow(*commands, name="ci", **job):
    steps = [{"run": command} for command in commands]
    return {f".github/workflows/{name}.yml": json.dumps({"jobs": {"all": {"steps": steps, **job}}})}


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
        ({"Cargo.toml": "", "Cargo.lock": ""}, "Cargo", "cargo fetch --locked", "cargo test --no-fail-fast"),
        (
            {"Cargo.toml": "[package]\n[workspace]\nmembers = []"},
            "Cargo",
            "cargo fetch",
            "cargo test --no-fail-fast --workspace",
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
                **workflow("pip install '.[cli]'", "pytest"),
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
            "cargo test --no-fail-fast",
        ),
        ({"go.mod": ""}, {"a.go": ""}, "go mod download", "go test ./..."),
        (
            {"pom.xml": "<project xmlns='m'><modules><module> libs/a/ </module></modules></project>"},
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
        (
            {"Cargo.toml": "", "pyproject.toml": PACKAGE, "src/main.rs": ""},
            "Cargo",
            "cargo test --no-fail-fast",
        ),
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
        "jobs: {a: 1, b: {env: [], steps: [1, {run: [a]}, {run: 'cd; make -C; npm; (( > \"'}]}}\nrepos: [1]",
        "env_list = 1\nenv = {a = 1}\nenv_run_base = {commands = [[{replace = 1}, []], 2], deps = {}}",
        "test:\n\tmake test; make test; just test; tox; nox",
    ],
    ids=range(10),
)
@pytest.mark.parametrize("without", ["", "uv poetry"])
def test_a_broken_manifest_never_raises(text, without):
    names = "pyproject.toml uv.lock setup.py setup.cfg tox.ini package.json Cargo.toml Makefile pom.xml"
    names += (
        " Justfile noxfile.py tox.toml pnpm-workspace.yaml .github/workflows/ci.yml .pre-commit-config.yaml"
    )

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


INDEX = "https://packages.example.invalid/simple"
APP = '[project]\nname = "shop"\ndependencies = ["shop-internal"]\n'


@pytest.mark.parametrize(
    ("files", "program", "install"),
    [
        ({"pyproject.toml": APP + f'[[tool.pdm.source]]\nurl = "{INDEX}"'}, "pdm", "pdm install"),
        ({"pyproject.toml": APP, "pdm.toml": f'[pypi]\nurl = "{INDEX}"'}, "pdm", "pdm install"),
        ({"pyproject.toml": APP + f'[[tool.uv.index]]\nurl = "{INDEX}"'}, "uv", "uv pip install"),
        ({"pyproject.toml": APP + f'[tool.uv.pip]\nindex-url = "{INDEX}"'}, "uv", "uv pip install"),
        ({"requirements.txt": "a", "uv.toml": f'extra-index-url = ["{INDEX}"]'}, "uv", "uv pip install"),
        ({"pyproject.toml": APP + "[tool.uv.sources]\nshop-internal.workspace = true"}, "uv", "uv sync"),
        ({"pyproject.toml": APP, "uv.lock": f'[[package]]\nsource.registry = "{INDEX}"'}, "uv", "uv sync"),
        ({"pyproject.toml": APP + f'[[tool.poetry.source]]\nurl = "{INDEX}"'}, "poetry", "poetry install"),
        ({"pyproject.toml": APP + f'[[tool.rye.sources]]\nurl = "{INDEX}"'}, "rye", "rye sync"),
        ({"Pipfile": f'[[source]]\nurl = "{INDEX}"\n[packages]\na = "*"'}, "pipenv", "pipenv install"),
        (package() | {".yarnrc": f'registry "{INDEX}"'}, "yarn", "yarn install"),
    ],
)
def test_a_project_that_names_an_index_needs_the_installer_that_reads_it(files, program, install):
    found = detect(files | TESTS if program != "yarn" else files, without="uv poetry pdm pipenv rye yarn npx")

    assert install in found.setup
    assert ".venv/bin/pip install shop-internal" not in found.setup
    assert found.missing == (program,)


@pytest.mark.parametrize(
    "automation",
    [
        workflow(f"pip install -i {INDEX} -e .", "pytest"),
        workflow("pip install .", "pytest", env={"PIP_INDEX_URL": INDEX}),
        {"tox.ini": f"[testenv]\nsetenv = PIP_INDEX_URL = {INDEX}\ncommands = pytest"},
    ],
)
def test_an_index_that_only_the_automation_names_is_given_to_pip(automation):
    found = detect({"pyproject.toml": APP} | TESTS | automation, without="uv")

    assert found.setup == f"{VENV} --index-url={INDEX} shop-internal pytest"


def test_an_index_with_a_secret_address_leaves_setup_to_the_user():
    automation = workflow("pip install .", "pytest", env={"PIP_INDEX_URL": "${{ secrets.INDEX }}"})

    assert detect({"pyproject.toml": APP} | TESTS | automation).setup is None


@pytest.mark.parametrize(
    ("files", "installed"),
    [
        (
            {
                "Pipfile": '[[source]]\nurl = "https://pypi.org/simple"\n'
                '[packages]\na = {version = "*", index = "pypi"}'
            },
            "a pytest",
        ),
        ({"pyproject.toml": APP.replace("shop-internal", "a"), "pdm.lock": LOCK}, "a pytest==8.1"),
        (
            {
                "pyproject.toml": PACKAGE + "[tool.uv.sources]\nlib.workspace = true",
                "uv.lock": '[[package]]\nname = "lib"\nsource.editable = "libs/a"',
            },
            "-e . -e ./libs/a pytest",
        ),
    ],
)
def test_pip_stands_in_where_every_package_is_public_or_at_hand(files, installed):
    assert detect(files | TESTS, without="uv pdm pipenv").setup == f"{VENV} {installed}"


def test_poetry_installs_no_root_for_an_application_with_no_package_folder():
    application = detect({"pyproject.toml": POETRY_APP, "main.py": "", **TESTS})
    library = detect({"pyproject.toml": POETRY_APP, "src/calc/__init__.py": "", **TESTS})

    assert (application.setup, application.check) == (f"{POETRY_INSTALL} --no-root", "pytest -o pythonpath=.")
    assert (library.setup, library.check) == (POETRY_INSTALL, "pytest")


LISTS = PACKAGE + 'optional-dependencies = {cli = ["a"], gpu = ["b"]}\n[dependency-groups]\nqa = ["c"]\n'
UV_RUN = "uv run -p 3.12 --extra cli --group qa pytest -x --cov src"
TOX_TOML = """
[env_run_base]
extras = ["cli"]
dependency_groups = ["qa"]
commands = [["pytest", "--cov", "src", {replace = "posargs", default = ["{tox_root}{/}tests"]}]]
"""
NOXFILE = """
@nox.session
def tests(session):
    session.install(".[cli]", *nox.project.dependency_groups(PYPROJECT, "qa"))
    session.run("pytest", "tests", *session.posargs)
"""


@pytest.mark.parametrize(
    "automation",
    [
        workflow(f"{UV_RUN} tests 2>&1 | tee log", "pip install '.[gpu]'"),
        workflow("uv sync --extra=cli --group qa", "sh ci/test.sh") | {"ci/test.sh": "pytest tests"},
        workflow("pytest bench", name="benchmarks") | workflow(f"{UV_RUN} tests", name="push"),
        workflow("just v=${{ matrix.v }} cov") | {"Justfile": f'cov *args="tests":\n  {UV_RUN} {{{{args}}}}'},
        {"justfile": f'where := "tests"\n\n@test: \n    {UV_RUN} {{{{ where }}}}\n'},
        {"Makefile": f"WHERE = tests\ntest:\n\t@{UV_RUN} $(WHERE) $(ARGS)"},
        {"tox.ini": "[testenv]\nextras = cli\ndependency_groups = qa\ncommands = pytest {posargs:tests}"},
        {"tox.toml": TOX_TOML},
        {"noxfile.py": NOXFILE},
    ],
    ids=range(9),
)
def test_the_extras_groups_and_paths_are_those_of_the_projects_own_recipe(automation):
    found = detect(
        {"pyproject.toml": LISTS, "uv.lock": "", "src/a.py": "", "bench/test_a.py": ""} | TESTS | automation
    )

    assert found.setup == "uv sync --frozen --group qa --extra cli && uv pip install pytest"
    assert found.check.replace("./", "") == "pytest tests"


@pytest.mark.parametrize(
    ("files", "check"),
    [
        (
            UV | workflow("pytest -m 'not slow' --ignore tests/net -v"),
            "pytest -m 'not slow' --ignore tests/net",
        ),
        (UV | workflow("pytest tests/test_calc.py", "pytest"), "pytest"),
        (UV | workflow("pytest tests", defaults={"run": {"working-directory": "other"}}), "pytest"),
        (UV | workflow("python tools/generate.py", "pytest"), "python tools/generate.py && pytest"),
        (package() | workflow("npm ci", "npm run build", "npm test"), "npm run build && npm test"),
        (package() | workflow("npm test", "npm run build"), "npm test"),
        (package("npm run build && mocha") | workflow("npm run build", "npm test"), "npm test"),
    ],
)
def test_the_check_builds_and_chooses_tests_as_the_workflow_does(files, check):
    assert detect(files).check == check


def test_only_ordinary_names_are_taken_from_a_workflows_installs():
    installs = [
        "pip install -U pip tox 'mock>=4' calc[all] --only-binary numpy",
        f"pip install -i {INDEX} ours",
    ]

    found = detect({"pyproject.toml": PACKAGE} | TESTS | workflow(*installs, "pytest"), without="uv")

    assert found.setup == f"{VENV} -e . 'mock>=4' pytest"


@pytest.mark.parametrize(
    ("files", "subfolder", "tool"),
    [
        (package(devEngines={"packageManager": {"name": "npm"}}) | {"yarn.lock": ""}, "", "npm"),
        (package(devEngines={"packageManager": [{"name": "pnpm", "version": "^9"}]}), "", "pnpm"),
        (package(volta={"node": "20", "yarn": "1.22.0"}), "", "Yarn"),
        ({"pnpm-workspace.yaml": "packages: ['a/*']", "a/b/package.json": "{}"}, "a/b", "pnpm"),
        ({"pnpm-workspace.yaml": "onlyBuiltDependencies:\n- a", "a/package.json": "{}"}, "a", "npm"),
    ],
)
def test_the_package_manager_is_the_declared_one(files, subfolder, tool):
    assert detect(files, subfolder=subfolder).tool == tool


def with_linters(*names, **scripts):
    return package(scripts=scripts, devDependencies=dict.fromkeys(names, "1"))


RUFF_HOOK = "repos:\n- repo: https://github.com/astral-sh/ruff-pre-commit\n  rev: v0.9.1"


@pytest.mark.parametrize(
    ("files", "installs", "lint"),
    [
        (
            UV
            | {"pyproject.toml": PACKAGE + GROUPS + 'lint = ["ruff>=0.9", "mypy"]\n[tool.mypy]\nfiles = "a"'},
            "--group lint",
            "ruff check --no-fix . && mypy",
        ),
        (
            {
                "requirements-lint.txt": "black\nruff",
                "Makefile": "lint:\n\truff check --fix src\n\tblack src",
            },
            "-r requirements-lint.txt",
            "ruff check --no-fix src && black --check src",
        ),
        (
            {
                "setup.py": "",
                "tox.ini": "[testenv:types]\ndeps = mypy==1.9\ncommands = mypy --strict src {posargs}",
            },
            "mypy==1.9",
            "mypy --strict src",
        ),
        (
            UV | {".pre-commit-config.yaml": RUFF_HOOK},
            "ruff==0.9.1",
            "ruff check --no-fix --extend-exclude pyproject.toml .",
        ),
        (UV | workflow("ruff check ."), "", None),
        (
            UV | {"pyproject.toml": PACKAGE + GROUPS + """lint = ["mypy; python_version > '3.13'"]"""},
            "",
            None,
        ),
        (
            with_linters("eslint", "prettier", "typescript", lint="eslint --fix src && prettier -w 'src/**'")
            | {"tsconfig.json": ""},
            "",
            "eslint src && prettier --check 'src/**' && tsc --noEmit",
        ),
        (with_linters("eslint", "typescript", "prettier"), "", None),
        (with_linters(lint="next lint"), "", "npm run lint"),
        (with_linters(lint="next lint --fix"), "", None),
        ({"go.mod": ""} | workflow("go vet ./..."), "", "go vet ./..."),
        (
            {"Cargo.toml": ""} | workflow("cargo fmt --all", "cargo clippy"),
            "",
            "cargo clippy && cargo fmt --check --all",
        ),
    ],
)
def test_lint_runs_the_projects_own_linters_and_changes_no_file(files, installs, lint):
    found = detect(files)

    assert found.lint == lint
    assert installs in found.setup


def test_each_linter_of_another_folder_can_be_run_alone():
    web = with_linters("oxlint", "xo", test="mocha")["package.json"]

    assert detect({"web/package.json": web}).lint.split(" && ") == [
        f'(cd ./web; PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH" {name})' for name in ("oxlint", "xo")
    ]
