"""Commands for a project that has a package.json."""

import re
import shlex
from dataclasses import dataclass

from app.core.projects.commands import (
    DetectedCommands,
    HasProgram,
    Jobs,
    Linter,
    lacking,
    lint_commands,
    run_in,
)
from app.core.projects.files import Folder, Table, from_json, from_yaml, items, string, strings, table
from app.core.projects.recipes import Recipe


@dataclass(frozen=True)
class Manager:
    name: str
    program: str
    locks: tuple[str, ...]
    frozen_install: str
    install: str
    package: str  # what npx runs where the host lacks the program


NPM = Manager(
    "npm", "npm", ("package-lock.json", "npm-shrinkwrap.json"), "ci", "install --no-package-lock", ""
)
PNPM = Manager(
    "pnpm", "pnpm", ("pnpm-lock.yaml",), "install --frozen-lockfile", "install --no-lockfile", "pnpm"
)
YARN = Manager("Yarn", "yarn", ("yarn.lock",), "install --frozen-lockfile", "install --no-lockfile", "yarn")
BERRY = Manager("Yarn", "yarn", ("yarn.lock",), "install --immutable", "install", "@yarnpkg/cli-dist")
BUN = Manager(
    "Bun", "bun", ("bun.lock", "bun.lockb"), "install --frozen-lockfile", "install --no-save", "bun"
)
# A package-lock.json beside another lock file is usually the stray one.
MANAGERS = (PNPM, YARN, BUN, NPM)
LOCKS = tuple(lock for manager in MANAGERS for lock in manager.locks)

LINTERS = (
    Linter("eslint", "eslint", "", "."),
    Linter("@biomejs/biome", "biome lint", "", "."),
    Linter("@biomejs/biome", "biome check"),
    Linter("@biomejs/biome", "biome ci"),
    Linter("oxlint", "oxlint", "", ""),
    Linter("xo", "xo", "", ""),
    Linter("standard", "standard", "", ""),
    Linter("stylelint", "stylelint"),
    Linter("prettier", "prettier", "--check -c --list-different -l"),
    Linter("typescript", "tsc", "--noEmit", ""),
    Linter("vue-tsc", "vue-tsc", "--noEmit"),
)
_IN_EVERY_MEMBER = {
    NPM: "test --workspaces --if-present",
    PNPM: "--recursive test",
    YARN: "workspaces run test",
    BERRY: "workspaces foreach --all run test",
    BUN: "run --filter '*' test",
}
# Only its own manager reads each of these, and with them a private registry's address.
_SETTINGS = {"pnpm-workspace.yaml": PNPM, ".yarnrc.yml": BERRY, ".yarnrc": YARN, "bunfig.toml": BUN}
_PNPM_FOR_LOCK = {"5": "7", "6": "8", "9": "10"}
_TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:once", "test:unit", "tests", "unit")
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava"}
_RUNS_TESTS = r"vitest|jest|mocha|ava|node .*--test|(npm|pnpm|yarn|bun) (\S+ )*test"
_WATCHING = r" (--watch(All)?(=true)?|--ui)(?!\S)|(?:(?<=vitest)|(?<=mocha)) (watch|dev|-w)(?!\S)"
# Runners that watch unless they are told not to, and how each is told.
_RUN_ONCE = {
    r"(?<![\w/.-])vitest(?![\w.-])(?!.*(\brun\b|--watch=false|--no-watch))": "--run",
    r"\b(react-scripts|craco|react-app-rewired) test(?!.*--watchAll=false)": "--watchAll=false",
    r"\bng test(?!.*(--watch[= ]false|--no-watch))": "--watch=false",
    r"\bkarma start(?!.*--single-?[rR]un)": "--single-run",
}


def node(folder: Folder, has_program: HasProgram) -> DetectedCommands | None:
    if not folder.has("package.json"):
        return None
    root = folder.workspace_root(_members)
    manager, version = _manager(root)
    install = manager.frozen_install if root.has(*manager.locks) else manager.install
    if manager is PNPM and root.nearest("pnpm-workspace.yaml") not in (None, root):
        install += " --ignore-workspace"
    program, needed = manager.program, [manager.program]
    setup = f"{program} {install}"
    # The host's Yarn may be version 1, which can only hand over to a later one that is committed.
    usable = has_program(program) and (manager is not BERRY or "yarnPath" in root.text(".yarnrc.yml"))
    if not usable and version and manager not in (NPM, BUN) and has_program("corepack"):
        # The link lets scripts call the manager by its name.
        link = (
            f"mkdir -p node_modules/.bin && corepack enable --install-directory node_modules/.bin {program}"
        )
        setup, needed = f"corepack {setup} && {link}", ["corepack"]
    elif not has_program(program) and manager.package and has_program("npx"):
        program = shlex.join(["npx", "--yes", f"{manager.package}@{version or _version_for(manager, root)}"])
        setup, needed = f"{program} {install}", ["npx"]
    jobs = Jobs(folder)
    if check := _check(folder, manager, program):
        check = re.sub(r"^(npm|pnpm|yarn|bun) (?=.* && )", f"{program} ", jobs.with_build(_RUNS_TESTS, check))
    lint = _lint(jobs, root, manager, program)
    setup = run_in(folder.way_to(root), setup)
    return DetectedCommands(manager.name, setup, check, lacking(has_program, *needed), lint)


def _package(folder: Folder) -> Table:
    return from_json(folder.text("package.json"))


def _installed(folder: Folder) -> Table:
    return table(_package(folder), "devDependencies") | table(_package(folder), "dependencies")


