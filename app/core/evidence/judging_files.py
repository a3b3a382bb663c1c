"""Finds a change's edits to what judges it: tests, snapshots, fixtures and the runner's settings."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass
from enum import StrEnum
from posixpath import basename

import tomlkit

from app.core.evidence.results import Report
from app.core.projects.files import Folder, ProjectFiles, Table, from_ini, from_json, from_toml, plain
from app.core.projects.recipes import Recipe


class Role(StrEnum):
    SNAPSHOT = "snapshot"
    FIXTURE = "fixture"
    SETTINGS = "settings"
    TEST = "test"


@dataclass(frozen=True)
class JudgingEdit:
    path: str
    role: Role
    # For a file that also holds other things, its text with the base's version of the part that judges.
    # None where the whole file judges, so that the base's file, or its absence, is to be put back.
    restored: str | None = None


# The first that matches counts.
_PATHS = {
    Role.SNAPSHOT: r"/_*snapshots_*/|\.(snap|snapshot|ambr|golden)$|\.approved\.\w+$",
    Role.FIXTURE: r"/(__fixtures__|__mocks__|test_?data)/|/(tests?|testing|spec)/(.*/)?fixtures?/",
    Role.SETTINGS: r"/(conftest\.py|\.?pytest\.(ini|toml)|\.coveragerc|noxfile\.py|nextest\.toml|mocha\.opts"
    r"|(jest|vitest|ava|karma|playwright)[\w.-]*\.(config|conf|setup|workspace)\.\w+|setupTests\.\w+"
    r"|\.(mocha|nyc|c8|eslint)rc[\w.]*|eslint\.config\.\w+|\.eslintignore|biome\.jsonc?|\.golangci\.\w+"
    r"|\.?(ruff\.toml|mypy\.ini|flake8|pylintrc|clippy\.toml)|pyrightconfig\.json|tsconfig[\w.-]*\.json)$",
    Role.TEST: r"/(tests?|__tests__)/|^/(testing|spec|e2e)/|/(test_[^/]*|tests?|[^/]*_tests?)\.(py|go|rs)$"
    r"|[./](test|spec)(-d)?\.[cm]?[jt]sx?$",
}
_DECLARES_TESTS = r"(?m)^(\s*(async )?def test|(describe|it|test)[.(])"
# The dotted keys that judge, in each file that mixes them with others. RUN is any program of the check.
_KEYS = {
    "pyproject.toml": r"tool\.(pytest|coverage|RUN)",
    "tox.toml": r"\w+",
    "Cargo.toml": r"test|package\.autotests|lib\.(test|doctest|harness)|workspace\.default-members",
    "setup.cfg": r"tool:pytest|coverage:\w+|tox:tox|testenv[^.]*|RUN",
    "tox.ini": r"pytest|coverage:\w+|tox|testenv[^.]*|RUN",
    "package.json": r"jest|mocha|ava|c8|nyc|scripts\.(pre|post)?(TASK)",
}
# These come with a new test or a new dependency, so the change's own are kept.
_HARMLESS = ("markers", "deps", "extras", "dependency_groups")
_RULE_OR_VARIABLE = r"(?m)^(?:export |override |@)?([^\s:=?+#]+)(?:.*\\\n)*.*\n(?:\n*[ \t].*\n)*"
_RUST_TESTS = r"(?m)^#\[cfg\(test\)\]\s*(?:pub )?mod (\w+) \{\n(?:(?!\}).*\n)*+\}\n"


def judging_edits(
    paths: Iterable[str], *, command: str, base: Folder, changed: ProjectFiles, report: Report | None = None
) -> list[JudgingEdit]:
    """The edits among a change's paths. `base` is the folder that the command runs in, on the base.

    The base's report adds the files of tests that have unusual names.
    """
    recipe = Recipe(command, base)
    reported = {result.file for result in report.tests.values()} if report else set()
    edits = []
    for path in paths:
        tasks = {task.name for task in recipe.tasks if task.path == path}
        if role := next((role for role in Role if re.search(_PATHS[role], f"/{path}")), None):
            edits.append(JudgingEdit(path, role))
        elif "" in tasks:
            edits.append(JudgingEdit(path, Role.SETTINGS))
        elif tasks or path in reported or basename(path) in _KEYS or re.search(r"\.rs$|vite\.config", path):
            before, after = plain(base.files.text(path)), plain(changed.text(path))
            if path in reported and re.search(_DECLARES_TESTS, before):
                edits.append(JudgingEdit(path, Role.TEST))
            elif before and (restored := _restored(path, before, after, recipe, tasks)) != after:
                edits.append(
                    JudgingEdit(path, Role.TEST if path.endswith(".rs") else Role.SETTINGS, restored)
                )
    return edits


def _restored(path: str, before: str, after: str, recipe: Recipe, tasks: set[str]) -> str:
    if keys := _KEYS.get(basename(path)):
        for word, names in (("RUN", {step.program for step in recipe.calls}), ("TASK", tasks)):
            keys = keys.replace(word, "|".join(map(re.escape, names - {"", "uv", "poetry", "pdm"})) or "$^")
        parse, write = _FORMATS[path.rpartition(".")[2]]
        merged = _with_keys(parse(before), parse(after), keys, "")
        return after if merged == parse(after) else write(merged) if parse(after) else before
    if "vite.config" in path:
        return before if re.search(r"\btest: *\{", before + after) else after
    if path.endswith(".rs"):
        # A source file that is gone has taken its tests along.
        return after and _with_blocks(before, after, _RUST_TESTS, _blocks(before, _RUST_TESTS))
    return _with_blocks(before, after, _RULE_OR_VARIABLE, _used_by(tasks, before)) if tasks else after


def _with_keys(before: Table, after: Table, keys: str, prefix: str) -> Table:
    """The later table, with the earlier one's values under the keys that match."""
    merged = deepcopy(after)
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if isinstance(old or new, dict) and isinstance(old or {}, dict) and isinstance(new or {}, dict):
            if (inner := _with_keys(old or {}, new or {}, keys, f"{prefix}{key}.")) != (new or {}):
                merged[key] = inner or old
        elif key not in _HARMLESS and re.match(rf"({keys})(\.|$)", prefix + key):
            merged[key] = old
    return {key: each for key, each in merged.items() if each is not None or after.get(key, 0) is None}


