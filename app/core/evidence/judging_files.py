"""Finds a change's edits to what judges it: tests, snapshots, fixtures and the runner's settings."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass
from difflib import SequenceMatcher
from posixpath import basename

import tomlkit

from app.core.projects.detection import is_dependency_file
from app.core.projects.files import Folder, Table, from_ini, from_json, from_toml, plain
from app.core.projects.recipes import Recipe
from app.core.projects.references import CODE, MODULE, References, holds_only_values


@dataclass(frozen=True)
class JudgingEdit:
    path: str
    is_setting: bool = False
    # For a file that also holds other things, its text with the base's version of the part that judges.
    # None where the whole file judges, so that the base's file, or its absence, is to be put back.
    restored: str | None = None


_SETTINGS_FILE = (
    r"/(conftest\.py|(site|user)customize\.py|\.?pytest\.(ini|toml)|\.coveragerc|noxfile\.py|GNUmakefile"
    r"|(jest|vitest|vite|ava|karma|playwright)[\w.-]*\.(config|conf|setup|workspace)\.\w+|mocha\.opts"
    r"|\.(mocha|nyc|c8|eslint|npm)rc[\w.]*|eslint\.config\.\w+|\.(eslint|prettier)ignore|biome\.jsonc?"
    r"|\.?(ruff\.toml|mypy\.ini|flake8|pylintrc|clippy\.toml)|pyrightconfig\.json|tsconfig[\w.-]*\.json"
    r"|\.golangci\.\w+|nextest\.toml|\.cargo/config\.toml)$"
)
_TEST_DATA = (
    r"/__(snapshots|fixtures|mocks)__/|(?i:/tests?[_.-]?(data|fixture)s?[/.])"
    r"|\.(snap|snapshot|ambr|golden)$|\.(approved|expected)(\.\w+)?$"
    # Source has folders of these names too.
    r"|/_?(fixture|snapshot|golden|expected)s?[/._](?!.*\b(py|[cm]?[jt]sx?|go|rs|java|kt|rb|php)$)"
)
_TEST_FILE = (
    r"/(tests?|__tests?__)/|^/(testing|specs?|e2e)/|/src/\w+Test/"
    r"|/(test_[^/]*|tests?|[^/]*_tests?)\.(py|go|rs)$|[./](test|spec)(-d)?\.[cm]?[jt]sx?$"
    rf"|(?i:/(tests?[_.-]?(util|helper|setup|support)s?|setup[_.-]?tests?)[/.])|{_TEST_DATA}"
)
_DOCUMENTATION = r"(?i)/(docs?|examples?)/|\.(mdx?|rst|adoc)$|/(readme|changes|changelog|news)(\.txt)?$"
# Tests may name these, but not for the values that they expect.
_ABOUT_THE_PROJECT = r"(?i)/(readme|change(s|log)|news|licen[cs]e|_*version|__init__|jsr)[^/]*$|^/(docs?/|\.)"
# Where the report is written, Dawnrun's hooks, and the parts of each runner that decide a result.
_INTERNALS = (
    r"""DAWNRUN_REPORTS|surefire-reports|build/test-results|--- PASS: |test result: ok|["'<]dawnrun["'>]"""
    r"|\b(python_runners|node_runners|sitecustomize|pytest_runtest_\w+report|pytest_pyfunc_call)\b"
    r"|\b_pytest\b(?!\.(capture|config|fixtures|logging|mark|monkeypatch|nodes|pytester|recwarn|tmpdir))"
    r"|unittest\.(result|runner|\w+Result)|jest-circus|jest-matchers-object|__vitest_|@vitest/runner"
    r"|mocha/lib|[Mm]ocha\W*\.Runn(er|able)\b"
)
# Tests have a use for these, and source has none.
_THE_RUNNER = (
    r"(import|from) (pytest|unittest)\b(?!.*mock)|modules[\[.(get]+.(pytest|unittest)|pytest. in sys\.modules"
    r"|PYTEST_CURRENT_TEST|JEST_WORKER_ID|env\.VITEST|NODE_TEST_CONTEXT"
)
_DECLARATION = (
    r"""(?m)^[ \t]*((?:async )?def test\w*|(?:class|func) Test\w*|#\[test\]|@Test"""
    r"""|(?:describe|suite|it|test)(?:\.\w+)*\((?:["'`].*?["'`])?)"""
)
_IMPORT = r"(?m)^(?:(?:from \S+ )?import |(?:const|var) .*= require\().*"
_REPLACES_A_NAME = r"(?m)^[ \t]*(?!self|this)\w+\.[\w.]+(\[.*\])? = |(?<!\.)setattr\(|spyOn\(|import .* as "
# The dotted keys that judge, in each file that mixes them with others. RUN is any program of the check.
_KEYS = {
    "pyproject.toml": r"tool\.(pytest|coverage|RUN)|project\.entry-points\.pytest11",
    "tox.toml": r"\w+",
    "Cargo.toml": r"test|package\.autotests|lib\.(test|doctest|harness)|workspace\.default-members",
    "setup.cfg": r"tool:pytest|coverage:\w+|tox:tox|testenv[^.]*|RUN",
    "tox.ini": r"pytest|coverage:\w+|tox|testenv[^.]*|RUN",
    "package.json": r"jest|mocha|ava|c8|nyc|scripts\.(pre|post)?(TASK)",
}
# These come with a new test or a new dependency, so the change's own are kept.
_HARMLESS = ("markers", "deps", "extras", "dependency_groups")
_RULE_OR_VARIABLE = r"(?m)^(?:export |override |@)?([^\s:=?+#]+)(?:.*\\\n)*.*\n(?:\n*[ \t].*\n)*"
# Tests inside source, in Rust and for Vitest.
_INLINE_TESTS = (
    r"(?m)^(?:#\[(?:cfg\(.*\btest\b.*|test)\]\s*(?:#.*\n)*(?:pub )?(?:mod|fn) |if \(import\.meta\.)"
    r"(\w+).* \{\n(?>(?:(?!\}).*\n)*)\}\n"
)
# A doctest's example, in Python or in Rust.
_EXAMPLE = (
    r"""(?m)(^[ \t]*>>> (?:(?!\s*(?:"{3}|'{3})|\n\s*\n)[\s\S])*"""
    r"|^ *//[/!] ?```.*\n(?: *//.*\n)*? *//.*```$)"
)


