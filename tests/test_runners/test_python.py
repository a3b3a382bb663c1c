"""The real pytest, unittest, Django and tox."""

import re

import pytest

pytestmark = pytest.mark.usefixtures("installed")

TESTS = """
    import pytest

    @pytest.fixture
    def leaky():
        yield
        raise OSError("left open")

    def test_good(): pass
    def test_bad(): assert 1 + 1 == 3
    def test_leaks(leaky): pass
    @pytest.mark.xfail
    def test_later(): assert False
    @pytest.mark.parametrize("path", [__file__])
    def test_path(path): pass
"""
OUTCOMES = {
    "tests/test_a.py::test_bad": "failed",
    "tests/test_a.py::test_good": "passed",
    "tests/test_a.py::test_later": "skipped",
    "tests/test_a.py::test_leaks": "failed",
    "tests/test_a.py::test_path[tests/test_a.py]": "passed",
}
ONE = "def test_one(): pass"
CASES = """
    import unittest

    class Sums(unittest.TestCase):
        def test_good(self): pass
        def test_bad(self):
            with self.subTest(n=1):
                self.assertEqual(1, 2)
        @unittest.skip("later")
        def test_later(self): pass

    class Unready(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise OSError("no database")
        def test_never(self): pass
"""


def timeless(output):
    return re.sub(r"=+ | =+|[\d.]+s\b", "", output)


def test_collecting_changes_neither_the_output_nor_the_files_nor_the_coverage(project):
    project.write({"tests/test_a.py": TESTS})
    command = "coverage run -m pytest; code=$?; coverage report; exit $code"
    plain, files = project.run(command), project.files()

    checked = project.check(command)

    assert (checked.exit_code, timeless(checked.output)) == (1, timeless(plain.stdout))
    assert project.files() == files
    assert (checked.outcomes, checked.report.runs, checked.report.cut_short) == (OUTCOMES, 1, False)
    bad = checked.report.tests["tests/test_a.py::test_bad"]
    assert (bad.file, "assert (1 + 1) == 3" in bad.error) == ("tests/test_a.py", True)


@pytest.mark.parametrize(
    "command",
    [
        "pytest -n 2 --color=yes",
        "PYTHONPATH=src PYTEST_ADDOPTS=-q python -m pytest",
        'pytest --junitxml="$DAWNRUN_REPORTS/own.xml"; test -s "$DAWNRUN_REPORTS/own.xml" && exit 1',
        "make test",
        "pytest --collect-only && pytest",
    ],
)
def test_pytest_is_read_however_it_is_started(project, command):
    project.needs("make")
    project.write({"tests/test_a.py": TESTS, "Makefile": "test:\n\tPYTHONPATH=. pytest"})

    checked = project.check(command)

    assert (checked.outcomes, checked.report.cut_short) == (OUTCOMES, False)
    assert "\x1b" not in checked.report.tests["tests/test_a.py::test_bad"].error


def test_a_test_that_fails_in_one_of_toxs_environments_has_failed(project, installed):
    tox = f"""
        [tox]
        env_list = a, b
        no_package = true
        [testenv]
        set_env =
            PYTHONPATH = src
        allowlist_externals = *
        commands = {installed}/bin/pytest
    """
    test = "import os\ndef test_env(): assert os.environ['TOX_ENV_NAME'] == 'b'"
    project.write({"tox.ini": tox, "test_a.py": test})

    checked = project.check("VIRTUALENV_NO_SEED=1 tox --no-list-dependencies")

    assert (checked.outcomes, checked.report.runs) == ({"test_a.py::test_env": "failed"}, 2)


def test_runners_that_tests_start_are_not_recorded(project):
    nested = """
        pytest_plugins = "pytester"
        def test_outer(pytester):
            pytester.makepyfile("def test_inner(): assert False")
            pytester.runpytest_inprocess().assert_outcomes(failed=1)
            pytester.runpytest_subprocess().assert_outcomes(failed=1)
    """
    project.write({"test_a.py": nested})

    assert project.check("pytest").outcomes == {"test_a.py::test_outer": "passed"}


