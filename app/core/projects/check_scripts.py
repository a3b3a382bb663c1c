"""Follow a check command to the scripts that it runs."""

import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from posixpath import basename, dirname

from app.core.projects import makefiles
from app.core.projects.declared_tests import may_hold_tests
from app.core.projects.files import Folder, from_json, string, table
from app.core.projects.makefiles import Makefile

_MAX_DEPTH = 12
_MAX_COMMANDS = 2_000
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "source", ".")
_INTERPRETERS = r"python[\d.]*|node|tsx|ts-node|ruby|perl|php"
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
# Words that come before the program itself.
_PREFIX = (
    r"\w+=.*|-.*|\d+[smh]?|[!{]|if|then|elif|else|do|while|env|exec|time|timeout|nice|command|run"
    r"|npx|bunx|corepack|cross-env|c8|nyc|xvfb-run|uvx?|poetry|pdm|pipenv|coverage"
)
_SCRIPT_FOLDER = r"""\$\(dirname "?\$\{?(0|BASH_SOURCE(\[0\])?)\}?"?\)"""
_ABOUT_CHECKING = r"(?i)test|check|verify|lint|(?<![a-z])ci(?![a-z])|(^|/)(scripts?|hack)/.*\.(ba)?sh$"
# These follow the project's sources and dependencies, and decide nothing about what is tested.
_INSTALLS_OR_COMPILES = (
    r"-?(\S*/)?((uv |python\S* -m )?pip3? install|(uv|poetry|npm|pnpm|yarn) (sync|install|ci|add)"
    r"|cc|gcc|g\+\+|c\+\+|clang\S*|javac|ar|\$[({](CC|CXX|AR|LD)[)}])( [^;&|]*)?"
)