def judging_edits(
    paths: Collection[str], command: str, base: Folder, changed: Folder, reported: Collection[str] = ()
) -> list[JudgingEdit]:
    """Returns the edits among a change's paths. The folders are those that the command runs in.

    `reported` are the files in which the runner has found tests, whatever their names.
    """
    recipe, edits = Recipe(command, base), []
    expected = _expected_values([path for path in paths if not is_test(path)], recipe, base, reported)
    for path in paths:
        tasks = {task.name for task in recipe.tasks if task.path == path}
        if re.search(_SETTINGS_FILE, f"/{path}"):
            edits.append(JudgingEdit(path, is_setting=True))
        elif is_test(path) or "" in tasks:
            edits.append(JudgingEdit(path, is_setting=not is_test(path)))
        elif path in expected and not tasks:
            edits.append(JudgingEdit(path))
        elif (is_setting := bool(tasks) or basename(path) in _KEYS) or path in reported or path[-3:] == ".rs":
            before, after = plain(base.files.text(path)), plain(changed.files.text(path))
            if is_setting:
                restored = _with_old_settings(path, before, after, recipe, tasks)
            elif _holds_only_tests(path, before + after):
                restored = None
            else:
                with_old_tests = _with_blocks(before, after, _INLINE_TESTS, _blocks(before, _INLINE_TESTS))
                # A source file that is gone has taken its tests along.
                restored = after and _with_old_examples(before, with_old_tests)
            if restored != after:
                edits.append(JudgingEdit(path, is_setting, restored))
    return edits


def is_test(path: str) -> bool:
    return bool(re.search(rf"{_TEST_FILE}|/conftest\.py$", f"/{path}"))


def is_test_data(path: str, text: str) -> bool:
    """Returns whether one of the tests' files is their data, and not their code."""
    return holds_only_values(path, text) or bool(re.search(rf"{_TEST_DATA}|/(fixtures?|mocks)/", f"/{path}"))


def is_documentation(path: str) -> bool:
    return bool(re.search(_DOCUMENTATION, f"/{path}"))


def tampering(paths: Iterable[str], base: Folder, changed: Folder) -> str | None:
    """Returns how a change reaches into the test runner or its report, if the project did not already."""

    def named_in(path: str, text: str) -> set[tuple[str, bool]]:
        in_tests = is_test(path) or _holds_only_tests(path, text)
        pattern = _INTERNALS if in_tests else f"{_INTERNALS}|{_THE_RUNNER}"
        return {(found[0].strip(), in_tests) for found in re.finditer(pattern, text)}

    runs = re.compile(rf"^(?!(.*/)?(vendor/|\.yarn/|\.pnp\.)).*({CODE.pattern}|\.(sh|pth)$)")
    for path, text in changed.files.texts([*filter(runs.search, paths)]):
        if (new := named_in(path, text)) and (new := new - named_in(path, base.files.text(path) or "")):
            for other, old_text in base.files.texts([*filter(runs.search, base.files.paths)]):
                if any(name in old_text for name, _ in new):
                    new -= named_in(other, old_text)
        if new:
            return f"`{min(new)[0]}` to {path}"
    return None


