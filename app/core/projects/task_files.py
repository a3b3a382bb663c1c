"""Reads the named tasks of a Makefile, a Justfile, tox and nox, each as lines of shell."""

import ast
import re
import shlex
from collections import defaultdict

from app.core.projects.files import Folder, Table, from_ini, from_python, from_toml, items, string, table
from app.core.projects.steps import UNKNOWN

_ASSIGNMENT = r"(?:(?:export|override) +)?([\w.-]+)[ \t]*([:?+!]*)=[ \t]*(.*)"
_RULE = r"([^\s:=#][^:=#]*)::?(?!:*=)([^;#]*)(?:;(.*)|#.*)?"
_MAX_LINE = 10_000
# In this order: a default, the interpreter, the project's folder, a slash, and anything else.
_TOX_SUBSTITUTIONS = {
    r"\{(?:posargs|env:\w+)(?::((?:[^{}]|\{[^{}]*\})*))?\}": r"\1",
    r"\{env_?python\}": "python",
    r"\{(toxinidir|tox_root)\}": ".",
    r"\{/\}": "/",
    r"\{[^{}]*\}": UNKNOWN,
}


class Makefile:
    """The rules and variables in a Makefile's text. Both sides of a conditional count."""

    def __init__(self, text: str) -> None:
        self.variables: dict[str, str] = {"MAKE": "make", "CURDIR": "."}
        self.prerequisites: dict[str, list[str]] = defaultdict(list)
        self.recipes: dict[str, list[str]] = defaultdict(list)
        targets: list[str] = []
        for line in re.sub(r"\\\n\s*", " ", text).splitlines():
            recipe = ""
            if line.startswith("\t"):
                recipe = line
            elif assignment := re.fullmatch(_ASSIGNMENT, line.strip()):
                name, kind, content = assignment.groups()
                earlier = self.variables.get(name, "") if kind == "+" else ""
                self.variables[name] = f"{earlier} {content.partition('#')[0]}".strip()
            elif rule := re.fullmatch(_RULE, line):
                targets, recipe = self._expand(rule[1]).split(), rule[3] or ""
                for target in targets:
                    self.prerequisites[target] += self._expand(rule[2]).split()
            for target in targets if recipe.strip() else ():
                self.recipes[target].append(recipe)

    @property
    def default_target(self) -> str:
        first = next((target for target in self.prerequisites if not target.startswith(".")), "")
        return self.variables.get(".DEFAULT_GOAL", first)

    def lines(self, target: str, seen: set[str]) -> list[str]:
        """What the target runs, after its prerequisites. One that is named like a file is built, not run."""
        if target in seen or len(seen) > 200:
            return []
        seen.add(target)
        before = [name for name in self.prerequisites[target] if not re.search(r"[./]", name)]
        own = [
            self._expand(line.lstrip("@+- \t")).lstrip("@").replace("$$", "$")
            for line in self.recipes[target]
        ]
        return [line for name in before for line in self.lines(name, seen)] + own

    def _expand(self, text: str) -> str:
        # The bounds stop variables that refer to themselves.
        for _ in range(5):
            use = r"(?<!\$)\$[({]([\w.-]+)[)}]"
            text = re.sub(use, lambda use: self.variables.get(use[1], ""), text[:_MAX_LINE])
        return text


def justfile_as_makefile(text: str) -> str:
    """Rewrites a Justfile in Make's syntax, with each parameter at its default."""

    def rule(found: re.Match[str]) -> str:
        defaults = {name: text for name, _, text in re.findall(r"""(\w+)=(["'])(.*?)\2""", found[2])}
        body = re.sub(r"\{\{ *(\w+) *\}\}", lambda use: defaults.get(use[1], f"$({use[1]})"), found[4])
        # What follows `&&` runs after the recipe.
        before, _, after = found[3].partition("&&")
        body = re.sub(r"\{\{.*?\}\}", UNKNOWN, body) + "".join(f"\n just {name}" for name in after.split())
        return f"{found[1]}: {before}" + re.sub(r"\n[ \t]+", "\n\t", body)

    text = re.sub(r"""(?m)^((?:export )?[\w-]+ *:= *)(["'])(.*)\2$""", r"\1\3", text)
    return re.sub(r"""(?m)^@?([\w-]+)((?>(?:"[^"\n]*"|[^:"\n])*)):(?!=)(.*)((?:\n+[ \t].*)*)""", rule, text)


