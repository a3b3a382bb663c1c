"""Commands for a Python project. Each installer makes `.venv`, with the project editable and pytest in it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from posixpath import basename

from app.core.projects.commands import DetectedCommands, HasProgram, Linter, lacking, lint_commands
from app.core.projects.files import Folder, from_toml, from_yaml, items, string, strings, table, value
from app.core.projects.python_project import Kind, Listed, PythonProject, brings_pytest, normalized
from app.core.projects.steps import Step


@dataclass(frozen=True)
class Installer:
    name: str
    install: str
    # By file, the keys where a project may name an index or a source that pip would not know of.
    sources: Mapping[str, Sequence[str]]
    lock: str = ""
    group: str = ""  # the options that add a group and an extra
    extra: str = ""


_UV_INDEXES = ("index-url", "extra-index-url", "pip.index-url", "pip.extra-index-url")
_UV_KEYS = ("sources", "index", "find-links", *_UV_INDEXES)
_UV_SOURCES = {"uv.toml": _UV_KEYS, "pyproject.toml": [f"tool.uv.{key}" for key in _UV_KEYS]}
UV = Installer("uv", "uv sync", _UV_SOURCES, lock="uv.lock", group="--group", extra="--extra")
POETRY = Installer(
    "Poetry",
    "POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction",
    {"pyproject.toml": ["tool.poetry.source"]},
    lock="poetry.lock",
    group="--with",
    extra="--extras",
)
PDM = Installer(
    "PDM",
    "PDM_IGNORE_ACTIVE_VENV=true PDM_VENV_WITH_PIP=true pdm install --frozen-lockfile",
    {"pyproject.toml": ["tool.pdm.source"], "pdm.toml": ["pypi"]},
    lock="pdm.lock",
    group="--group",
    extra="--group",
)
_PIPENV_INSTALL = "PIPENV_IGNORE_VIRTUALENVS=1 PIPENV_VENV_IN_PROJECT=1 pipenv install --dev"
PIPENV = Installer("Pipenv", _PIPENV_INSTALL, {"Pipfile": ["source"]})
RYE = Installer("Rye", "rye sync", {"pyproject.toml": ["tool.rye.sources"]}, extra="--features")
INSTALLERS = (UV, POETRY, PDM, PIPENV, RYE)

LINTERS = (
    Linter("ruff", "ruff check", "--no-fix", "."),
    Linter("ruff", "ruff format", "--check"),
    Linter("flake8", "flake8", "", "--extend-exclude=.venv"),
    Linter("pylint", "pylint"),
    Linter("black", "black", "--check"),
    Linter("isort", "isort", "--check-only"),
    Linter("mypy", "mypy", "", "."),
    Linter("pyright", "pyright", "", ""),
    Linter("basedpyright", "basedpyright", "", ""),
    Linter("ty", "ty check", "", ""),
)
_PUBLIC_INDEX = r"https://pypi\.(python\.)?org/simple/?"
_MAIN_REQUIREMENTS = ("requirements.txt", "requirements/base.txt", "requirements/common.txt")
# pytest's options that choose the tests, and its others whose value could pass for a path of tests.
_CHOOSING = r"-m|-k|--ignore|--ignore-glob|--deselect"
_NOT_TESTS = rf"{_CHOOSING}|-[co]|--(cov.*|rootdir|basetemp|confcutdir|junit.*|ds)"


def python(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    project = PythonProject(folder)
    if not (folder.has("pyproject.toml", "setup.py", "setup.cfg", "Pipfile") or project.requirements_files):
        return None
    root = PythonProject(folder.workspace_root(_members))
    locked = [each for each in INSTALLERS if root.folder.has(each.lock) and folder.has("pyproject.toml")]
    locked += [POETRY] if project.poetry else []
    # pip would ask the public index for a private name, and find a stranger's package or none.
    needed = [each for each in (*locked, *INSTALLERS) if _has_own_sources(each, project, root)]
    can_use_pip = has_program("uv") or _python(has_program)
    usable = [each for each in locked if has_program(each.name.lower()) or not can_use_pip]
    installer = next(iter(needed + usable), None)
    # `uv pip` reads uv's indexes too, but not where each package is to come from.
    has_only_indexes = not (locked or project.setting("pyproject.toml", "tool.uv.sources"))
    if installer is None or (installer is UV and has_only_indexes):
        return _with_pip(project, root, has_program, needs_uv=installer is UV)
    return _with_installer(installer, project, root, has_program)


def loose_tests(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    """For Python tests that come with no manifest."""
    project = PythonProject(folder)
    if not any(re.fullmatch(r"(tests?/)?[^/]+", path) for path in project.test_files):
        return None
    return _with_pip(project, project, has_program, needs_uv=False)


def _members(folder: Folder) -> list[str]:
    workspace = table(from_toml(folder.text("pyproject.toml")), "tool", "uv", "workspace")
    return strings(workspace, "members") + [f"!{each}" for each in strings(workspace, "exclude")]


def _has_own_sources(installer: Installer, project: PythonProject, root: PythonProject) -> bool:
    places = [(file, key) for file, keys in installer.sources.items() for key in keys]
    settings = [each.setting(*place) for each in (project, root) for place in places]
    sources = [source for setting in settings for source in items(setting) or [setting]]
    locked = items(root.setting(installer.lock, "package"))
    sources += [value(package, "source", "registry") for package in locked]
    sources += [value(package, "source", "url") for package in locked if not project.is_package]
    # pip can be given the members of a workspace by their paths.
    members = {string(package, "name") for package in locked if string(package, "source", "editable")}
    sources = [each for each in sources if each and not (table(each) and table(each).keys() <= members)]
    return any(not re.fullmatch(_PUBLIC_INDEX, string(each) or string(each, "url")) for each in sources)


def _with_installer(
    installer: Installer, project: PythonProject, root: PythonProject, has_program: HasProgram
) -> DetectedCommands:
    lists = Kind.GROUP.lists(root.groups | project.groups | project.poetry_groups)
    lists += Kind.EXTRA.lists(project.extras)
    lint, for_lint = _linters(project, lists)
    chosen = project.for_tests(lists) + for_lint
    groups, always = _names(chosen, Kind.GROUP), root.other_lists["dev"] + root.other_lists["pipenv-dev"]
    install = installer.install.split()
    if installer is UV:
        install += ["--frozen"] if root.folder.has(UV.lock) else []
        install += (
            ["--all-packages"] if root.setting("pyproject.toml", "tool.uv.workspace") is not None else []
        )
    if installer is POETRY:
        install += [] if project.is_package else ["--no-root"]
        groups = [name for name in groups if value(project.poetry, "group", name, "optional")]
    install += _each(installer.group, groups) + _each(installer.extra, _names(chosen, Kind.EXTRA))
    pip = ["uv", "pip"] if installer is UV else [".venv/bin/pip"]
    more = _for_pytest(project, _requirements(chosen, *Kind) + always) + _names(chosen, Kind.BY_NAME)
    steps = [install, [*pip, "install", *more]] if more else [install]
    return _commands(installer.name, project, steps, pip, lacking(has_program, installer.name.lower()), lint)


def _with_pip(
    project: PythonProject, root: PythonProject, has_program: HasProgram, *, needs_uv: bool
) -> DetectedCommands:
    wanted, lint = _pip_arguments(project, root)
    # uv takes the same arguments, is quicker, and finds a Python of the version that the project asks for.
    if needs_uv or has_program("uv"):
        pip, steps = ["uv", "pip"], [["uv", "venv", "--allow-existing"]]
    else:
        pip, steps = [".venv/bin/pip"], [[_python(has_program) or "python3", "-m", "venv", ".venv"]]
        steps += [[*pip, "install", "pip>=25.1"]] if "--group" in wanted else []
    steps += [[*pip, "install", *project.index_options, *wanted]] if wanted else []
    # An index whose address only the project's CI knows leaves no safe way to install.
    missing = lacking(has_program, steps[0][0])
    return _commands(
        "pip", project, [] if "$" in "".join(project.index_options) else steps, pip, missing, lint
    )


def _pip_arguments(project: PythonProject, root: PythonProject) -> tuple[list[str], list[str]]:
    """What to give `pip install`, and the lint commands that this installs."""
    folder = project.folder
    lists = Kind.GROUP.lists(project.groups) + Kind.EXTRA.lists(project.extras)
    lists += (files := Kind.FILE.lists(project.requirements_files))
    lint, for_lint = _linters(project, lists)
    # pip cannot be given these as lists.
    others = (root.groups if root.folder != folder else {}) | project.other_lists | project.poetry_groups
    chosen = [each for path in _MAIN_REQUIREMENTS for each in files if each.name == path][:1]
    chosen += project.for_tests(lists + Kind.BY_NAME.lists(others))
    chosen += [Listed(Kind.BY_NAME, "CI", project.named_in(project.test_job)), *for_lint]
    named, extras = _requirements(chosen, Kind.BY_NAME), _names(chosen, Kind.EXTRA)
    if not project.is_package:
        named += project.dependencies + _requirements(chosen, Kind.EXTRA)
    named += _for_pytest(project, _requirements(chosen, *Kind))
    locked = [package for each in INSTALLERS for package in items(root.setting(each.lock, "package"))]
    # Tests often fail on the warnings of a newer pytest than the locked one.
    if [string(package, "name") for package in locked].count("pytest") == 1:
        named.append("pytest")
    versions = {string(package, "name"): string(package, "version") for package in reversed(locked)}
    pinned = [
        f"{name}=={versions[name]}" if versions.get(name) else name for name in named if name[:1].isalnum()
    ]
    editable = [f".[{','.join(extras)}]" if extras else "."] if project.is_package else []
    members = [root.folder / path for each in locked if (path := string(each, "source", "editable"))]
    editable += [f"./{folder.way_to(member)}" for member in members if member != folder]
    listed = _each("-r", _names(chosen, Kind.FILE)) + _each("--group", _names(chosen, Kind.GROUP))
    return [*_each("-e", editable), *listed, *dict.fromkeys(pinned)], lint


def _linters(project: PythonProject, lists: list[Listed]) -> tuple[list[str], list[Listed]]:
    """The lint commands, and what installs them."""
    named = [each for job in project.jobs.each for each in project.named_in(job)]
    named += chain(*project.other_lists.values(), *project.poetry_groups.values())
    usual = {}
    for hook in items(from_yaml(project.folder.text(".pre-commit-config.yaml")), "repos"):
        release = f"{string(hook, 'repo')} {string(hook, 'rev')}"
        if found := re.fullmatch(r".*/ruff-pre-commit v?(\d[\d.]*)", release):
            named.append(f"ruff=={found[1]}")
            # The hook gives ruff only source files, so nobody has seen what it says of the settings.
            usual["ruff check"] = "--extend-exclude pyproject.toml ."
    # The shortest list that has a linter is the one that is meant for it. A marker may leave it out.
    lists = sorted(lists, key=lambda each: (len(each.requirements), each))
    holders: dict[str, Listed] = {}
    for listed in lists + Kind.BY_NAME.lists({each: [each] for each in named}):
        holders = {normalized(each): listed for each in listed.requirements if ";" not in each} | holders
    places_for_mypy = (("pyproject.toml", "tool.mypy"), ("mypy.ini", "mypy"), ("setup.cfg", "mypy"))
    has_files = any({"files", "packages"} & set(table(project.setting(*each))) for each in places_for_mypy)
    known = [linter for linter in LINTERS if linter.package in holders]
    commands = lint_commands(known, project.jobs, mypy="" if has_files else ".", **usual)
    return list(commands), [holders[linter.package] for linter in commands.values()]


def _commands(
    tool: str,
    project: PythonProject,
    steps: list[list[str]],
    pip: list[str],
    missing: tuple[str, ...],
    lint: list[str],
) -> DetectedCommands:
    check = _check(project)
    if check and project.is_compiled:
        # Otherwise the tests would import what setup compiled, before the change.
        check = f"{shlex.join([*pip, 'install', '--force-reinstall', '--no-deps', '-e', '.'])} && {check}"
    setup = " && ".join(map(shlex.join, steps)) or None
    check = check and project.with_build(check)
    return DetectedCommands(tool, setup, check or None, missing, " && ".join(lint) or None)


def _check(project: PythonProject) -> str:
    folder, settings, tests = project.folder, project.pytest_settings, project.test_files
    if not (tests or settings):
        return ""
    if folder.has("manage.py") and not settings and not folder.has("conftest.py"):
        return "python manage.py test"
    # Not `python -m pytest`, which exits with 1, like a failed test, where pytest is missing.
    check = ["pytest"]
    runs = [step for step in project.test_job if re.fullmatch(r"py\.?test|unittest", step.program)]
    if (
        not project.is_package or any("-m" in step.launcher for step in runs)
    ) and "pythonpath" not in settings:
        check += ["-o", "pythonpath=. src" if folder.has("src") else "pythonpath=."]
    if not {"python_files", "testpaths"} & set(settings):
        usual = [path for path in tests if re.fullmatch(r"test_.*|.*_test\.py", basename(path))]
        if tests and not usual:
            check += ["-o", "python_files=test*.py *_tests.py"]
    return shlex.join(check + _chosen_tests([step for step in runs if step.program != "unittest"]))


def _chosen_tests(runs: list[Step]) -> list[str]:
    """The paths that the project's CI gives pytest and, if it runs once, how it chooses tests."""
    paths = [[path for path in step.operands(_NOT_TESTS) if step.folder.holds(path)] for step in runs]
    chosen = list(dict.fromkeys(path for each in paths for path in each)) if all(paths) else []
    if len({step.words for step in runs}) != 1:
        return chosen
    words = shlex.join(runs[0].words[1:])
    kept = re.findall(
        rf"(?<!\S)((?:{_CHOOSING}|-n|--doctest-glob)[ =](?:'[^'$]*'|[^\s'$]+)|--doctest-modules)(?!\S)", words
    )
    return shlex.split(" ".join(kept)) + chosen


def _for_pytest(project: PythonProject, installed: list[str]) -> list[str]:
    """pytest and the plugins that its settings rely on, unless they are among what is installed."""
    installed = installed + project.dependencies
    check, listed = _check(project), set(map(normalized, installed))
    plugins = [plugin for plugin in project.pytest_plugins(check) if plugin not in listed]
    return ["pytest", *plugins] if check.startswith("pytest") and not brings_pytest(installed) else plugins


def _python(has_program: HasProgram) -> str | None:
    return next(filter(has_program, ("python3", "python")), None)


def _names(lists: list[Listed], kind: Kind) -> list[str]:
    return list(dict.fromkeys(each.name for each in lists if each.kind is kind))


def _requirements(lists: list[Listed], *kinds: Kind) -> list[str]:
    return [requirement for each in lists if each.kind in kinds for requirement in each.requirements]


def _each(option: str, values: list[str]) -> list[str]:
    return [word for each in dict.fromkeys(values) for word in (option, each) if option]
