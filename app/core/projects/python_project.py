"""What a Python project's files say that its tests need."""

import ast
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from posixpath import basename

from app.core.projects.files import (
    Folder,
    Table,
    from_ini,
    from_json,
    from_toml,
    items,
    string,
    strings,
    table,
    value,
)

Lists = dict[str, list[str]]

_NAME = r"[A-Za-z0-9][\w.-]*"
_FOR_TESTS = r"(?i)(.*[-_/.])?(unit-?)?test(s|ing)?([-_/.].*)?"
_FOR_DEVELOPMENT = r"(?i)(.*[-_/.])?(dev|devel|develop|development|default|local|ci)([-_/.].*)?"
_FOR_OTHER_WORK = r"(?i)doc|lint|typ(e|ing)|mypy|bench|release|build|publish|integration|e2e|min|old"
_REQUIREMENTS_FILE = r"((tests?|ci)/)?([\w.-]*requirements[\w.-]*|requirements(\.d)?/[\w.-]+)\.(txt|pip)"
_PIPFILE_LOCK_SECTIONS = {"packages": "default", "dev-packages": "develop"}
# pytest refuses these settings, or skips tests, without the plugin.
_PLUGIN_SETTINGS = {
    "pytest-cov": r"--cov\b",
    "pytest-xdist": r"(?<![\w-])(-n ?(auto|logical|\d|')|--numprocesses)",
    "pytest-asyncio": r"asyncio[-_]mode",
    "pytest-timeout": r"--timeout\b|'timeout':",
    "pytest-django": r"DJANGO_SETTINGS_MODULE|django_settings_module|--ds\b",
}


class PythonProject:
    """Extras, groups and requirements files each map a name to the requirements under it."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.pyproject = from_toml(folder.text("pyproject.toml"))
        self.poetry = table(self.pyproject, "tool", "poetry")
        self.setup_cfg = from_ini(folder.text("setup.cfg"))
        self.tox = from_ini(folder.text("tox.ini"))

    @property
    def is_package(self) -> bool:
        """Whether it is meant to be installed, unlike an application that only lists what it needs."""
        if (
            value(self.pyproject, "tool", "uv", "package") is False
            or self.poetry.get("package-mode") is False
        ):
            return False
        described = "project" in self.pyproject or self.poetry or "options" in self.setup_cfg
        has_sources = self.folder.has("src") and "project" in self.pyproject and not self.is_for_uv
        named = re.sub(r"[-.]", "_", string(self.pyproject, "project", "name")).lower()
        has_sources |= self.folder.has(named, f"{named}.py") and not self.is_for_uv
        built = "build-system" in self.pyproject or table(self.pyproject, "tool", "setuptools")
        return self.folder.has("setup.py") or bool(described and (built or has_sources))

    @property
    def is_for_uv(self) -> bool:
        return self.folder.has("uv.lock") or "uv" in table(self.pyproject, "tool")

    @property
    def is_rust_extension(self) -> bool:
        builders = " ".join(strings(self.pyproject, "build-system", "requires"))
        return bool(re.search(r"maturin|setuptools.rust", builders))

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
        return _named({name: [n for n in group if _is_plain(group[n])] for name, group in groups.items()})

    @cached_property
    def other_lists(self) -> Lists:
        """What uv, PDM, Pipenv, Hatch and tox list in ways that pip does not read."""
        tool = table(self.pyproject, "tool")
        lists = {"dev": strings(tool, "uv", "dev-dependencies")} | table(tool, "pdm", "dev-dependencies")
        for name, environment in table(tool, "hatch", "envs").items():
            lists[name] = strings(environment, "dependencies") + strings(environment, "extra-dependencies")
        lists["pipenv-dev"] = self._in_pipfile("dev-packages")
        lists["tox-test"] = [line.split(" #")[0] for line in string(self.tox, "testenv", "deps").split("\n")]
        # This leaves out options, addresses, and tox's conditions and substitutions.
        ordinary = _NAME + r"(\[[\w, -]*\])?[\s\d<>=!~.,*()a-z]*(;[^{}]*)?"
        return {
            name: [each for each in requirements if re.fullmatch(ordinary, each)]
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
    def instructions(self) -> str:
        """How the project's own automation runs its tests."""
        workflows = Folder(self.folder.files, ".github/workflows")
        about_tests = r"(?i)(?<![a-z])(tests?|ci|main|build|python|check)(?![a-z])"
        texts = [workflows.text(name) for name in workflows.names if re.search(about_tests, name)]
        texts += [self.folder.text(name) for name in ("Makefile", "justfile") if self.folder.has(name)]
        extras = re.findall(r"[\w.-]+", string(self.tox, "testenv", "extras"))
        extras += strings(self.pyproject, "tool", "tox", "env_run_base", "extras")
        return "\n".join([*texts, string(self.tox, "testenv", "commands"), f".[{','.join(extras)}]"])

    @cached_property
    def extras_under_test(self) -> list[str]:
        """The optional features that the project's own automation installs."""
        uses = re.findall(r"""\.\[([\w, -]+)\]|(?:--extras?|-E)[ =]["']?([\w-]+)""", self.instructions)
        asked = {name.strip() for use in uses for name in "".join(use).split(",")}
        every = "--all-extras" in self.instructions and not value(self.pyproject, "tool", "uv", "conflicts")
        return [
            name
            for name in self.extras
            if (every or name in asked) and not re.search(f"{_FOR_OTHER_WORK}|dev", name)
        ]

    @cached_property
    def test_files(self) -> list[str]:
        return [
            path for path in self.folder.sample if re.fullmatch(r"(test.*|.*_tests?)\.py", basename(path))
        ]

    @cached_property
    def pytest_settings(self) -> Table:
        in_pyproject = table(self.pyproject, "tool", "pytest")
        return (
            table(from_ini(self.folder.text("pytest.ini")), "pytest")
            or table(from_toml(self.folder.text("pytest.toml")), "pytest")
            or table(in_pyproject, "ini_options")
            or in_pyproject
            or table(self.tox, "pytest")
            or table(self.setup_cfg, "tool:pytest")
        )

    @property
    def pytest_plugins(self) -> list[str]:
        """The plugins that pytest's settings rely on."""
        settings = str(self.pytest_settings)
        return [plugin for plugin, setting in _PLUGIN_SETTINGS.items() if re.search(setting, settings)]


