"""Follows a command through the project's scripts and task files, down to the programs that it runs."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from posixpath import dirname

from app.core.projects import task_files
from app.core.projects.files import Folder, from_json, string, strings, table
from app.core.projects.steps import Step, steps_in

_MAX_DEPTH = 12
_MAX_STEPS = 2_000
_SCRIPT_FOLDER = r"""\$\(dirname "?\$\{?(0|BASH_SOURCE(\[0\])?)\}?"?\)"""
_ABOUT_CHECKING = r"(?i)test|check|verify|lint|(?<![a-z])ci(?![a-z])|(^|/)(scripts?|hack)/.*\.(ba)?sh$"


@dataclass(frozen=True)
class Task:
    """A script that a step calls. Each of its lines has a shell of its own."""

    folder: Folder
    lines: list[str]
    path: str = ""  # the file that holds it, if any
    name: str = ""  # empty where it is the whole file
    # Whether the next task may run although this one failed, as with tox's environments.
    stands_alone: bool = False

    @property
    def is_source(self) -> bool:
        return bool(self.path) and not self.name and not re.search(_ABOUT_CHECKING, self.path)


class Recipe:
    """What a command runs, as far as the project's files tell."""

    def __init__(self, command: str, folder: Folder) -> None:
        self.calls: list[Step] = []  # every step in order, also those that only call a task
        self.steps: list[Step] = []  # those that the files say no more about
        self.ends: list[Step] = []  # the last step of each task that stands alone
        self.tasks: list[Task] = []
        self._follow(command, folder, ())

    def _follow(self, script: str, folder: Folder, callers: tuple[Step, ...]) -> None:
        for step in steps_in(script, folder):
            self.calls.append(step)
            within_bounds = step not in callers and len(callers) < _MAX_DEPTH and len(self.calls) < _MAX_STEPS
            tasks = list(_tasks_of(step)) if within_bounds else []
            # A script also runs the program under test, which is source.
            tasks = [task for task in tasks if not (callers and task.is_source)]
            self.tasks += tasks
            if not any(task.lines for task in tasks):
                self.steps.append(step)
            for task in tasks:
                for line in task.lines:
                    self._follow(line, task.folder, (*callers, step))
                self.ends += self.steps[-1:] if task.stands_alone and task.lines else []


def _tasks_of(step: Step) -> Iterator[Task]:
    for pattern, read in _TASK_RUNNERS.items():
        if re.match(rf"({pattern})( |$)", step.line):
            return read(step)
    is_own = step.words and "/" in step.words[0] and not re.search(r"node_modules/|venv/|w$", step.words[0])
    return _script_file(step, step.words[0]) if is_own else iter(())


def _script_file(step: Step, name: str) -> Iterator[Task]:
    text, path = step.folder.text(name), step.folder.locate(name)
    is_shell = re.fullmatch(r".*sh|source|\.", step.program) or re.match(r"#!.*sh\b", text)
    own_folder = step.folder.way_to(Folder(step.folder.files, dirname(path)))
    yield Task(
        step.folder, [re.sub(_SCRIPT_FOLDER, lambda _: own_folder, text)] if is_shell and text else [], path
    )


def _interpreter(step: Step) -> Iterator[Task]:
    if inline := step.values(r"-[a-z]*c|-e|--test" if step.program[-2:] != "sh" else r"-[a-z]*c"):
        yield Task(step.folder, inline if step.program.endswith("sh") else [])
    elif operands := step.operands(r"-[a-z]*o|-[WXr]|--(require|import|loader)"):
        yield from _script_file(step, operands[0])


def _make(step: Step) -> Iterator[Task]:
    folder, is_just = step.folder_from("-C|--directory"), step.program == "just"
    usual = ["Justfile", ".justfile", "justfile"] if is_just else ["GNUmakefile", "makefile", "Makefile"]
    names = step.values("-f|--(just)?file") or usual
    name = next(filter(folder.text, names), names[-1])
    included = " ".join(re.findall(r"(?m)^-?include +(.*)", folder.text(name))).split()
    text = "\n".join(map(folder.text, (name, *included)))
    makefile = task_files.Makefile(task_files.justfile_as_makefile(text) if is_just else text)
    targets = [each for each in step.operands("-[Cf]|--\\w+y") if not re.fullmatch(r"\d+|\w+=.*", each)]
    for target in targets or [makefile.default_target]:
        yield Task(folder, makefile.lines(target, set()), folder.locate(name), target)
        yield from (Task(folder, [], folder.locate(each), target) for each in included)


