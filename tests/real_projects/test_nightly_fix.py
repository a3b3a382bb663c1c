"""Nightly fix as it comes, on small projects with the real uv, pip, npm and pnpm, and no network."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.fake_agent import script
from tests.support.needs import need
from tests.support.repositories import commit, git

# `make test` installs them.
TOOLS = Path(__file__).parents[2] / ".venv/package-managers"
PROGRAMS = {
    "uv": TOOLS / "bin/uv",
    "pnpm": TOOLS / "node_modules/.bin/pnpm",
    **{name: shutil.which(name) for name in ("node", "npm", "dirname", "uname")},
}
PYTHON = {
    "pyproject.toml": """
        build-system = {requires = ["setuptools"], build-backend = "setuptools.build_meta"}
        project = {name = "calc", version = "1", requires-python = ">=3.11"}
        dependency-groups.dev = ["pytest"]
    """,
    "tests/test_calc.py": "import calc\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n",
    ".gitignore": ".venv/\n",
}
NODE = {
    "package.json": json.dumps(
        {"name": "calc", "scripts": {"test": "runner"}, "devDependencies": {"runner": "file:tools/runner"}}
    ),
    "tools/runner/package.json": json.dumps({"name": "runner", "version": "1.0.0", "bin": "run.js"}),
    "tools/runner/run.js": "#!/usr/bin/env node\n"
    "require('assert').equal(require(process.cwd()).add(2, 3), 5)\n",
    ".gitignore": "node_modules/\n",
}
PYTHON_SOURCE = ("src/calc/__init__.py", "def add(a, b):\n    return a {} b\n")
NODE_SOURCE = ("index.js", "exports.add = (a, b) => a {} b\n")
# Each with what its user ran in the checkout, which leaves a lock file and an install that leads there.
PROJECTS = {
    "uv": (PYTHON, PYTHON_SOURCE, "uv sync"),
    "pip": (PYTHON, PYTHON_SOURCE, "true"),
    "npm": (NODE, NODE_SOURCE, "npm install"),
    "pnpm": (NODE, NODE_SOURCE, "pnpm install"),
}


@pytest.fixture
def package_managers(clean_machine, monkeypatch):
    for name, program in PROGRAMS.items():
        need(program and Path(program).exists(), f"{name} (`make test`)")
        if not (link := Path(os.environ["PATH"], name)).exists():
            link.symlink_to(program)
    offline = {
        "PIP_NO_INDEX": "1",
        "UV_OFFLINE": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "npm_config_offline": "true",
    }
    wheels = dict.fromkeys(("PIP_FIND_LINKS", "UV_FIND_LINKS"), str(TOOLS / "wheels"))
    for name, value in (offline | wheels | {"npm_config_update_notifier": "false"}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("tool", PROJECTS)
def test_a_wrong_fix_fails_and_a_right_one_is_checked(package_managers, dawnrun, repo, tool):
    files, (source, code), install = PROJECTS[tool]
    for name, text in (files | {source: code.format("-")}).items():
        commit(repo, name, text)
    subprocess.run(install, shell=True, cwd=repo, check=True)
    git(repo, "add", "--all")
    git(repo, "commit", "--allow-empty", "-m", "Lock")
    if tool != "pip":
        # A check that strayed into the checkout would now pass.
        (repo / source).write_text(code.format("+"))

    def run_with(operator):
        prompt = script({"write": source, "text": code.format(operator)}, {"say": "Fixed."})
        automation = dawnrun.from_template("nightly-fix", workspace=str(repo), prompt=prompt)
        assert tool in automation.definition.setup_command
        return dawnrun.run_now(automation)

    wrong, right = run_with("*"), run_with("+")

    assert (wrong.reason, dawnrun.changed_files(wrong)) == ("check_failed", [source]), wrong.message
    assert (right.checked, right.check_before, right.warnings) == (True, "failed", None), right.message
    assert dawnrun.changed_files(right) == [source]