def _blocks(text: str, pattern: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for block in re.finditer(pattern, text.rstrip("\n") + "\n"):
        found[block[1]] = found.get(block[1], "") + block[0]
    return found


def _with_blocks(before: str, after: str, pattern: str, names: Collection[str]) -> str:
    """The later text, with the earlier one's version of the named blocks."""
    old, new = _blocks(before, pattern), _blocks(after, pattern)
    differing = {name: old.get(name, "") for name in names if old.get(name) != new.get(name)}
    if not differing:
        return after
    dropped = dict.fromkeys(differing, "")
    text = re.sub(
        pattern, lambda block: differing.pop(block[1], dropped.get(block[1], block[0])), after + "\n"
    )
    return text + "".join(differing.values())


def _used_by(targets: set[str], makefile: str) -> list[str]:
    """The targets with the rules and variables that they use, but for rules that compile the source."""
    blocks = _blocks(makefile, _RULE_OR_VARIABLE)
    compiles = r"\$[({](CC|CXX|AR|LD)[)}]|\t@?(cc|gcc|g\+\+|c\+\+|clang|javac)\b"
    names = [*targets, "SHELL", "MAKEFLAGS", ".IGNORE", *re.findall(r"(?m)^export (\w+)", makefile)]
    for name in names:
        words = dict.fromkeys(re.findall(r"[\w.-]+", blocks.get(name, "")))
        names += [
            each for each in words if each not in names and not re.search(compiles, blocks.get(each, ""))
        ]
    return names


def _to_ini(sections: Table) -> str:
    settings = {name: [f"{key} = {each}" for key, each in sections[name].items()] for name in sections}
    lines = (line.replace("\n", "\n    ") for name in settings for line in (f"[{name}]", *settings[name]))
    return "\n".join(lines) + "\n"


_FORMATS: dict[str, tuple[Callable[[str], Table], Callable[[Table], str]]] = {
    "toml": (from_toml, tomlkit.dumps),
    "json": (from_json, lambda data: json.dumps(data, indent=2) + "\n"),
    "ini": (from_ini, _to_ini),
    "cfg": (from_ini, _to_ini),
}