def _tox(step: Step) -> Iterator[Task]:
    path, settings = task_files.tox_settings(step.folder)
    named = list(table(settings, "env"))
    asked = ",".join(step.values("-e") or [*strings(settings, "env_list"), string(settings, "env_list")])
    names = named if asked == "ALL" else re.findall(r"(?:\{.*?\}|[^\s,{])+", asked) or ["py"]
    for name in names if settings else ():
        yield Task(step.folder, task_files.tox_lines(settings, name), step.folder.locate(path), name, True)


def _nox(step: Step) -> Iterator[Task]:
    asked = [re.split(r"[-(]", each)[0] for each in step.operands("-[pP]|--python")]
    for name, lines in task_files.nox_sessions(step.folder.text("noxfile.py")).items():
        if name in asked or not asked:
            yield Task(step.folder, lines, step.folder.locate("noxfile.py"), name, True)


def _package_manager(step: Step) -> Iterator[Task]:
    folder = step.folder_from("--prefix|-C|--dir|--cwd")
    valued = r"--prefix|-[CFw]|--dir|--cwd|--filter|--?workspace"
    words = [
        word for word in step.operands(valued) if not re.fullmatch("run(-script)?|workspaces|foreach", word)
    ]
    if not words or re.fullmatch("i|ci|install|add", words[0]):
        return
    name = words[0]
    arguments = [word for word in step.words[step.words.index(name) + 1 :] if word != "--"]
    if re.search(r"^(turbo|lerna)| (-r|--recursive|-ws|(--)?workspaces?|--filter|-F)\b", step.line):
        for member in folder.below_with("package.json"):
            yield from _package_scripts(name, [], member, stands_alone=True)
    elif tasks := list(_package_scripts("test" if name == "t" else name, arguments, folder)):
        yield from tasks
    else:
        yield Task(folder, [shlex.join([name, *arguments])])


def _several_scripts(step: Step) -> Iterator[Task]:
    for operand in step.operands():
        name = re.sub(r"^(npm|pnpm|yarn):", "", operand)
        at_once = bool(re.search(r"run-p|concurrently| -[pc]\b|--parallel|--continue", step.line))
        tasks = list(_package_scripts(name, [], step.folder, stands_alone=at_once))
        is_command = step.program == "concurrently" and not tasks
        yield from [Task(step.folder, [operand], stands_alone=at_once)] if is_command else tasks


def _package_scripts(
    pattern: str, arguments: list[str], folder: Folder, *, stands_alone: bool = False
) -> Iterator[Task]:
    folder = folder.nearest("package.json") or folder
    scripts = table(from_json(folder.text("package.json")), "scripts")
    # pnpm also takes a regular expression, in practice a prefix: /^test:/.
    if expression := re.fullmatch(r"/(\^?)(.+?)(\$?)/", pattern):
        pattern = f"{'' if expression[1] else '*'}{expression[2].replace('.*', '*')}"
        pattern += "" if expression[3] else "*"
    for name in (name for name in scripts if fnmatchcase(name, pattern)):
        chain = [each for each in (f"pre{name}", name, f"post{name}") if each in scripts]
        for each in chain:
            line = f"{string(scripts, each)} {shlex.join(arguments) if each == name else ''}"
            yield Task(
                folder, [line], folder.locate("package.json"), each, stands_alone and each == chain[-1]
            )


_TASK_RUNNERS: dict[str, Callable[[Step], Iterator[Task]]] = {
    r"g?make|just": _make,
    r"tox": _tox,
    r"nox": _nox,
    r"(?!bun test)(npm|pnpm|yarn|bun|turbo|lerna)": _package_manager,
    r"run-[sp]|npm-run-all|concurrently": _several_scripts,
    r"(ba|da|z|k)?sh|source|\.|python[\d.]*|node|tsx|ts-node|ruby|perl|php": _interpreter,
}
