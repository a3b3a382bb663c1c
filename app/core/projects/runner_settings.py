"""Pick a test runner's own settings out of the files that hold them, leaving dependencies and versions."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from app.core.projects import source_text
from app.core.projects.files import Table, from_ini, from_json, from_toml, items, table, value
from app.core.projects.source_text import Source, compact

# These come with a new test or a new dependency.
_HARMLESS_FOR_PYTEST = {"markers", "minversion", "required_plugins"}
_DECISIVE_FOR_TOX = r"commands.*|ignore_(errors|outcome)|set_?env|change_?dir|platform"
_DECISIVE_HOOKS = (
    r"pytest_(collection(_modifyitems)?|ignore_collect|(py)?collect_\w+|itemcollected|make_collect_report"
    r"|runtest(loop|_protocol|_call|_makereport|_logreport)|pyfunc_call|sessionfinish|cmdline_main)"
)


@dataclass(frozen=True)
class Settings:
    runner: str
    files: tuple[str, ...]
    read: Callable[[str], object]  # gives something false where the text has none
    program: str | None = None  # they count only when the check runs this


def settings_in(path: str) -> list[Settings]:
    if re.search(r"(^|/)(node_modules|vendor|testdata|_*fixtures?_*|examples?|templates?)/", path):
        return []
    file = PurePosixPath(path)
    return [settings for settings in _SETTINGS if any(map(file.match, settings.files))]


def _pytest(settings: Table) -> Table:
    return {
        key: each.split() if isinstance(each, str) else each
        for key, each in settings.items()
        if key not in _HARMLESS_FOR_PYTEST
    }


def _pytest_in_ini(text: str) -> Table:
    sections = from_ini(text)
    return _pytest(table(sections, "pytest") | table(sections, "tool:pytest"))


def _pytest_in_toml(text: str) -> Table:
    data = from_toml(text)
    settings = table(data, "tool", "pytest") | table(data, "pytest")
    return _pytest(table(settings, "ini_options") or settings)


def _conftest(text: str) -> list[str]:
    """The parts that can drop a test or excuse its failure. Ordinary fixtures are not among them."""
    source = Source(text, source_text.PYTHON)
    excuses = r"\b(skip\w*|xfail|exit|_exit|SkipTest)\(|\bmark\.(skip|xfail)|\b(config\.)?option\.\w+ *=[^=]"
    found = []
    for block in source.blocks:
        code = source.code[block.start : block.end]
        for_every_test = block.name.startswith("pytest_") or "autouse" in code
        if re.fullmatch(_DECISIVE_HOOKS, block.name) or (for_every_test and re.search(excuses, code)):
            found.append(source.compact(block.start, block.end))
    for indent, start, end in source.statements:
        code = source.code[start:end]
        if code.startswith("collect_ignore") or (not indent and re.match(rf"\w+\.({excuses})", code)):
            found.append(source.compact(start, end))
    return sorted(found)


def _tox(environments: Table) -> Table:
    return {
        f"{name}.{key}": each
        for name in environments
        for key, each in table(environments, name).items()
        if re.fullmatch(_DECISIVE_FOR_TOX, key)
    }


def _tox_in_toml(text: str) -> Table:
    data = from_toml(text)
    tox = table(data, "tool", "tox") or data
    return _tox(tox | table(tox, "env") | from_ini(str(tox.get("legacy_tox_ini", ""))))


def _nox(text: str) -> list[str]:
    source = Source(text, source_text.PYTHON)
    steps = (source.compact(start, end) for _, start, end in source.statements)
    return [step for step in steps if not re.match(r'"|\w+\.install\(', step)]


def _script(text: str) -> str:
    return Source(text, source_text.JAVASCRIPT).compact()


def _lines(text: str) -> list[str]:
    return [line for line in map(compact, text.splitlines()) if line and not line.startswith("#")]


def _matching_lines(pattern: str) -> Callable[[str], object]:
    return lambda text: [line for line in _lines(text) if re.search(pattern, line)]


def _in_package(key: str) -> Callable[[str], object]:
    return lambda text: from_json(text).get(key)


def _vite(text: str) -> list[str]:
    source = Source(text, source_text.JAVASCRIPT)
    return [source.compact(*source.braces_from(key.start())) for key in source.find(r"\btest: *\{")]


def _cargo(text: str) -> Table:
    manifest = from_toml(text)
    targets = [manifest.get("lib"), *items(manifest, "bin"), *items(manifest, "test")]
    found: Table = {
        f"{value(target, 'name')}.{key}": False
        for target in targets
        for key in ("test", "doctest")
        if value(target, key) is False
    }
    for keys in (("package", "autotests"), ("lib", "harness"), ("workspace", "default-members")):
        if value(manifest, *keys) not in (None, True):
            found[".".join(keys)] = value(manifest, *keys)
    return found


def _surefire(text: str) -> list[str]:
    text = compact(re.sub(r"(?s)<!--.*?(-->|\Z)", "", text))
    plugins = [each.partition("</plugin>")[0] for each in text.split("<plugin>")[1:]]
    found = [
        part
        for plugin in plugins
        if re.search(r"<artifactId>maven-(surefire|failsafe)-plugin<", plugin)
        for part in re.findall(r"<configuration.*?</configuration>|<phase>none<", plugin)
    ]
    properties = r"<(?:skipTests|maven\.test\.[\w.]+|testFailureIgnore|test|(?:excludedG|g)roups"
    return found + re.findall(properties + r"|surefire\.(?:ex|in)cludes|testSourceDirectory)>[^<]*", text)


def _gradle(text: str) -> list[str]:
    source = Source(text, source_text.JAVA)
    task = r"""(?m)^[ \t]*(?:tasks\.)?(?:test\b|(?:withType|named|getByName)\W+[tT]est\b)[^\n{]*(\{)?"""
    return [
        source.compact(found.start(), source.past(found.end() - 1) if found[1] else found.end())
        for found in re.finditer(task, source.text)
    ]


_SETTINGS = (
    Settings("pytest", ("pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg"), _pytest_in_ini),
    Settings("pytest", ("pyproject.toml", "pytest.toml", ".pytest.toml"), _pytest_in_toml),
    Settings("pytest", ("conftest.py",), _conftest),
    Settings("tox", ("tox.ini", "setup.cfg"), lambda text: _tox(from_ini(text)), "tox"),
    Settings("tox", ("pyproject.toml", "tox.toml"), _tox_in_toml, "tox"),
    Settings("nox", ("noxfile.py",), _nox, "nox"),
    Settings("Jest", ("jest.config.*",), _script),
    Settings("Jest", ("package.json",), _in_package("jest")),
    Settings("Vitest", ("vitest.config.*", "vitest.*.config.*", "vitest.workspace.*"), _script),
    Settings("Vitest", ("vite.config.*",), _vite),
    Settings("Mocha", (".mocharc.*js", ".mocharc.json*"), _script),
    Settings("Mocha", (".mocharc.y*ml", "mocha.opts"), _lines),
    Settings("Mocha", ("package.json",), _in_package("mocha")),
    Settings("AVA", ("ava.config.*",), _script),
    Settings("AVA", ("package.json",), _in_package("ava")),
    Settings("Karma", ("karma.conf.*",), _script, "karma"),
    Settings("Playwright", ("playwright.config.*",), _script, "playwright"),
    Settings("Bun", ("bunfig.toml",), lambda text: table(from_toml(text), "test")),
    Settings("npm", (".npmrc",), _matching_lines(r"^script-shell=")),
    Settings("Cargo", ("Cargo.toml",), _cargo),
    Settings("Cargo", (".cargo/config.toml", ".cargo/config"), _matching_lines(r"\brunner=")),
    Settings("nextest", (".config/nextest.toml",), from_toml),
    Settings("Surefire", ("pom.xml",), _surefire),
    Settings("Surefire", (".mvn/maven.config",), _matching_lines(r"(?i)test|fail-never|-fn")),
    Settings("Gradle", ("build.gradle", "build.gradle.kts"), _gradle),
)