def for_tests(*kinds: Lists) -> list[list[str]]:
    """For each kind of list, the names to install: those for tests, or else one that brings pytest."""
    lists = [
        (index, name, requirements)
        for index, kind in enumerate(kinds)
        for name, requirements in sorted(kind.items(), key=lambda pair: len(pair[0]))
        if requirements and not re.search(_FOR_OTHER_WORK, name)
    ]
    tests = [each for each in lists if re.fullmatch(_FOR_TESTS, each[1])]
    development = [each for each in lists if re.fullmatch(_FOR_DEVELOPMENT, each[1])]
    with_pytest = [each for each in tests + development + lists if brings_pytest(each[2])]
    chosen = {each[:2] for each in tests[:1] + with_pytest[:1] or development[:1]}
    return [sorted(name for kind, name in chosen if kind == index) for index in range(len(kinds))]


def brings_pytest(requirements: Iterable[str]) -> bool:
    # Its plugins depend on it, but for the one that served `setup.py test`.
    return any(re.match(r"(?i)\s*pytest(?!-runner)\b", each) for each in requirements)


def _named(lists: Mapping[str, object]) -> Lists:
    return {name: strings(each) for name, each in lists.items() if re.fullmatch(_NAME, name)}


def _is_plain(poetry_dependency: object) -> bool:
    """Whether it always applies, and comes from the package index."""
    return isinstance(poetry_dependency, str) or set(table(poetry_dependency)) in (
        {"version"},
        {"version", "extras"},
        {"version", "python"},
    )


def _extras_in_setup_py(source: str) -> Lists:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}

    def resolved(node: ast.expr) -> ast.expr:
        return assigned.get(node.id, node) if isinstance(node, ast.Name) else node

    def texts(node: ast.expr) -> list[str]:
        constants = [each.value for each in ast.walk(resolved(node)) if isinstance(each, ast.Constant)]
        return strings(constants)

    for node in nodes:
        is_extras = isinstance(node, ast.keyword) and node.arg == "extras_require"
        if (
            is_extras
            and isinstance(node, ast.keyword)
            and isinstance(extras := resolved(node.value), ast.Dict)
        ):
            return {"".join(texts(k)): texts(v) for k, v in zip(extras.keys, extras.values, strict=True) if k}
    return {}
