import json

import pytest

from app.core.evidence.later_steps import may_hide_later_steps
from app.core.evidence.results import Outcome, Report, Result
from app.core.projects.files import Folder
from tests.core.projects.files import Files

SCRIPTS = {
    "test": "tsc && npm run unit",
    "unit": "cross-env A=1 jest",
    "both": "jest && tsc",
    "spec": "mocha",
    "postspec": "eslint .",
    "types": "tsc",
}
PROJECT = {
    "package.json": json.dumps({"scripts": SCRIPTS}),
    "libs/a/package.json": '{"scripts": {"test": "vitest run", "ci": "tsc"}}',
    "libs/b/package.json": '{"scripts": {"test": "tsc && mocha", "ci": "mocha"}}',
    "Makefile": "test: lint\n\t@$(PY) -m pytest $(ARGS)\n\t@echo done\n"
    "all: test types\ntypes: ; mypy\nlint:\n\truff check\n",
    "last.sh": "set -e\nmypy  # it's quick\npytest 2>&1 | tee log",
    "first.sh": "pytest\nmypy",
    "loop.sh": "for each in a b; do pytest $each; done",
    "tox.ini": "[tox]\nenv_list = lint, py{39,310}\n"
    "[testenv]\ncommands =\n pytest {posargs}\n cov: coverage report\n"
    "[testenv:lint]\ncommands = ruff check",
    "java/pom.xml": "<project><modules><module>a</module></modules></project>",
    "java/settings.gradle": "include 'a'",
}


def hides(command, outcome=Outcome.FAILED, **report):
    return may_hide_later_steps(
        command, Folder(Files(PROJECT)), Report({"a": Result(outcome)}, **{"runs": 1} | report)
    )


@pytest.mark.parametrize(
    "command",
    [
        "pytest",
        "mypy && uv run --group test pytest -q",
        "cd src && PYTHONPATH=. .venv/bin/python -W error -m unittest discover",
        "coverage run --source calc -m pytest && echo done",
        "python manage.py test",
        "npm test",
        "npx vitest run",
        "pnpm vitest run",
        "node --import tsx --test",
        "make test",
        "sh last.sh",
        "bash -c 'mypy && pytest'",
        "tox -e py39",
        "go test ./...",
        "cargo test --no-fail-fast",
        "./mvnw -B test",
        "cd java && ./gradlew --no-daemon test --continue",
    ],
)
def test_nothing_is_hidden_where_the_runner_comes_last(command):
    assert not hides(command)


@pytest.mark.parametrize(
    "command",
    [
        "pytest && mypy",
        "pytest && pytest slow",
        "pytest && $LINT",
        "coverage run -m pytest && coverage report",
        "npm run both",
        "npm run spec",
        "run-p types unit",
        "make all",
        "sh first.sh",
        "sh loop.sh",
        "python run_all.py",
        "tox",
        "tox -e py39-cov",
        "pnpm -r test",
        "pnpm -r run ci",
        "cargo test",
        "mvn -B verify",
        "cd java && mvn -B test",
        "cd java && gradle test",
        "pytest 'open",
    ],
)
def test_a_later_step_or_any_doubt_counts_as_hidden(command):
    assert hides(command)


def test_the_report_settles_what_the_command_cannot():
    assert not hides("pytest && mypy", Outcome.PASSED)
    assert not hides("pytest && pytest slow", runs=2)
    assert not hides("pnpm -r test", runs=2)
    assert not hides("rspec", runs=0, has_own_xml=True)
    assert not hides("rubocop && rspec --out $DAWNRUN_REPORTS/a.xml", runs=0, has_own_xml=True)
    assert hides("rspec && rubocop", runs=0, has_own_xml=True)
    assert hides("pytest -x", cut_short=True)