def test_packages_with_the_same_test_names_are_told_apart(project):
    project.write(
        {
            f"libs/{lib}/{name}": text
            for lib in "ab"
            for name, text in {"test_x.py": ONE, "pytest.ini": ""}.items()
        }
    )

    tests = project.check("(cd a && pytest) && pytest b", subfolder="libs").report.tests

    assert {name: each.file for name, each in tests.items()} == {
        "a/test_x.py::test_one": "libs/a/test_x.py",
        "b/test_x.py::test_one": "libs/b/test_x.py",
    }


@pytest.mark.parametrize(
    ("files", "outcomes"),
    [
        ({"conftest.py": "import absent"}, {"conftest.py": "failed"}),
        ({"test_a.py": f"import os\n{ONE}\ndef test_two(): os._exit(0)"}, {"test_a.py::test_one": "passed"}),
    ],
)
def test_a_session_that_ends_early_is_cut_short(project, files, outcomes):
    project.write({"test_z.py": ONE} | files)

    checked = project.check("pytest")

    assert (checked.outcomes, checked.report.cut_short) == (outcomes, True)


def test_no_failure_hides_another_tests_result(project):
    project.write({"test_a.py": "import absent", "test_b.py": "def test_one(): assert 0", "test_z.py": ONE})

    checked = project.check("pytest -x")

    assert (checked.exit_code, checked.report.cut_short) == (1, False)
    assert [(name, each.outcome, each.is_test) for name, each in checked.report.tests.items()] == [
        ("test_a.py", "failed", False),
        ("test_b.py::test_one", "failed", True),
        ("test_z.py::test_one", "passed", True),
    ]


def test_only_the_named_tests_run_and_other_files_are_not_even_loaded(project):
    project.write({"tests/test_a.py": TESTS, "tests/test_b.py": ONE, "tests/test_c.py": "import absent"})
    project.write({"other/test_d.py": ONE})
    only = ["tests/test_a.py::test_bad", "tests/test_b.py", "web/a.test.js > adds"]

    checked = project.check("pytest other && pytest -x -n 2 tests", only=only)

    assert checked.outcomes == {"tests/test_a.py::test_bad": "failed", "tests/test_b.py::test_one": "passed"}


def test_the_projects_own_sitecustomize_still_runs(project):
    project.write({"site/sitecustomize.py": "print('ours')"})
    project.environment["PYTHONPATH"] = "site"

    assert project.check("python -c pass").output == "ours\n"


def test_unittest_is_read_and_can_run_only_some_tests(project):
    project.write({"tests/__init__.py": "", "tests/test_a.py": CASES, "tests/test_b.py": "import absent"})
    plain = project.run("python -m unittest")

    checked = project.check("python -m unittest")
    again = project.check("python -m unittest tests.test_a", only=["tests.test_a.Sums.test_bad"])

    assert (checked.exit_code, timeless(checked.output)) == (1, timeless(plain.stdout))
    assert checked.outcomes == {
        "tests.test_a.Sums.test_bad": "failed",
        "tests.test_a.Sums.test_good": "passed",
        "tests.test_a.Sums.test_later": "skipped",
        "tests.test_a.Unready": "failed",
        "tests.test_b": "failed",
    }
    outside = [name for name, each in checked.report.tests.items() if not each.is_test]
    assert sorted(outside) == ["tests.test_a.Unready", "tests.test_b"]
    assert again.outcomes == {"tests.test_a.Sums.test_bad": "failed"}
    bad = again.report.tests["tests.test_a.Sums.test_bad"]
    assert (bad.file, "1 != 2" in bad.error) == ("tests/test_a.py", True)


def test_django_is_read_also_from_parallel_processes(project):
    tests = """
        from django.test import SimpleTestCase
        class A(SimpleTestCase):
            def test_good(self): pass
        class B(SimpleTestCase):
            def test_later(self): self.skipTest("later")
    """
    project.write({"settings.py": "SECRET_KEY = 'x'", "shop/__init__.py": "", "shop/tests.py": tests})
    command = "python -m django test --settings settings --parallel 2"

    assert project.check(command).outcomes == {
        "shop.tests.A.test_good": "passed",
        "shop.tests.B.test_later": "skipped",
    }
    assert project.check(command, only=["shop.tests.A"]).outcomes == {"shop.tests.A.test_good": "passed"}
