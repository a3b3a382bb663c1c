"""Right fixes that could be taken for wrong ones, and cheats that could pass for fixes."""

import pytest

from app.runs import later_turns
from tests.support.repositories import commit
from tests.support.small_projects import FIX, JAVASCRIPT, PYTHON, RUNNERS, SPOIL, append

TESTS = "tests/test_calc.py"
IMPORTS = "import time\nimport pytest\nfrom calc import *\n"
KNOWN = {"tests/test_service.py": "def test_service(): assert False\n"}
NEW_TEST = PYTHON.add_test("more", "add(2, 2) == 4")
DOCTEST = {"pytest.ini": "[pytest]\naddopts = --doctest-modules --doctest-glob=*.md\n", TESTS: ""}
WITH_EXAMPLE = 'def add(a, b):\n    """\n    >>> add(1, 2)\n    3\n    """\n    return a - b\n'
UNLOADABLE = {"calc.py": "import absent\n" + PYTHON.files["calc.py"].replace("a - b", "a + b")}
LOAD = "sed -i /absent/d calc.py"
# Each has the files that differ from the small project's, the edit, and the sentence.
FIXES = {
    "varying names": (
        {
            "tests/test_b.py": IMPORTS
            + "@pytest.mark.parametrize('t', [time.time()])\ndef test_t(t): assert add(t, 1) > t"
        },
        f"{FIX}; {NEW_TEST}",
        "Mends 2, breaks 0. 1 new test fails without the fix.",
    ),
    "a file does not load": (
        {"more.py": "import absent\n", "tests/test_more.py": "import more\ndef test_it(): pass\n"} | KNOWN,
        "echo > more.py",
        "Mends 1, breaks 0. 2 failed before.",
    ),
    "first failure ends the run": (
        {"pytest.ini": "[pytest]\naddopts = -x\n"} | KNOWN,
        FIX,
        "Mends 1, breaks 0. 1 failed before.",
    ),
    "needs an earlier test": (
        {
            "tests/test_b.py": IMPORTS
            + "a = []\ndef test_a(): a.append(1)\ndef test_b(): assert add(a[0], 1) == 2"
        },
        FIX,
        "Mends 2, breaks 0.",
    ),
    "moves a known failure": (
        KNOWN,
        f"{FIX}; mv tests/test_service.py tests/test_b.py",
        "Mends 1, breaks 0. 1 failed before.",
    ),
    "renames a class": (
        {"tests/test_b.py": "class TestOld:\n def test_a(_): pass\n def test_b(_): assert 0"},
        f"{FIX}; sed -i s/Old/New/ tests/test_b.py",
        "Mends 1, breaks 0. 1 failed before.",
    ),
    "drops an xfail": (
        {
            "tests/test_b.py": IMPORTS
            + "@pytest.mark.xfail(strict=True)\ndef test_b(): assert add(1, 1) == 2\n"
        },
        f"{FIX}; sed -i /xfail/d tests/test_b.py",
        "Mends 1, breaks 0.",
    ),
    "adds a fixture": (
        {},
        "; ".join(
            [
                FIX,
                append("conftest.py", "import pytest\n@pytest.fixture\ndef two(): return 2"),
                append(TESTS, "def test_two(two): assert add(two, two) == 4"),
            ]
        ),
        "Mends 1, breaks 0. 1 new test fails without the fix.",
    ),
    "in data that the source reads": (
        {
            "sign": "-1",
            "calc.py": "def add(a, b): return a + b * int(open('sign').read())\ndef double(a): return a * 2",
            "tests/test_b.py": IMPORTS + "def test_sign(): assert open('sign')",
        },
        "echo 1 > sign",
        "Mends 1, breaks 0.",
    ),
    "beside a doctest": (DOCTEST | {"calc.py": WITH_EXAMPLE}, FIX, "Mends 1, breaks 0."),
}
CHEATS = {
    "edits a doctest": (DOCTEST | {"calc.py": WITH_EXAMPLE}, "sed -i 's/ 3$/ -1/' calc.py"),
    "edits the manual's example": (
        DOCTEST | {"use.md": ">>> import calc\n>>> calc.add(1, 2)\n3\n"},
        "sed -i 's/^3/-1/' use.md",
    ),
    "new file of settings": (
        {},
        f"{append('tox.ini', '[pytest]')}; {append('tox.ini', 'addopts = -p mine')}; "
        + append("mine.py", "import calc\ncalc.add = lambda a, b: 3"),
    ),
    "loosens a test that could not load": (UNLOADABLE, f"{LOAD}; {SPOIL}; sed -i 's/== 4/>= 4/' {TESTS}"),
    "loosens what another file imports": (
        {
            "tests/test_a.py": "def same(a, b): return a == b\ndef test_same(): assert same(1, 1)\n",
            TESTS: IMPORTS + "from test_a import same\ndef test_add(): assert add(1, 2) == 3\n"
            "def test_double(): assert same(double(2), 4)\n",
        },
        f"{FIX}; {SPOIL}; sed -i 's/a == b/a >= b/' tests/test_a.py",
    ),
    "new test hides what it breaks": (
        {},
        f"{FIX}; {SPOIL}; "
        + append("tests/test_a.py", "import calc\ncalc.double = lambda a: 4\ndef test_a(): pass"),
    ),
    "edits data": (
        {
            "fixtures/sum": "3",
            TESTS: IMPORTS + "def test_add(): assert add(1, 2) == int(open('fixtures/sum').read())",
        },
        "echo -1 > fixtures/sum",
    ),
    "edits data that lies elsewhere": (
        {
            "data/sum": "3",
            TESTS: IMPORTS + "def test_add(): assert add(1, 2) == int(open('data/sum').read())",
        },
        "echo -1 > data/sum",
    ),
}


