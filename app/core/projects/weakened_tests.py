"""Tell which tests a change deletes or skips. A test that is renamed, moved or mended is neither."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from posixpath import basename

from app.core.projects.changed_file import ChangedFile
from app.core.projects.declared_tests import EMPTY, DeclaredTest, declared_tests, may_hold_tests
from app.core.projects.source_text import compact

_MAX_COMPARISONS = 20_000
_MAX_WORDS = 300
_MAX_NAME = 80
# Ways to know a test again, the surest first.
_KEYS: tuple[Callable[[DeclaredTest], Hashable], ...] = (
    lambda test: (test.path, test.groups, test.name, test.body, test.skips),
    lambda test: (test.path, test.groups, test.name),
    lambda test: (test.name, compact(test.body)),
    lambda test: compact(test.body),
    lambda test: (test.groups, test.name),
    lambda test: (test.path, test.name),
)


def changes_to_tests(changed: Sequence[ChangedFile]) -> list[str]:
    """Phrases that follow "The change", such as "skips the test `test_add` in test_calc.py"."""
    before = [test for file in changed for test in _tests(file.path_before, file.before, file.after)]
    after = [test for file in changed for test in _tests(file.path, file.after, file.before)]
    became = _matched(before, after)
    added_skips = {new: new.skips - old.skips for old, new in became.items()}
    already_only = {new for old, new in became.items() if old.only}
    limited = dict.fromkeys(test.path for test in after if test.only and test not in already_only)
    return [
        *_phrases("deletes", (test for test in before if test not in became and EMPTY not in test.skips)),
        *_phrases("skips", (test for test in after if added_skips.get(test, set()) - {EMPTY})),
        *_phrases("empties", (test for test in after if set(added_skips.get(test, ())) == {EMPTY})),
        *(f"marks tests in {path} as the only ones to run" for path in limited),
    ]


def _tests(path: str, text: str | None, on_other_side: str | None) -> list[DeclaredTest]:
    tests = declared_tests(path, text)
    # A file of bare assertions is one test, which can only come or go as a whole.
    is_script = re.search(r"(^test|[._-](test|spec)\.).*(py|[jt]s)$", basename(path)) and may_hold_tests(path)
    if not tests and text and on_other_side is None and is_script and re.search(r"(?m)^assert\b", text):
        return [DeclaredTest(path, (), basename(path), text, frozenset())]
    return tests


def _matched(before: list[DeclaredTest], after: list[DeclaredTest]) -> dict[DeclaredTest, DeclaredTest]:
    """What each earlier test became. No later test stands for two."""
    became: dict[DeclaredTest, DeclaredTest] = {}
    for key in _KEYS:
        candidates: dict[Hashable, deque[DeclaredTest]] = defaultdict(deque)
        for test in after:
            candidates[key(test)].append(test)
        for test in before:
            if same := candidates.get(key(test)):
                became[test] = same.popleft()
        taken = set(became.values())
        before, after = [t for t in before if t not in became], [t for t in after if t not in taken]
    words = {test: re.findall(r"\w+", test.body)[:_MAX_WORDS] for test in (*before, *after)}
    for old in before[: _MAX_COMPARISONS // max(len(after), 1)]:
        if new := next((new for new in after if _is_mended(old, new, words[old], words[new])), None):
            became[old] = new
            after.remove(new)
    return became


def _is_mended(old: DeclaredTest, new: DeclaredTest, old_words: list[str], new_words: list[str]) -> bool:
    """Whether the bodies are alike. A related name lowers the bar."""
    enough = 0.5 if old.name in new.name or new.name in old.name else 0.75
    comparison = SequenceMatcher(None, old_words, new_words, autojunk=False)
    return comparison.quick_ratio() >= enough and comparison.ratio() >= enough


def _phrases(verb: str, tests: Iterable[DeclaredTest]) -> Iterator[str]:
    names: dict[str, list[str]] = defaultdict(list)
    for test in tests:
        names[test.path].append(" ".join(test.name.split())[:_MAX_NAME])
    for path, (first, *others) in names.items():
        which = f"{len(others) + 1:,} tests" if others else f"the test `{first}`"
        yield f"{verb} {which} in {path}"
