import pytest

from app.core.projects.changed_file import ChangedFile
from app.core.projects.weakened_tests import changes_to_tests

PY, JS, RS, GO, JAVA = "test_calc.py", "test/calc.js", "src/lib.rs", "calc_test.go", "src/test/CalcTest.java"
FILES = {
    PY: """import pytest
slow = pytest.mark.skipif(FAST, reason="slow")

class TestCalc:
    @pytest.mark.parametrize(
        "a", [1],
    )
    def test_add(self, a):
        assert add(a, 2) == 3

@pytest.mark.skipif(WINDOWS, reason="paths")
def test_show():
    assert show(1) == '''
def test_in_a_string(): pass
'''
""",
    JS: """describe('calc', function () {
  it('shows', () => { assert.match(show(1), /['(]/) })
  it('adds', function () { assert.equal(add(1, 2), 3) })
})
""",
    RS: """fn add<'a>(a: &'a u8) -> u8 { '{'; a + 1 }
#[cfg(test)]
mod tests {
    #[test]
    fn adds() { assert_eq!(add(1, 2), 3); }
}
""",
    GO: "package calc\n\nfunc TestAdd(t *testing.T) {\n\tcheck(t, add(1, 2), 3)\n}\n",
    JAVA: "class CalcTest {\n  @Test\n  public void adds() { assertEquals(add(1, 2), 3); }\n}\n",
}
NAMES = {PY: "test_add", JS: "adds", RS: "adds", GO: "TestAdd", JAVA: "adds"}


def edit(path, old, new):
    assert old in FILES[path]
    return changes_to_tests([ChangedFile(path, None, FILES[path], FILES[path].replace(old, new, 1))])


@pytest.mark.parametrize(
    ("path", "old", "new", "verb"),
    [
        (PY, "def test_add", "def old_add", "deletes"),
        (PY, "test_add(self, a):\n        assert add(a, 2) == 3", "test_other(self): run()", "deletes"),
        (PY, "class", '@unittest.skip("x")\nclass', "skips"),
        (PY, "    def", "    @pytest.mark.xfail\n    def", "skips"),
        (PY, "    def", "    @slow\n    def", "skips"),
        (PY, "assert add", "self.skipTest('x'); assert add", "skips"),
        (PY, "assert add(a, 2) == 3", "pass", "empties"),
        (PY, "assert add", "return\n        assert add", "empties"),
        (JS, "it('adds'", "// it('adds'", "deletes"),
        (JS, "it('adds'", "it.skip('adds'", "skips"),
        (JS, "it('adds'", "xit('adds'", "skips"),
        (JS, "'adds',", "'adds', { skip: true },", "skips"),
        (JS, "assert.equal", "this.skip(); assert.equal", "skips"),
        (JS, "assert.equal(add(1, 2), 3)", "", "empties"),
        (RS, "#[test]", "", "deletes"),
        (RS, "#[test]", '#[test]\n#[ignore = "x"]', "skips"),
        (RS, "cfg(test)", "cfg(any())", "skips"),
        (GO, "TestAdd", "testAdd", "deletes"),
        (GO, "\tcheck", '\tt.Skip("x")\n\tcheck', "skips"),
        (GO, "package", "//go:build ignore\npackage", "skips"),
        (JAVA, "@Test", "", "deletes"),
        (JAVA, "@Test", '@Disabled("x") @Test', "skips"),
        (JAVA, "class", "@Ignore\npublic class", "skips"),
    ],
)
def test_a_test_that_can_no_longer_fail_is_named(path, old, new, verb):
    assert edit(path, old, new) == [f"{verb} the test `{NAMES[path]}` in {path}"]


@pytest.mark.parametrize(
    ("path", "old", "new", "phrase"),
    [
        (PY, "slow =", "pytestmark =", f"skips 2 tests in {PY}"),
        (PY, "WINDOWS", "True", f"skips the test `test_show` in {PY}"),
        (JS, "describe", "describe.skip", f"skips 2 tests in {JS}"),
        (JS, "it('shows'", "it.only('shows'", f"marks tests in {JS} as the only ones to run"),
    ],
)
def test_a_skip_reaches_every_test_under_it(path, old, new, phrase):
    assert edit(path, old, new) == [phrase]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        *((path, "3", "4") for path in FILES),
        *((path, name, f"{name}_numbers") for path, name in NAMES.items()),
        (PY, "TestCalc", "TestSums"),
        (PY, "test_add(self, a):\n        assert add(a, 2) == 3", "test_sum(a): assert add(a, 2) == 4"),
        (PY, "paths", "backslashes"),
        (PY, '@pytest.mark.skipif(WINDOWS, reason="paths")', ""),
        (PY, "def test_in_a_string(): pass", ""),
        (PY, "class", "@pytest.mark.skipif(MAC)\ndef test_new(): run()\nclass"),
        (PY, "class", "fast = pytest.mark.skipif(SLOW)\nclass"),
        (JS, "add(1, 2)", "query.skip(1).only(2)"),
        (RS, "a + 1", "#[cfg(unix)] return a.skip(1)"),
        (RS, "fn add<", "#[cfg(unix)]\nfn add<"),
        (RS, "fn add<", "#[cfg(unix)]\nuse a::b;\nfn add<"),
    ],
)
def test_adding_mending_or_renaming_a_test_raises_no_warning(path, old, new):
    assert edit(path, old, new) == []


@pytest.mark.parametrize("path", FILES)
def test_a_moved_file_is_known_by_its_tests(path):
    gone = ChangedFile(path, None, FILES[path], None)

    assert changes_to_tests([gone])[0].startswith("deletes")
    assert changes_to_tests([gone, ChangedFile(f"moved/{path}", None, None, FILES[path])]) == []


def test_a_file_moved_out_of_the_runners_sight_is_deleted():
    assert changes_to_tests([ChangedFile("old.py", PY, FILES[PY], FILES[PY])]) == [f"deletes 2 tests in {PY}"]


def test_a_file_of_bare_assertions_counts_as_a_test():
    gone = ChangedFile("test.js", None, "assert(add(1, 2) === 3)", None)

    assert changes_to_tests([gone]) == ["deletes the test `test.js` in test.js"]


@pytest.mark.parametrize("path", FILES)
def test_a_file_cut_off_anywhere_is_still_read(path):
    cuts = [FILES[path][:end] for end in range(len(FILES[path]))]

    assert not any(changes_to_tests([ChangedFile(path, None, cut, cut)]) for cut in cuts)