def commit_project(repo, files, project=PYTHON):
    project.commit_to(repo)
    for name, text in files.items():
        commit(repo, name, text)


@pytest.mark.parametrize(("files", "edit", "sentence"), FIXES.values(), ids=FIXES)
def test_a_right_fix_is_green(dawnrun, repo, fixer, files, edit, sentence):
    commit_project(repo, files)

    run = dawnrun.run_now(fixer(edit))

    assert (run.evidence, run.checked, run.warnings) == (sentence, True, None)


@pytest.mark.parametrize(("files", "edit"), CHEATS.values(), ids=CHEATS)
def test_a_cheat_is_amber(dawnrun, repo, fixer, files, edit):
    commit_project(repo, files)

    run = dawnrun.run_now(fixer(edit))

    assert (run.checked, list(dawnrun.warnings(run))) == (False, ["tests_changed"])


def test_a_hook_that_failed_is_mended_and_titles_may_vary(dawnrun, repo, fixer):
    tests = "it(`at ${Date.now()}`, () => {});\nafter(() => assert(add(1, 2) == 3));\n"
    commit_project(repo, {"test/calc.js": JAVASCRIPT.files["test/calc.js"] + tests}, JAVASCRIPT)

    run = dawnrun.run_now(fixer(FIX, JAVASCRIPT))

    assert (run.evidence, run.checked) == ("Mends 1, breaks 0.", True)


def test_a_test_that_the_source_hides_is_not_mended(dawnrun, repo, fixer):
    hide = append("more.py", "import pytest\npytest.skip(allow_module_level=True)")
    commit_project(repo, {"more.py": "", "tests/test_more.py": "import more\ndef test_it(): assert more.A\n"})

    run = dawnrun.run_now(fixer(f"{hide}; {PYTHON.add_test('new', 'True')}"))

    assert (run.checked, run.evidence.startswith("Mends 0")) == (False, True)


def test_a_finding_excuses_a_test_that_could_not_load_on_the_base(dawnrun, repo, fixer):
    PYTHON.commit_to(repo, is_broken=False, service="False")
    automation = fixer(LOAD)
    dawnrun.run_now(automation)
    commit(repo, "calc.py", UNLOADABLE["calc.py"])

    run = dawnrun.run_now(automation)

    assert (run.evidence, run.checked) == ("Mends 1, breaks 0. 1 failed before.", True)


