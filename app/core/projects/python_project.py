"""What a Python project's files say that its tests need."""

import ast
import re
from collections.abc import Iterable, Mapping
from enum import IntEnum, auto
from functools import cached_property
from posixpath import basename
from typing import NamedTuple

from app.core.projects.commands import Jobs
from app.core.projects.files import (
    Folder,
    Table,
    from_ini,
    from_json,
    from_python,
    from_toml,
    items,
    string,
    strings,
    table,
    value,
)
from app.core.projects.steps import Step

Lists = dict[str, list[str]]

_NAME = r"[A-Za-z0-9][\w.-]*"
_FOR_TESTS = r"(?i)(.*[-_/.])?(unit-?)?test(s|ing)?([-_/.].*)?"
_FOR_DEVELOPMENT = r"(?i)(.*[-_/.])?(dev|devel|develop|development|default|local|ci)([-_/.].*)?"
_FOR_OTHER_WORK = r"(?i)doc|lint|typ(e|ing)|mypy|bench|release|build|publish|integration|e2e|min|old"
# A name with its versions, and no option or address.
_ORDINARY = _NAME + r"(\[[\w, -]*\])? *([<>=!~(][\s\d<>=!~.,*()a-z]*)?(;[^{}$]*)?"
_RUNS_TESTS = r"py\.?test|unittest|python\S* \S*(manage\.py test|runtests)|(hatch|pdm) (run )?test"
_INSTALLS = r"(uv )?pip3? install|uv sync|poetry (install|sync)|pdm (install|sync)"
# What CI installs for its own use.
_OWN_TOOLS = r"pip|wheel|build|uv|[tn]ox.*|poetry.*|pdm|pipenv|hatch|twine|codecov|coveralls|.*-(whl|gz|zip)"
_REQUIREMENTS_FILE = r"((tests?|ci)/)?([\w.-]*requirements[\w.-]*|requirements(\.d)?/[\w.-]+)\.(txt|pip)"
_PIPFILE_LOCK_SECTIONS = {"packages": "default", "dev-packages": "develop"}
_PYTEST_SETTINGS = (
    ("pytest.toml", "pytest"),
    (".pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool.pytest.ini_options"),
    ("pyproject.toml", "tool.pytest"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
)
# pytest refuses these settings, or skips tests, without the plugin.
_PLUGIN_SETTINGS = {
    "pytest-cov": r"--cov\b",
    "pytest-xdist": r"(?<![\w-])(-n ?(auto|logical|\d|')|--numprocesses)",
    "pytest-asyncio": r"asyncio[-_]mode",
    "pytest-timeout": r"--timeout\b|'timeout':",
    "pytest-django": r"DJANGO_SETTINGS_MODULE|django_settings_module|--ds\b",
}


class Kind(IntEnum):
    """How a list of requirements is installed, in order of preference."""

    GROUP = auto()
    EXTRA = auto()
    FILE = auto()
    BY_NAME = auto()

    def lists(self, lists: Lists) -> list["Listed"]:
        return [Listed(self, name, requirements) for name, requirements in lists.items()]


class Listed(NamedTuple):
    kind: Kind
    name: str
    requirements: list[str]


_INSTALL_OPTIONS = {
    Kind.GROUP: "--(only-)?group|--with|-G",
    Kind.EXTRA: "--extras?|-E|-G",
    Kind.FILE: "-r|--requirements?",
}


class PythonProject:
    """Extras, groups and requirements files each map a name to the requirements under it."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.pyproject = from_toml(folder.text("pyproject.toml"))
        self.poetry = table(self.pyproject, "tool", "poetry")
        self.setup_cfg = from_ini(folder.text("setup.cfg"))
        self.jobs = Jobs(folder)
        self.name = normalized(string(self.pyproject, "project", "name") or string(self.poetry, "name"))

    def setting(self, file: str, keys: str) -> object:
        """What a TOML or INI file holds under the dotted keys."""
        parse = from_ini if file.endswith((".ini", ".cfg")) else from_toml
        return value(parse(self.folder.text(file)), *keys.split("."))

    @cached_property
    def is_package(self) -> bool:
        """Whether it is meant to be installed, unlike an application that only lists what it needs."""
        if (
            value(self.pyproject, "tool", "uv", "package") is False
            or self.poetry.get("package-mode") is False
        ):
            return False
        module = self.name.replace("-", "_")
        names = {name.lower().removesuffix(".py") for name in self.folder.names + (self.folder / "src").names}
        backend = string(self.pyproject, "build-system", "build-backend")
        if "poetry" in backend or (not backend and (self.poetry or self.folder.has("poetry.lock"))):
            return module in names or "packages" in self.poetry
        described = "project" in self.pyproject or self.poetry or "options" in self.setup_cfg
        is_for_uv = self.folder.has("uv.lock") or "uv" in table(self.pyproject, "tool")
        has_sources = (self.folder.has("src") or module in names) and not is_for_uv
        built = "build-system" in self.pyproject or table(self.pyproject, "tool", "setuptools")
        return self.folder.has("setup.py") or bool(described and (built or has_sources))

    @property
    def is_compiled(self) -> bool:
        builders = strings(self.pyproject, "build-system", "requires") + [step.line for step in self.test_job]
        return bool(re.search(r"maturin|setuptools.rust|build_ext", " ".join(builders)))

    @cached_property
    def dependencies(self) -> list[str]:
        required = [name for name, spec in table(self.poetry, "dependencies").items() if _is_plain(spec)]
        required += self._in_pipfile("packages")
        return strings(self.pyproject, "project", "dependencies") or [n for n in required if n != "python"]

    def _in_pipfile(self, section: str) -> list[str]:
        """Pipenv's packages, at their locked versions where there is a lock file."""
        packages = table(from_toml(self.folder.text("Pipfile")), section)
        locked = table(from_json(self.folder.text("Pipfile.lock")), _PIPFILE_LOCK_SECTIONS[section])
        return [
            name + (string(locked, name, "version") or string(spec) or string(spec, "version")).lstrip("*")
            for name, spec in packages.items()
            if _is_plain(spec)
        ]

    @cached_property
    def extras(self) -> Lists:
        in_cfg = table(self.setup_cfg, "options.extras_require")
        return _named(
            _extras_in_setup_py(self.folder.text("setup.py"))
            | {name: text.split("\n") for name, text in in_cfg.items()}
            | table(self.poetry, "extras")
            | table(self.pyproject, "project", "optional-dependencies")
        )

    @cached_property
    def groups(self) -> Lists:
        groups = table(self.pyproject, "dependency-groups")

        def flattened(name: str) -> list[str]:
            names = [name]
            for each in names:
                names += {string(entry, "include-group") for entry in items(groups, each)} - {*names}
            return [requirement for each in names for requirement in strings(groups, each)]

        return _named({name: flattened(name) for name in groups})

    @cached_property
    def poetry_groups(self) -> Lists:
        groups = {name: table(group, "dependencies") for name, group in table(self.poetry, "group").items()}
        groups["dev"] = table(self.poetry, "dev-dependencies") | groups.get("dev", {})
        return _named(
            {name: [n for n in each if _is_plain(each[n])] for name, each in groups.items() if each}
        )

    @cached_property
    def other_lists(self) -> Lists:
        """What uv, PDM, Pipenv and Hatch list in ways that pip does not read."""
        tool = table(self.pyproject, "tool")
        lists = {"dev": strings(tool, "uv", "dev-dependencies")} | table(tool, "pdm", "dev-dependencies")
        for name, environment in table(tool, "hatch", "envs").items():
            lists[name] = strings(environment, "dependencies") + strings(environment, "extra-dependencies")
        lists["pipenv-dev"] = self._in_pipfile("dev-packages")
        return {
            name: [each for each in requirements if re.fullmatch(_ORDINARY, each)]
            for name, requirements in _named(lists).items()
        }

    @cached_property
    def requirements_files(self) -> Lists:
        below = ("", "requirements", "requirements.d", "tests", "test", "ci")
        paths = [f"{each}/{name}".lstrip("/") for each in below for name in (self.folder / each).names]
        return {
            path: self.folder.text(path).splitlines()
            for path in paths
            if re.fullmatch(_REQUIREMENTS_FILE, path)
        }

    @cached_property
    def test_job(self) -> list[Step]:
        """The steps of the job that runs the tests, as far as its last test."""
        job = self.jobs.first_that_runs(_RUNS_TESTS)
        return job[: max((n for n, step in enumerate(job, 1) if re.match(_RUNS_TESTS, step.line)), default=0)]

    def with_build(self, check: str) -> str:
        return self.jobs.with_build(_RUNS_TESTS, check)

    def for_tests(self, lists: list[Listed]) -> list[Listed]:
        """Those that are named for tests or else bring pytest, and those that the project's CI installs."""
        usable = [each for each in lists if each.requirements and not re.search(_FOR_OTHER_WORK, each.name)]
        usable.sort(key=lambda each: (each.kind, len(each.name)))
        tests = [each for each in usable if re.fullmatch(_FOR_TESTS, each.name)]
        development = [each for each in usable if re.fullmatch(_FOR_DEVELOPMENT, each.name)]
        with_pytest = [each for each in tests + development + usable if brings_pytest(each.requirements)]
        chosen = tests[:1] + with_pytest[:1] or development[:1]
        return [*sorted(chosen), *filter(self._is_installed_by_ci, lists)]

    def _is_installed_by_ci(self, listed: Listed) -> bool:
        steps = [step for step in self.test_job if re.match(_INSTALLS, step.line) or "run" in step.launcher]
        options = _INSTALL_OPTIONS.get(listed.kind)
        given = [each for step in steps if options for each in step.values(options)]
        if listed.kind is Kind.EXTRA:
            words = " ".join(word for step in steps for word in step.launcher + step.words)
            given += [listed.name] if "--all-extras" in words else re.findall(r"\[([\w, -]+)\]", words)
        return listed.name in re.split(r"[\s,]+", " ".join(given).replace("./", ""))

    def named_in(self, job: list[Step]) -> list[str]:
        """The packages that a job installs by name from the usual index."""
        takes_a_value = r"-[^Uqv]|--(?!upgrade$|quiet|system|user|pre$|no-)[\w-]+"
        return [
            word
            for step in job
            if re.match(r"(uv )?pip3? install(?!.*( -[if]|index|find-links))", step.line)
            for word in step.operands(takes_a_value)
            if re.fullmatch(_ORDINARY, word) and normalized(word) not in ("install", self.name)
            if not re.fullmatch(_OWN_TOOLS, normalized(word))
        ]

    @cached_property
    def index_options(self) -> list[str]:
        """The indexes that the project's CI installs it from, as pip's options."""
        installs_project = rf"$|({_INSTALLS}).* (-[re]|\.)"
        steps = [step for step in self.test_job if re.match(installs_project, step.line)]
        options = {
            "--index-url": "-i|--(default-)?index(-url)?|(PIP|UV)_(DEFAULT_)?INDEX(_URL)?",
            "--extra-index-url": "--extra-index-url|(PIP|UV)_EXTRA_INDEX_URL",
        }
        found = (f"{name}={url}" for name in options for step in steps for url in step.values(options[name]))
        return list(dict.fromkeys(found))

    @cached_property
    def test_files(self) -> list[str]:
        return [
            path for path in self.folder.sample if re.fullmatch(r"(test.*|.*_tests?)\.py", basename(path))
        ]

    @cached_property
    def pytest_settings(self) -> Table:
        return next(filter(None, (table(self.setting(*place)) for place in _PYTEST_SETTINGS)), {})

    def pytest_plugins(self, check: str) -> list[str]:
        """The plugins that the check and pytest's settings rely on."""
        settings = f"{self.pytest_settings} {check}"
        return [plugin for plugin, setting in _PLUGIN_SETTINGS.items() if re.search(setting, settings)]


def brings_pytest(requirements: Iterable[str]) -> bool:
    # Its plugins depend on it, but for the one that served `setup.py test`.
    return any(re.match(r"(?i)\s*pytest(?!-runner)\b", each) for each in requirements)


def normalized(requirement: str) -> str:
    """The package's name, as indexes compare it."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _named(lists: Mapping[str, object]) -> Lists:
    return {name: strings(each) for name, each in lists.items() if re.fullmatch(_NAME, name)}


def _is_plain(dependency: object) -> bool:
    """Whether it always applies, and comes from the package index."""
    keys = set(table(dependency))
    return isinstance(dependency, str) or (
        "version" in keys and keys <= {"version", "extras", "python", "index"}
    )


def _extras_in_setup_py(source: str) -> Lists:
    nodes = from_python(source)
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}

    def resolved(node: ast.expr) -> ast.expr:
        return assigned.get(node.id, node) if isinstance(node, ast.Name) else node

    def texts(node: ast.expr) -> list[str]:
        constants = [each.value for each in ast.walk(resolved(node)) if isinstance(each, ast.Constant)]
        return strings(constants)

    given = (node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "extras_require")
    for extras in map(resolved, given):
        if isinstance(extras, ast.Dict):
            return {"".join(texts(k)): texts(v) for k, v in zip(extras.keys, extras.values, strict=True) if k}
    return {}