def tox_settings(folder: Folder) -> tuple[str, Table]:
    """The file that holds tox's settings, and those settings in the shape that tox.toml has."""
    in_pyproject = table(from_toml(folder.text("pyproject.toml")), "tool", "tox")
    texts = {name: folder.text(name) for name in ("tox.ini", "setup.cfg")}
    for name, text in (texts | {"pyproject.toml": string(in_pyproject, "legacy_tox_ini")}).items():
        ini = from_ini(text.replace("\\\n", " "))
        if named := {key.partition(":")[2]: ini[key] for key in ini if key.startswith("testenv")}:
            core = table(ini, "tox") | table(ini, "tox:tox")
            listed = core.get("env_list") or core.get("envlist") or ""
            return name, {"env_list": listed, "env_run_base": named.pop("", {}), "env": named}
    return (
        ("pyproject.toml", in_pyproject) if in_pyproject else ("tox.toml", from_toml(folder.text("tox.toml")))
    )


def tox_lines(settings: Table, name: str) -> list[str]:
    """What one of tox's environments installs and runs."""
    environment = table(settings, "env_run_base") | table(settings, "env", name)

    def lines(*keys: str) -> list[str]:
        text = "\n".join(_tox_text(environment.get(key)) for key in keys)
        for pattern, replacement in _TOX_SUBSTITUTIONS.items():
            text = re.sub(pattern, replacement, text)
        # A line such as `py38: mock` applies only to an environment with that factor.
        parts = re.findall(r"(?m)^(?:([\w!,.$-]+): +)?(.+)", re.sub(r"(^|\s)#.*", "", text))
        return [
            line for only, line in parts if re.search("!|^$", only) or set(_words(only)) & set(_words(name))
        ]

    wanted = [each if each[0] == "-" else shlex.quote(each) for each in lines("deps")]
    wanted += [f"--group {each}" for each in _words(" ".join(lines("dependency_groups")), r"[\w.-]+")]
    wanted.append(f".[{','.join(lines('extras'))}]".replace(" ", ""))
    variables = [shlex.quote(re.sub(" *= *", "=", each, count=1)) for each in lines("setenv", "set_env")]
    install = " ".join([*(each for each in variables if "INDEX" in each), "pip install", *wanted])
    start = [f"cd {each} && " for each in lines("changedir", "change_dir")]
    return [install, *("".join(start) + each for each in lines("commands_pre", "commands", "commands_post"))]


def _tox_text(setting: object, depth: int = 0) -> str:
    """A setting from TOML as tox.ini would write it: a line for each item, and each command on one line."""
    if isinstance(setting, dict):
        if "replace" not in setting:
            return "\n".join(f"{key}={each}" for key, each in setting.items())
        return _tox_text(setting.get("default", "" if setting["replace"] == "posargs" else UNKNOWN), depth)
    if isinstance(setting, list):
        inner = [_tox_text(each, depth + isinstance(each, list)) for each in items(setting)]
        return (" " if depth else "\n").join(inner)
    return shlex.quote(string(setting)) if depth and setting else string(setting)


def _words(text: str, word: str = r"[\w.]+") -> list[str]:
    return re.findall(word, text)


def nox_sessions(source: str) -> dict[str, list[str]]:
    """What each session installs and runs. Both sides of a conditional count."""
    return {
        node.name: [
            line for call in sorted(_calls(node), key=lambda c: c.lineno) if (line := _nox_line(call))
        ]
        for node in from_python(source)
        if isinstance(node, ast.FunctionDef) and "session" in "".join(map(ast.unparse, node.decorator_list))
    }


def _calls(node: ast.AST) -> list[ast.Call]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Call)]


def _nox_line(call: ast.Call) -> str:
    method = call.func.attr if isinstance(call.func, ast.Attribute) else ""
    words = [str(each.value) if isinstance(each, ast.Constant) else UNKNOWN for each in call.args]
    if method == "dependency_groups":
        return shlex.join(["pip", "install", *(f"--group={name}" for name in words[1:])])
    start = {"install": ["pip", "install"], "run": [], "run_install": [], "run_always": []}.get(method)
    return "" if start is None else shlex.join(start + words)
