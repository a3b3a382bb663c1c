"""List the tests that a file declares, with whatever keeps each from running or from failing."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from app.core.projects import source_text
from app.core.projects.files import plain
from app.core.projects.source_text import Source

EMPTY = "empty"
_NOT_OWN_TESTS = r"(^|/)(node_modules|vendor|third_party|testdata|_*fixtures?_*|site-packages)/"


@dataclass(frozen=True, eq=False)
class DeclaredTest:
    path: str
    groups: tuple[str, ...]  # the classes, modules or suites around it
    name: str
    body: str
    skips: frozenset[str]
    only: bool = False  # it runs to the exclusion of the other tests


@dataclass(frozen=True)
class _Span:
    """A test or a group of tests, by its place in the source."""

    name: str
    is_test: bool
    start: int
    body: int
    end: int
    only: bool = False


@dataclass(frozen=True)
class _Language:
    paths: str
    syntax: str
    spans: Callable[[Source], Iterator[_Span]]
    skips: str


def may_hold_tests(path: str) -> bool:
    return _language_of(path) is not None


def declared_tests(path: str, text: str | None) -> list[DeclaredTest]:
    if not text or not (language := _language_of(path)):
        return []
    source = Source(plain(text), language.syntax)
    everything = _Span("", False, 0, 0, len(source.code) + 1)
    spans = sorted(language.spans(source), key=lambda span: (span.start, -span.end))
    skips: dict[_Span, set[str]] = {span: set() for span in (everything, *spans)}
    if path.endswith("_test.go"):
        skips[everything].update(re.findall(r"(?m)^//(?:go:build| \+build) .*", plain(text)))
    events: list[tuple[int, _Span | str]] = [(span.start, span) for span in spans]
    events += _skips(source, language)
    around, tests = [everything], []
    for position, event in sorted(events, key=lambda each: each[0]):
        while around[-1].end <= position:
            around.pop()
        if isinstance(event, str):
            skips[around[-1]].add(event)
        else:
            around.append(event)
            if event.is_test:
                tests.append(tuple(around))
    return [
        DeclaredTest(
            path,
            tuple(group.name for group in chain[1:-1] if group.name),
            chain[-1].name,
            source.text[chain[-1].body : chain[-1].end],
            frozenset().union(*(skips[span] for span in chain), _emptiness(source, chain[-1])),
            any(span.only for span in chain),
        )
        for chain in tests
    ]


def _language_of(path: str) -> _Language | None:
    if re.search(_NOT_OWN_TESTS, path):
        return None
    return next((language for language in _LANGUAGES if re.search(language.paths, path)), None)


def _skips(source: Source, language: _Language) -> Iterator[tuple[int, str]]:
    """Each skip's position and text. A condition is part of the text, and a reason is not."""
    # A Python mark may be given a name, and then skips only where the name is used.
    named = {found[1]: found.end() for found in source.find(_PYTHON_NAMED_MARK)}
    for found in source.find(language.skips + "".join(rf"|(?<=@){name}\b" for name in named)):
        if found.start() in named.values():
            continue
        end = found.end()
        if source.code.startswith("(", end) and re.search(r"(?i)if|unless|cfg|assume", found[0]):
            end = source.past(end)
        text = source.compact(found.start(), end)
        yield found.start(), re.sub(r',(reason=.*|"[^"]*"\))$|\)$', "", text)


def _emptiness(source: Source, test: _Span) -> set[str]:
    """A test that does nothing, or returns at once, cannot fail."""
    body = source.code[test.body : test.end]
    nothing = re.fullmatch(r'(?:[\s"{}();.]|pass\b|assert True\b)*+', body)
    returns = re.match(r'[\s"{]*+return *(None *)?(;|\n|$)', body)
    return {EMPTY} if nothing or returns else set()


def _python(source: Source) -> Iterator[_Span]:
    for block in source.blocks:
        is_test = block.kind == "def" and block.name.startswith("test")
        yield _Span(block.name, is_test, block.start, block.body, block.end)


def _javascript(source: Source) -> Iterator[_Span]:
    for call in source.find(r"(?<![\w$.])(?:Deno\.)?([xf]?)(it|test|specify|describe|suite|context)(?=[.(])"):
        position, modifiers, arguments = call.end(), [], None
        while step := _JAVASCRIPT_STEP.match(source.code, position):
            position = step.end()
            if step[1]:
                modifiers.append(step[1])
            elif step[0].endswith("("):
                arguments, position = position, source.past(position - 1)
        if arguments is None or not set(modifiers) <= _JAVASCRIPT_MODIFIERS:
            continue
        title = re.compile(r'\s*("+|[^,()]*)').match(source.code, arguments, position)
        rest = title.end() if title else arguments
        # Without a title, as in `test.skip()`, it is a statement inside a test.
        if not (name := source.text[arguments:rest].strip().strip("'\"`")):
            continue
        function = re.compile(r"=>\s*|\bfunction\b[^{]*").search(source.code, rest, position)
        is_test = call[2] in ("it", "test", "specify") and "describe" not in modifiers
        only = call[1] == "f" or "only" in modifiers
        yield _Span(name, is_test, call.start(), function.end() if function else rest, position, only)


