"""Commands for a Python project. Each installer makes `.venv`, with the project editable and pytest in it."""

import re
import shlex
from fnmatch import fnmatchcase
from posixpath import basename

from app.core.projects.commands import DetectedCommands, HasProgram, lacking
from app.core.projects.files import Folder, from_toml, items, string, strings, table, value
from app.core.projects.python_project import Lists, PythonProject, brings_pytest, for_tests

_MAIN_REQUIREMENTS = ("requirements.txt", "requirements/base.txt", "requirements/common.txt")


def uv(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    root = _workspace_root(folder)
    if not (folder.has("pyproject.toml") and root.has("uv.lock")):
        return None
    project, workspace = PythonProject(folder), PythonProject(root)
    sources = table(workspace.pyproject, "tool", "uv", "sources") | table(
        project.pyproject, "tool", "uv", "sources"
    )
    # pip would look for these on the public index, and find a stranger's package or none.
    needs_uv = any(not {"workspace", "path"} & set(table(source)) for source in sources.values())
    if not has_program("uv") and _python(has_program) and not needs_uv:
        return pip(folder, has_program)
    all_groups = workspace.groups | project.groups
    groups, extras = for_tests(all_groups, project.extras)
    sync = ["uv", "sync", "--frozen"]
    if value(workspace.pyproject, "tool", "uv", "workspace") is not None:
        sync.append("--all-packages")
    sync += _each("--group", groups) + _each("--extra", _extras(project, extras))
    installed = _under(all_groups, groups) + _under(project.extras, extras) + project.dependencies
    installed += strings(workspace.pyproject, "tool", "uv", "dev-dependencies")
    steps = [sync, *_adding_pytest(project, installed, ["uv", "pip", "install"])]
    return _commands("uv", project, steps, ["uv", "pip"], lacking(has_program, "uv"))


def poetry(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    project = PythonProject(folder)
    if not (project.poetry or folder.has("poetry.lock")):
        return None
    if (
        not has_program("poetry")
        and (has_program("uv") or _python(has_program))
        and not _needs_poetry(project)
    ):
        return pip(folder, has_program)
    all_groups = project.groups | {name: each for name, each in project.poetry_groups.items() if each}
    groups, extras = for_tests(all_groups, project.extras)
    optional = [name for name in groups if value(project.poetry, "group", name, "optional")]
    install = ["POETRY_VIRTUALENVS_CREATE=true", "POETRY_VIRTUALENVS_IN_PROJECT=true", "poetry", "install"]
    install += ["--no-interaction", *_each("--with", optional), *_each("--extras", _extras(project, extras))]
    installed = _under(all_groups, groups) + _under(project.extras, extras) + project.dependencies
    steps = [install, *_adding_pytest(project, installed, [".venv/bin/pip", "install"])]
    return _commands("Poetry", project, steps, [".venv/bin/pip"], lacking(has_program, "poetry"))


def pip(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    project = PythonProject(folder)
    if not (folder.has("pyproject.toml", "setup.py", "setup.cfg", "Pipfile") or project.requirements_files):
        return None
    return _pip_commands(project, has_program)


def loose_tests(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    """For Python tests that come with no manifest."""
    project = PythonProject(folder)
    if not any(re.fullmatch(r"(tests?/)?[^/]+", path) for path in project.test_files):
        return None
    return _pip_commands(project, has_program)


def _pip_commands(project: PythonProject, has_program: HasProgram) -> DetectedCommands:
    wanted = _pip_arguments(project)
    # uv takes the same arguments, is quicker, and finds a Python of the version that the project asks for.
    if has_program("uv"):
        installer, missing = ["uv", "pip"], tuple[str, ...]()
        steps = [["uv", "venv", "--allow-existing"]]
    else:
        python = _python(has_program) or "python3"
        installer, missing = [".venv/bin/pip"], lacking(has_program, python)
        steps = [[python, "-m", "venv", ".venv"]]
        if "--group" in wanted:
            steps.append([*installer, "install", "pip>=25.1"])
    if wanted:
        steps.append([*installer, "install", *wanted])
    return _commands("pip", project, steps, installer, missing)


def _pip_arguments(project: PythonProject) -> list[str]:
    folder, root = project.folder, _workspace_root(project.folder)
    shared = PythonProject(root).groups if root != folder else {}
    listed = shared | project.other_lists | {n: each for n, each in project.poetry_groups.items() if each}
    groups, extras, files, lists = for_tests(
        project.groups, project.extras, project.requirements_files, listed
    )
    extras = _extras(project, extras)
    files = list(
        dict.fromkeys([p for p in _MAIN_REQUIREMENTS if p in project.requirements_files][:1] + files)
    )
    locked = _locked_packages(root)
    local = [folder.way_to(root / path) for each in locked if (path := string(each, "source", "editable"))]
    editable = [f"./{path}" if path[0] != "." else path for path in local if path != "."]
    named = _under(listed, lists)
    if project.is_package:
        editable.insert(0, f".[{','.join(extras)}]" if extras else ".")
    else:
        named += project.dependencies + _under(project.extras, extras)
    installed = named + project.dependencies + _under(project.extras, extras) + _under(project.groups, groups)
    installed += _under(project.requirements_files, files)
    # Tests often fail on the warnings of a newer pytest than the locked one.
    if _check(project, []).startswith("pytest") and (
        not brings_pytest(installed) or len([p for p in locked if string(p, "name") == "pytest"]) == 1
    ):
        named.append("pytest")
    named += _unlisted_plugins(project, installed)
    versions = {string(package, "name"): string(package, "version") for package in reversed(locked)}
    pinned = [
        f"{name}=={versions[name]}" if versions.get(name) else name for name in named if name[:1].isalnum()
    ]
    return [*_each("-e", editable), *_each("-r", files), *_each("--group", groups), *dict.fromkeys(pinned)]


def _commands(
    tool: str, project: PythonProject, steps: list[list[str]], installer: list[str], missing: tuple[str, ...]
) -> DetectedCommands:
    setup = " && ".join(map(shlex.join, steps))
    return DetectedCommands(tool, setup, _check(project, installer) or None, missing)


def _check(project: PythonProject, installer: list[str]) -> str:
    settings, tests = project.pytest_settings, project.test_files
    if not (tests or settings):
        return ""
    if project.folder.has("manage.py") and not settings and not project.folder.has("conftest.py"):
        return "python manage.py test"
    # Not `python -m pytest`, which exits with 1, like a failed test, where pytest is missing.
    check = ["pytest"]
    from_here = not project.is_package or re.search(r"-m +(pytest|unittest)", project.instructions)
    if from_here and "pythonpath" not in settings:
        check += ["-o", "pythonpath=. src" if project.folder.has("src") else "pythonpath=."]
    if not {"python_files", "testpaths"} & set(settings):
        usual = [path for path in tests if re.fullmatch(r"test_.*|.*_test\.py", basename(path))]
        if tests and not usual:
            check += ["-o", "python_files=test*.py *_tests.py"]
    if project.is_rust_extension and installer:
        # Otherwise the tests would import what setup compiled, before the change.
        rebuild = [*installer, "install", "--force-reinstall", "--no-deps", "-e", "."]
        return f"{shlex.join(rebuild)} && {shlex.join(check)}"
    return shlex.join(check)


def _adding_pytest(project: PythonProject, installed: list[str], install: list[str]) -> list[list[str]]:
    needed = _check(project, []).startswith("pytest") and not brings_pytest(installed)
    wanted = (["pytest"] if needed else []) + _unlisted_plugins(project, installed)
    return [[*install, *wanted]] if wanted else []


def _unlisted_plugins(project: PythonProject, installed: list[str]) -> list[str]:
    listed = " ".join(installed).lower().replace("_", "-")
    return [plugin for plugin in project.pytest_plugins if plugin not in listed]


def _workspace_root(folder: Folder) -> Folder:
    """The top of the uv workspace that the folder is a member of, or else the folder."""
    for above in folder.upwards()[1:]:
        workspace = table(from_toml(above.text("pyproject.toml")), "tool", "uv", "workspace")
        member, excluded = (
            any(fnmatchcase(folder.path, above.locate(pattern)) for pattern in strings(workspace, key))
            for key in ("members", "exclude")
        )
        if member and not excluded:
            return above
    return folder


def _locked_packages(folder: Folder) -> list[object]:
    return items(from_toml(folder.text("uv.lock") or folder.text("poetry.lock")), "package")


def _needs_poetry(project: PythonProject) -> bool:
    """Whether it takes packages from somewhere that pip is not told about."""
    return bool(project.poetry.get("source")) or (
        not project.is_package and any(table(each, "source") for each in _locked_packages(project.folder))
    )


def _python(has_program: HasProgram) -> str | None:
    return next(filter(has_program, ("python3", "python")), None)


def _extras(project: PythonProject, chosen: list[str]) -> list[str]:
    return list(dict.fromkeys(chosen + project.extras_under_test))


def _under(lists: Lists, names: list[str]) -> list[str]:
    return [requirement for name in names for requirement in lists[name]]


def _each(option: str, values: list[str]) -> list[str]:
    return [word for each in values for word in (option, each)]