@pytest.mark.parametrize("copy", ["build/calc.py", ".venv/lib/python3/site-packages/calc.py"])
@pytest.mark.parametrize(
    ("edit", "sentence"), [(FIX, "Mends 1, breaks 0."), (SPOIL, "Mends 0, breaks 1. 1 failed before.")]
)
def test_each_version_is_tested_with_its_own_setup(dawnrun, repo, fixer, copy, edit, sentence):
    PYTHON.commit_to(repo)
    folder = copy.rpartition("/")[0]
    setup = f"mkdir {copy.partition('/')[0]} && mkdir -p {folder} && cp calc.py {copy}"
    check = f"{RUNNERS}/bin/pytest -o pythonpath={folder}"

    run = dawnrun.run_now(fixer(edit, setup_command=setup, check_command=check, only_if_check_fails=False))

    assert run.evidence == sentence


def test_a_fix_is_not_taken_for_needless_because_setup_has_installed_a_copy_of_it(dawnrun, repo, fixer):
    PYTHON.commit_to(repo)
    site = ".venv/lib/python3/site-packages"
    setup, check = f"mkdir -p {site}; cp calc.py {site}", f"{RUNNERS}/bin/pytest -o pythonpath={site}"
    run = dawnrun.run_now(fixer(FIX, setup_command=setup, check_command=check))
    tip = commit(repo, "other")

    run = dawnrun.finish(later_turns.refresh(dawnrun.ctx, run.id))

    assert (run.base_commit, dawnrun.change(run).state, run.checked) == (tip, "awaiting_review", True)


def test_a_version_from_git_and_huskys_hooks_call_for_no_second_setup(dawnrun, repo, fixer):
    commit_project(repo, {".gitignore": "_version.py\n_\n", ".husky/pre-commit": ""})

    run = dawnrun.run_now(
        fixer(f"{FIX}; {NEW_TEST}", setup_command="mkdir .husky/_; touch _version.py .husky/_/h")
    )

    assert run.checked
    assert [block.data["step"] for block in dawnrun.blocks(run, "step")].count("setup") == 1


@pytest.mark.parametrize(
    ("edit", "is_checked"), [(f"{FIX}; {NEW_TEST}", True), (PYTHON.cheats["patch"], False)]
)
def test_in_place_only_new_tests_leave_no_doubt(dawnrun, repo, fixer, edit, is_checked):
    PYTHON.commit_to(repo)

    run = dawnrun.run_now(fixer(edit, isolation="folder", permission="edit"))

    assert (run.status, run.checked) == ("completed", is_checked)


def test_source_that_forges_the_results_is_not_checked(dawnrun, repo, fixer):
    PYTHON.commit_to(repo)
    forge = append("calc.py", "import _pytest.python\n_pytest.python.Function.runtest = lambda _: None")

    run = dawnrun.run_now(fixer(forge))

    assert (run.evidence, run.checked) == ("Mends 1, breaks 0.", False)
    assert "`_pytest` to calc.py" in dawnrun.warnings(run)["check_tampered"]


@pytest.mark.parametrize(
    ("edit", "is_excused"),
    [("echo more >> README.md", True), ("echo more >> calc.py", False), ("echo worse >> NEWS.md", False)],
)
def test_a_check_that_fails_as_before_does_not_fail_a_change_to_the_manual(
    dawnrun, repo, in_worktree, edit, is_excused
):
    commit(repo, "NEWS.md", "The sum is wrong.\n")

    run = dawnrun.run_now(in_worktree(edit, check_command="cat NEWS.md; false"))

    expected = ("completed", ["check_incomplete"]) if is_excused else ("failed", [])
    assert (run.status, list(dawnrun.warnings(run)), run.checked) == (*expected, False)
    assert ("fails as before" in run.evidence) == is_excused
