"""Commands for a project that has a package.json."""

import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import dirname

from app.core.projects.commands import DetectedCommands, HasProgram, lacking, run_in
from app.core.projects.files import Folder, Table, from_json, string, strings, table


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

_IN_EVERY_MEMBER = {
    NPM: "test --workspaces --if-present",
    PNPM: "--recursive test",
    YARN: "workspaces run test",
    BERRY: "workspaces foreach --all run test",
    BUN: "run --filter '*' test",
}
_PNPM_FOR_LOCK = {"5": "7", "6": "8", "9": "10"}
_TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:once", "test:unit", "tests", "unit")
_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava"}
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
    root = _workspace_root(folder)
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
    check = _check(folder, manager, program)
    return DetectedCommands(
        manager.name, run_in(folder.way_to(root), setup), check, lacking(has_program, *needed)
    )


def _package(folder: Folder) -> Table:
    return from_json(folder.text("package.json"))


def _workspace_root(folder: Folder) -> Folder:
    """The top of the workspace that the folder is a member of, or else the folder."""
    for above in folder.upwards()[1:]:
        package = _package(above)
        patterns = strings(package, "workspaces") + strings(package, "workspaces", "packages")
        patterns += re.findall(r"""(?m)^ *- *["']?([^\s"']+)""", above.text("pnpm-workspace.yaml"))
        matching = [each for each in patterns if fnmatchcase(folder.path, above.locate(each.lstrip("!")))]
        if matching and not any(each.startswith("!") for each in matching):
            return above
    return folder


def _manager(root: Folder) -> tuple[Manager, str]:
    """The package manager, and the version of it that the project asks for, if any."""
    asked = re.match(r"(\w+)@(\d[\w.-]*)", string(_package(root), "packageManager"))
    program, version = asked.groups() if asked else ("", "")
    declared = [each for each in MANAGERS if each.program == program]
    locked = [each for each in MANAGERS if root.has(*each.locks)]
    manager = (declared or locked or [PNPM if root.has("pnpm-workspace.yaml") else NPM])[0]
    version = version if declared else ""
    if manager is YARN and (
        not version.startswith("1.") if version else "__metadata:" in root.text("yarn.lock")
    ):
        return BERRY, version
    return manager, version


def _version_for(manager: Manager, root: Folder) -> str:
    if manager is PNPM:
        lock = re.match(r"lockfileVersion: '?(\d+)", root.text("pnpm-lock.yaml"))
        return _PNPM_FOR_LOCK.get(lock[1] if lock else "9", "latest")
    return "4" if manager is BERRY else "1"


def _check(folder: Folder, manager: Manager, program: str) -> str | None:
    package = _package(folder)
    scripts = {name: string(package, "scripts", name) for name in table(package, "scripts")}
    tests = {
        name: _spelled_out(scripts, name) for name in _TEST_SCRIPTS if not _is_placeholder(scripts.get(name))
    }
    for name, script in tests.items():
        *earlier, last = re.split(r"&&|;", script)
        if re.search(_WATCHING, script) or any(_run_once(each) for each in earlier):
            continue
        # `bun test` is Bun's own runner, whatever the script says.
        check = f"{program} test" if name == "test" and manager is not BUN else f"{program} run {name}"
        if not (option := _run_once(last)):
            return check
        # An option would not reach through a second `npm run`.
        if _run_once(scripts[name]):
            return f"{check} -- {option}" if manager is NPM else f"{check} {option}"
    for script in tests.values():
        if re.search(_WATCHING, script) and not re.search(r"[&|;<>$`\n]", script):
            once = re.sub(_WATCHING, "", script)
            return _requoted(f"{once} {_run_once(once)}")
    installed = table(package, "devDependencies") | table(package, "dependencies")
    if not _RUNNERS.keys() & installed and (in_members := _check_of_members(folder, manager, program)):
        return in_members
    if any(re.search(r"(\.(test|spec)|(^|/)(tests?|__tests__)/.*)\.[cm]?[jt]sx?$", p) for p in folder.sample):
        own_runner = f"{program} test" if manager is BUN else None
        return next((command for runner, command in _RUNNERS.items() if runner in installed), own_runner)
    return None


def _check_of_members(root: Folder, manager: Manager, program: str) -> str | None:
    """For the top of a workspace with no tests of its own, a command that runs each member's."""
    below = [root / dirname(path) for path in root.sample if path.endswith("/package.json")]
    scripts = [string(_package(each), "scripts", "test") for each in below if _workspace_root(each) == root]
    # One script that watches or always fails would spoil the whole check.
    spoilt = any(_run_once(each) or re.search(rf"{_WATCHING}|exit 1", each) for each in scripts)
    if spoilt or all(map(_is_placeholder, scripts)) or (manager is YARN and not all(scripts)):
        return None
    return f"{program} {_IN_EVERY_MEMBER[manager]}"


def _is_placeholder(script: str | None) -> bool:
    steps = re.split(r"&&|;", re.sub(r""""[^"]*"|'[^']*'""", "", script or ""))
    return all(re.fullmatch(r"((echo|exit|true|false)\b.*|:)?", step.strip()) for step in steps)


def _spelled_out(scripts: dict[str, str], name: str) -> str:
    """The script, with the scripts that it calls in place of the calls."""
    script, call = scripts[name], r"\b(?:npm|pnpm|yarn|bun) (?:run )?([\w:.-]+)(?: --(?= ))?"
    for _ in range(3):
        script = re.sub(call, lambda use: scripts.get(use[1], use[0]), script[:2_000])
    return script


def _run_once(command: str) -> str:
    """The option that keeps the command from watching, if it needs one."""
    return next((option for runner, option in _RUN_ONCE.items() if re.search(runner, command)), "")


def _requoted(command: str) -> str | None:
    try:
        return shlex.join(shlex.split(command))
    except ValueError:
        return None