class CheckScripts:
    """What a check command runs, as far as the project's files tell."""

    def __init__(self, command: str, folder: Folder) -> None:
        self.texts: dict[str, str] = {}  # by a description, such as "the `test` script in package.json"
        self.paths: set[str] = set()  # the files that could change those texts, present or not
        self.programs: set[str] = set()
        self._commands_left = _MAX_COMMANDS
        self._follow(command, folder, 0)

    def _follow(self, script: str, folder: Folder, depth: int) -> None:
        outside: list[Folder] = []  # where each open subshell started
        for words in _commands(script) if depth < _MAX_DEPTH else ():
            self._commands_left -= 1
            if self._commands_left < 0:
                return
            if words[0] == "(":
                outside.append(folder)
            elif words[0] == ")":
                folder = outside.pop() if outside else folder
            elif words[0] == "cd":
                folder = _entered(folder, words[1:])
            else:
                self._run(words, folder, depth)

    def _run(self, words: list[str], folder: Folder, depth: int) -> None:
        program, arguments = re.sub(r"(?<=\w)@.*", "", basename(words[0])), words[1:]
        operands = [word for word in arguments if not word.startswith("-")]
        self.programs.add(program)
        if program in ("make", "gmake"):
            self._make(arguments, folder, depth)
        elif program in _MANAGERS:
            self._package_manager(arguments, folder, depth)
        elif program in ("run-s", "run-p", "npm-run-all", "concurrently"):
            for operand in operands:
                self._package_scripts(re.sub(r"^(npm|pnpm|yarn):", "", operand), folder, depth)
                self._follow(operand, folder, depth + 1)
        elif program in _SHELLS and any(re.fullmatch(r"-[a-z]*c", word) for word in arguments):
            self._follow(operands[-1] if operands else "", folder, depth)
        elif program in _SHELLS:
            for name in [operand for operand in operands if operand != "pipefail"][:1]:
                self._file(name, folder, depth, is_shell=True)
        elif re.fullmatch(_INTERPRETERS, program):
            if "-m" in arguments:
                self.programs.update(operands[:1])
            # A test that is run directly may be mended like any other.
            elif operands and not {"-c", "-e"} & set(arguments) and not may_hold_tests(operands[0]):
                self._file(operands[0], folder, depth, is_shell=False)
        elif "/" in words[0] and not re.search(r"node_modules/|venv/", words[0]):
            self._file(words[0], folder, depth, is_shell=words[0].endswith("sh"))

    def _file(self, name: str, folder: Folder, depth: int, *, is_shell: bool) -> None:
        path = folder.locate(name)
        # A script also runs the program under test, which is source.
        if path in self.texts or (depth and not re.search(_ABOUT_CHECKING, path)):
            return
        self.paths.add(path)
        text = folder.text(name)
        is_shell = is_shell or bool(re.match(r"#!.*sh\b", text))
        self.texts[path] = _essence(text.splitlines()) if is_shell else text
        if is_shell:
            own_folder = folder.way_to(Folder(folder.files, dirname(path)))
            self._follow(re.sub(_SCRIPT_FOLDER, lambda _: own_folder, text), folder, depth + 1)

    def _make(self, arguments: list[str], folder: Folder, depth: int) -> None:
        folder = _entered(folder, _take(arguments, "-C", "--directory"))
        names = _take(arguments, "-f", "--file") or makefiles.NAMES
        name = next((name for name in names if folder.text(name)), names[-1])
        included = " ".join(re.findall(r"(?m)^-?include +(.*)", folder.text(name))).split()
        self.paths.update(map(folder.locate, (*names, *included)))
        makefile = Makefile("\n".join(map(folder.text, (name, *included))))
        targets = [word for word in arguments if not re.fullmatch(r"-.*|\d+|\w+=.*", word)]
        for target in targets or [makefile.default_target]:
            description = f"the `{target}` target in {folder.locate(name)}"
            if description not in self.texts:
                # A prerequisite that is named like a file is built, not run.
                steps = [each for each in makefile.reached_from(target)[1:] if not re.search(r"[./]", each)]
                lines = [line for step in (target, *steps) for line in makefile.recipe(step)]
                self.texts[description] = _essence(lines)
                for line in lines:
                    self._follow(line.lstrip("-"), folder, depth + 1)

    def _package_manager(self, arguments: list[str], folder: Folder, depth: int) -> None:
        folder = _entered(folder, _take(arguments, "--prefix", "-C", "--dir", "--cwd"))
        chosen = _take(arguments, "--filter", "-F", "--workspace")
        everywhere = {"-r", "--recursive", "--workspaces", "-ws", "workspaces"} & set(arguments)
        passed_over = r"-.*|run|run-script|exec|workspaces|foreach"
        words = [word for word in arguments if not re.fullmatch(passed_over, word)]
        if not words:
            return
        name = "test" if words[0] == "t" else words[0]
        for package in _packages_below(folder) if everywhere or chosen else [folder]:
            if not self._package_scripts(name, package, depth):
                self._follow(shlex.join(words), package, depth + 1)

    def _package_scripts(self, pattern: str, folder: Folder, depth: int) -> bool:
        """Follow the scripts that match, and say whether any did."""
        folder = folder.nearest("package.json") or folder
        path = folder.locate("package.json")
        self.paths.add(path)
        scripts = table(from_json(folder.text("package.json")), "scripts")
        # pnpm also takes a regular expression, in practice a prefix: /^test:/.
        if expression := re.fullmatch(r"/(\^?)(.+?)(\$?)/", pattern):
            pattern = f"{'' if expression[1] else '*'}{expression[2].replace('.*', '*')}"
            pattern += "" if expression[3] else "*"
        matching = [name for name in scripts if fnmatchcase(name, pattern)]
        for name in (prefix + each for each in matching for prefix in ("pre", "", "post")):
            description = f"the `{name}` script in {path}"
            if name in scripts and description not in self.texts:
                self.texts[description] = _essence([string(scripts, name)])
                self._follow(string(scripts, name), folder, depth + 1)
        return bool(matching)


def _commands(script: str) -> Iterator[list[str]]:
    """The words of each simple command in a shell script, from the program onwards, and each bracket."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
        lexer.whitespace_split = True
        try:
            tokens = [*lexer, ";"]
        except ValueError:
            continue
        words: list[str] = []
        for token in tokens:
            if token and not token.strip(";&|()"):
                yield from [words] if words else []
                yield from ([bracket] for bracket in token if bracket in "()")
                words = []
            elif words or not re.fullmatch(_PREFIX, token):
                words.append(token)


def _essence(lines: list[str]) -> str:
    """Shell lines without comments, spacing, and the steps that only install or compile."""
    steps = (
        " ".join(step.split()) for line in lines if line.lstrip()[:1] != "#" for step in line.split("&&")
    )
    return "\n".join(step for step in steps if step and not re.fullmatch(_INSTALLS_OR_COMPILES, step))


def _take(arguments: list[str], *options: str) -> list[str]:
    """Remove the first of these options from the arguments, and return its value, if it has one."""
    for index, word in enumerate(arguments):
        option, equals, given = word.partition("=")
        if option in options:
            found = [given] if equals else arguments[index + 1 : index + 2]
            del arguments[index : index + (1 if equals else 2)]
            return found
    return []


def _entered(folder: Folder, names: list[str]) -> Folder:
    """The folder after `cd`. One that only the shell could work out is taken to be the same."""
    return folder / names[0] if names and "$" not in names[0] else folder


def _packages_below(folder: Folder) -> list[Folder]:
    return [folder / dirname(path) for path in folder.sample if path.endswith("/package.json")]