def _members(folder: Folder) -> list[str]:
    in_package = strings(_package(folder), "workspaces") + strings(_package(folder), "workspaces", "packages")
    return in_package + strings(from_yaml(folder.text("pnpm-workspace.yaml")), "packages")


def _manager(root: Folder) -> tuple[Manager, str]:
    """The package manager, and the version of it that the project asks for, if any."""
    package = _package(root)
    engines = [
        table(package, "devEngines", "packageManager"),
        *items(package, "devEngines", "packageManager"),
    ]
    asked = [string(package, "packageManager")]
    asked += [f"{string(each, 'name')}@{string(each, 'version')}" for each in engines]
    asked += [f"{name}@{string(package, 'volta', name)}" for name in table(package, "volta") if name != "npm"]
    declared = [
        (manager, found[1] or "")
        for each in asked
        for manager in MANAGERS
        if (found := re.match(rf"{manager.program}(?:@[\^~>= ]*(\d[\w.-]*)?|$)", each))
    ]
    implied = [each for each in MANAGERS if root.has(*each.locks)]
    implied += [each for name, each in _SETTINGS.items() if root.has(name)]
    manager, version = declared[0] if declared else ([*implied, NPM][0], "")
    if manager is YARN and (
        version.partition(".")[0] != "1" if version else "__metadata:" in root.text("yarn.lock")
    ):
        return BERRY, version
    return manager, version


def _lint(jobs: Jobs, root: Folder, manager: Manager, program: str) -> str | None:
    folder = jobs.folder
    own, shared = _installed(folder), _installed(root)
    has_eslint = any(re.match(r"\.?eslint(rc|\.config)", name) for name in folder.names + root.names)
    has_tsc = folder.has("tsconfig.json") and "vue-tsc" not in own
    known = [linter for linter in LINTERS if linter.package in own | shared]
    found = lint_commands(known, jobs, eslint="." if has_eslint else None, tsc="" if has_tsc else None)
    above = shlex.quote(f"{folder.way_to(root)}/node_modules/.bin/")
    commands = [
        f"{program} run --top-level {each}"
        if manager is BERRY
        else each
        if linter.package in own
        else above + each
        for each, linter in found.items()
    ]
    # A script that calls some other linter is taken whole, unless it may write.
    steps = Recipe(string(_package(folder), "scripts", "lint"), folder).calls
    is_other = steps and not any(step.line.startswith(each.command) for step in steps for each in known)
    if is_other and not any(re.search(r"fix|write|apply|format|fmt| -w\b|^tsc", step.line) for step in steps):
        commands = [f"{program} run lint", *(each for each in commands if "tsc" in each)]
    return " && ".join(commands) or None


def _version_for(manager: Manager, root: Folder) -> str:
    if manager is PNPM:
        lock = re.match(r"lockfileVersion: '?(\d+)", root.text("pnpm-lock.yaml"))
        return _PNPM_FOR_LOCK.get(lock[1] if lock else "9", "latest")
    return "4" if manager is BERRY else "1"


def _check(folder: Folder, manager: Manager, program: str) -> str | None:
    package = _package(folder)
    scripts = {name: string(package, "scripts", name) for name in table(package, "scripts")}
    tests = {
        name: [shlex.join(step.launcher + step.words) for step in Recipe(scripts[name], folder).steps]
        for name in _TEST_SCRIPTS
        if not _is_placeholder(scripts.get(name))
    }
    for name, steps in tests.items():
        *earlier, last = steps or [""]
        if re.search(_WATCHING, " ".join(steps)) or any(_run_once(each) for each in earlier):
            continue
        # `bun test` is Bun's own runner, whatever the script says.
        check = f"{program} test" if name == "test" and manager is not BUN else f"{program} run {name}"
        if not (option := _run_once(last)):
            return check
        # An option would not reach through a second `npm run`.
        if _run_once(scripts[name]):
            return f"{check} -- {option}" if manager is NPM else f"{check} {option}"
    for steps in tests.values():
        if len(steps) == 1 and re.search(_WATCHING, steps[0]) and "$" not in steps[0]:
            once = re.sub(_WATCHING, "", steps[0])
            return f"{once} {_run_once(once)}".strip()
    installed = _installed(folder)
    if not _RUNNERS.keys() & installed and (in_members := _check_of_members(folder, manager, program)):
        return in_members
    if any(re.search(r"(\.(test|spec)|(^|/)(tests?|__tests__)/.*)\.[cm]?[jt]sx?$", p) for p in folder.sample):
        own_runner = f"{program} test" if manager is BUN else None
        return next((command for runner, command in _RUNNERS.items() if runner in installed), own_runner)
    return None


def _check_of_members(root: Folder, manager: Manager, program: str) -> str | None:
    """For the top of a workspace with no tests of its own, a command that runs each member's."""
    members = [each for each in root.below_with("package.json") if each.workspace_root(_members) == root]
    scripts = [string(_package(each), "scripts", "test") for each in members]
    # One script that watches or always fails would spoil the whole check.
    spoilt = any(_run_once(each) or re.search(rf"{_WATCHING}|exit 1", each) for each in scripts)
    if spoilt or all(map(_is_placeholder, scripts)) or (manager is YARN and not all(scripts)):
        return None
    return f"{program} {_IN_EVERY_MEMBER[manager]}"


def _is_placeholder(script: str | None) -> bool:
    steps = re.split(r"&&|;", re.sub(r""""[^"]*"|'[^']*'""", "", script or ""))
    return all(re.fullmatch(r"((echo|exit|true|false)\b.*|:)?", step.strip()) for step in steps)


def _run_once(command: str) -> str:
    """The option that keeps the command from watching, if it needs one."""
    return next((option for runner, option in _RUN_ONCE.items() if re.search(runner, command)), "")