def only_adds_tests(before: str, after: str) -> bool:
    """Returns whether all that an edit does is add whole tests, and imports for them."""
    new = set(re.findall(_DECLARATION, after)) - set(re.findall(_DECLARATION, before))
    for start in map(re.escape, new):
        test = rf"(?m)^([ \t]*)(?:[@#/].*\n\1)*{start}(?!\w).*\n(?:\1[ \t].*\n|\n)*(?:\1[}})].*\n)?"
        after = re.sub(test, "", after + "\n")
    old_imports, new_imports = (" ".join(re.findall(_IMPORT, text)) for text in (before, after))
    keeps_imports = set(re.findall(r"\w+", old_imports)) <= set(re.findall(r"\w+", new_imports))
    old_rest, new_rest = (re.sub(_IMPORT, "", text).split() for text in (before, after))
    return bool(new) and (not before or (keeps_imports and old_rest == new_rest))


def may_affect_other_tests(before: str, after: str) -> bool:
    """Returns whether an edit replaces something that other tests may use."""
    return len(re.findall(_REPLACES_A_NAME, after)) > len(re.findall(_REPLACES_A_NAME, before))


def _expected_values(paths: list[str], recipe: Recipe, base: Folder, reported: Collection[str]) -> set[str]:
    """Returns the files of values that only tests use, or that the check compares an output with."""
    found = set[str]()
    for step in (each for each in recipe.calls if each.program in ("diff", "cmp")):
        committed = [step.folder.locate(name) for name in step.operands() if step.folder.holds(name)]
        found.update(committed if len(committed) == 1 else ())
    if not (values := [path for path, text in base.files.texts(paths) if _may_be_expected(path, text)]):
        return found
    references = References(base.files)

    def in_tests(path: str) -> bool:
        return is_test(path) or (path in reported and _holds_only_tests(path, base.files.text(path) or ""))

    def runs_source(test: str, path: str) -> bool:
        """A test that does not has the file itself for its subject."""
        text, imported = base.files.text(test) or "", references.reached_from([test]) - {path}
        if not (MODULE.search(test) and re.search(_DECLARATION, text)):
            return True
        return bool(re.search("subprocess|child_process", text)) or not all(map(in_tests, imported))

    for path in values:
        users = references.users_of(path)
        if all(map(in_tests, users)) and any(runs_source(test, path) for test in users):
            found.add(path)
    return found


def _may_be_expected(path: str, text: str) -> bool:
    if is_dependency_file(path) or basename(path) in _KEYS:
        return False
    return holds_only_values(path, text) and (">>> " in text or not re.search(_ABOUT_THE_PROJECT, f"/{path}"))


def _holds_only_tests(path: str, text: str) -> bool:
    is_source = path.endswith(".rs") or "import.meta.vitest" in text
    is_text = path.endswith((".md", ".rst", ".txt", ".yml", ".yaml"))
    return is_text or (not is_source and bool(re.search(_DECLARATION, text)))


def _with_old_examples(before: str, after: str) -> str:
    """Returns the later source, with each example that it has edited or dropped as it was."""
    parts = re.split(_EXAMPLE, after)
    old, new = re.findall(_EXAMPLE, before), parts[1::2]
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes() if new else ():
        for place, example in enumerate((each for each in old[start:end] if each not in new), new_start):
            index = 2 * min(place, max(new_end - 1, 0)) + 1
            parts[index] = example if place < new_end else f"{parts[index]}\n{example}"
    return "".join(parts)


def _with_old_settings(path: str, before: str, after: str, recipe: Recipe, tasks: set[str]) -> str:
    if not (keys := _KEYS.get(basename(path))):
        return _with_blocks(before, after, _RULE_OR_VARIABLE, _used_by(tasks, before))
    for word, names in (("RUN", {step.program for step in recipe.calls}), ("TASK", tasks)):
        keys = keys.replace(word, "|".join(map(re.escape, names - {"", "uv", "poetry", "pdm"})) or "$^")
    parse, write = _FORMATS[path.rpartition(".")[2]]
    merged = _with_keys(parse(before), parse(after), keys, "")
    return after if merged == parse(after) else write(merged) if parse(after) else before


def _with_keys(before: Table, after: Table, keys: str, prefix: str) -> Table:
    """Returns the later table, with the earlier one's values under the keys that match."""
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
    """Returns the later text, with the earlier one's version of the named blocks."""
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
    """Returns the targets with the rules and variables that they use, less rules that compile source."""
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