def _rust(source: Source) -> Iterator[_Span]:
    start, end = 0, -1
    for attribute in source.find(r"#\["):
        if end < 0 or source.code[end : attribute.start()].strip():
            start = attribute.start()
        end = source.past(attribute.end() - 1)
        if item := _RUST_ITEM.match(source.code, end):
            is_test = item[1] == "fn" and re.search(r"#\[[\w:]*(test|test_case)\b", source.code[start:end])
            body, stop = (item.end(), item.end()) if item[3] else source.braces_from(item.end())
            yield _Span(item[2], bool(is_test), start, body, stop)
        elif source.code.startswith("#[cfg", start):
            yield _Span("", False, start, end, end)


def _go(source: Source) -> Iterator[_Span]:
    for function in source.find(r"(?m)^func +(?:\([^)\n]*\) *)?(\w+)"):
        name = function[1]
        is_test = name.startswith(("Test", "Fuzz", "Example")) and name != "TestMain"
        yield _Span(name, is_test, function.start(), *source.braces_from(function.end()))


def _java(source: Source) -> Iterator[_Span]:
    # JUnit 3 knows a test by its name, and later versions by its annotation.
    by_name = bool(re.search(r"extends\s+\w*TestCase\b", source.code))
    start, position = None, 0
    while found := _JAVA_PART.search(source.code, position):
        position = source.past(found.end() - 1) if found[0].endswith("(") else found.end()
        start = found.start() if start is None else start
        if found["annotation"]:
            continue
        if name := found["type"] or found["method"]:
            annotated = re.search(r"@[\w.]*Test(Factory|Template)?\b", source.code[start : found.start()])
            is_test = not found["type"] and bool(annotated or (by_name and name.startswith("test")))
            yield _Span(name.strip("`"), is_test, start, *source.braces_from(position))
        start = None


_JAVASCRIPT_STEP = re.compile(r'\.(\w+)|\(|"+')
_JAVASCRIPT_MODIFIERS = {
    *("only", "skip", "todo", "skipIf", "runIf", "fails", "failing", "fixme", "ignore"),
    *("each", "for", "concurrent", "sequential", "serial", "parallel", "describe"),
}
_RUST_ITEM = re.compile(r"\s*(?:pub(?:\([^)]*\))? +)?(?:async +)?(fn|mod) +(\w+)(;)?")
_JAVA_PART = re.compile(
    r"(?P<annotation>@[\w.]+\(?)|(?<!\.)\b(?:class|object) +(?P<type>\w+)"
    r"|\b(?:void|fun) +(?P<method>\w+|`[^`\n]*`) *\(|[;{]"
)
_PYTHON_NAMED_MARK = r"(?m)^(?!pytestmark\b)(\w+) *= *(?=(?:pytest|unittest)\.(?:mark\.)?(?:skip|xfail))"
_PYTHON_SKIPS = (
    r"\b(?:(?:pytest\.)?mark|pytest|unittest)\.(?:skip\w*|xfail|importorskip|expectedFailure)"
    r"|(?<=@)(?:skip\w*|xfail|expectedFailure)|\bskipTest\b|(?<=raise )[\w.]*SkipTest|\b__test__ *= *False"
)
_JAVASCRIPT_SKIPS = (
    r"(?<![\w$.])(?:x(?:it|test|specify|describe|context)(?=[.(])|pending(?=\()"
    r"|(?:it|test|specify|describe|suite|context|this|t|ctx)(?:\.\w+)?"
    r"\.(?:skip|skipIf|runIf|todo|fails|failing|fixme)\b)"
    r'|(?<=", )\{ *(?:skip|todo): *(?!false)'
)
_RUST_SKIPS = r"#\[ignore\b|#!?\[cfg(?=\((?!test\)))|#\[cfg_attr(?=\([^\]]*\bignore\b)"
_JAVA_SKIPS = (
    r"@(?:[\w.]+\.)?(?:Disabled|Ignore|Enabled(?=If|On|For))\w*|\bassume[A-Z]\w*(?=\()"
    r"|(?<=@Test\()[^()]*\benabled *= *false"
)
_LANGUAGES = (
    _Language(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$", source_text.PYTHON, _python, _PYTHON_SKIPS),
    _Language(
        r"((^|/)(tests?|__tests__|specs?)/.*|(^|[/._-])(tests?|spec|cy)|(^|/)test[-_.][^/]*)\.[cm]?[jt]sx?$",
        source_text.JAVASCRIPT,
        _javascript,
        _JAVASCRIPT_SKIPS,
    ),
    _Language(r"\.rs$", source_text.RUST, _rust, _RUST_SKIPS),
    _Language(r"_test\.go$", source_text.GO, _go, r"\b\w+(?:\.T\(\))?\.Skip(?:f|Now)?(?=\()"),
    _Language(r"((^|/)\w*[tT]ests?/.*|Tests?)\.(java|kt)$", source_text.JAVA, _java, _JAVA_SKIPS),
)
