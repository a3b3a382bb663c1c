"""For each package manager, a project whose tests want the word "good" of each of its dependencies."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.needs import need
from tests.support.registry import GO_MODULES
from tests.support.repositories import git

# `make test` installs them.
TOOLS = Path(__file__).parents[2] / ".venv/package-managers"
NODE = {name: shutil.which(name) for name in ("node", "npm")}
LINKER = {name: shutil.which(name) for name in ("cc", "ld", "as")}
HELPERS = {name: shutil.which(name) for name in ("dirname", "uname", "mktemp")}
RUST = Path(os.popen("rustc --print sysroot 2>/dev/null").read().strip() or "/nonexistent", "bin")
UNITTEST = "python -m unittest"


def javascript(names, url, *, member=""):
    tests = "".join(
        f'test("{name}", () => assert.equal(require("{name}").word, "good"));\n' for name in names
    )
    package = {"name": "calc", "version": "1.0.0", "private": True, "scripts": {"test": "node --test"}}
    needs = {"dependencies": dict.fromkeys(names, "^1.0.0")}
    files = {
        "package.json": package | ({"workspaces": [member]} if member else needs),
        **({f"{member}/package.json": {"name": "member", "version": "1.0.0"} | needs} if member else {}),
    }
    return {name: json.dumps(each, indent=2) + "\n" for name, each in files.items()} | {
        str(
            Path(member, "all.test.js")
        ): f'const {{ test }} = require("node:test"), assert = require("assert");\n{tests}'
    }


def python_tests(names):
    tests = "".join(
        f"    def test_{name}(self): self.assertEqual(__import__('{name}').word, 'good')\n" for name in names
    )
    return {"test_all.py": f"import unittest\n\nclass Words(unittest.TestCase):\n{tests}"}


def uv(names, url):
    head = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.11"\n'
    ranges = json.dumps([f"{name}>=1,<2" for name in names])
    return python_tests(names) | {
        "pyproject.toml": head.format("calc") + '[tool.uv.workspace]\nmembers = ["member"]\n',
        "member/pyproject.toml": head.format("member") + f"[dependency-groups]\ndev = {ranges}\n",
    }


def poetry(names, url):
    ranges = "".join(f'{name} = "^1.0"\n' for name in names)
    source = f'[[tool.poetry.source]]\nname = "own"\nurl = "{url}/simple/"\n'
    manifest = f'[tool.poetry]\npackage-mode = false\n{source}[tool.poetry.dependencies]\npython = "^3.11"\n'
    return python_tests(names) | {"pyproject.toml": manifest + ranges}


def pinned(names, url):
    return python_tests(names) | {"requirements.txt": "".join(f"{name}==1.0.0  # why\n" for name in names)}


def compiled(names, url):
    return python_tests(names) | {"requirements.in": "".join(f"{name}<2\n" for name in names)}


def pnpm(names, url):
    return javascript(names, url, member="member") | {"pnpm-workspace.yaml": "packages: [member]\n"}


def yarn(names, url):
    return javascript(names, url) | {".yarnrc": f'registry "{url}/npm/"\ndisable-self-update-check true\n'}


def berry(names, url):
    return javascript(names, url) | {".yarnrc.yml": "nodeLinker: node-modules\nenableMirror: false\n"}


def cargo(names, url):
    ranges = "".join(f'{name} = {{ version = "1", registry = "local" }}\n' for name in names)
    return {
        "Cargo.toml": f'[package]\nname = "calc"\nedition = "2021"\n[dependencies]\n{ranges}',
        "src/lib.rs": "".join(f'#[test] fn {n}() {{ assert_eq!({n}::WORD, "good") }}\n' for n in names),
    }


def go(names, url):
    imports = "".join(f'import "{GO_MODULES}/{name}"\n' for name in names)
    tests = "".join(
        f'func Test_{n}(t *testing.T) {{ if {n}.Word != "good" {{ t.Fatal({n}.Word) }} }}\n' for n in names
    )
    return {
        "go.mod": "module calc\n\ngo 1.20\n",
        "all_test.go": f'package calc\nimport "testing"\n{imports}{tests}',
    }


@dataclass
class Project:
    files: object
    programs: dict
    lock: str
    # What its user ran to lock it.
    locking: str
    # Of the automation. Python's detected commands would want pytest, which the registry lacks.
    fields: dict = field(default_factory=dict)

    def link_programs(self, folder):
        for name, program in (HELPERS | self.programs).items():
            need(program and Path(program).exists(), f"{name} (`make test`)")
            if not (link := Path(folder, name)).exists():
                link.symlink_to(program)

    def commit_to(self, repo, registry, names, *, environment=None, more_files=None):
        """Publishes 1.0.0 of each package, and commits a project that has locked those."""
        self.link_programs((environment or os.environ)["PATH"])
        for name in names:
            registry.publish(name, "1.0.0")
        ignored = {".gitignore": "node_modules/\n.venv/\n.yarn/\ntarget/\n__pycache__/\n"}
        for name, text in (self.files(names, registry.url) | ignored | (more_files or {})).items():
            (repo / name).parent.mkdir(exist_ok=True)
            (repo / name).write_text(text)
        subprocess.run(
            self.locking, shell=True, cwd=repo, env=environment, check=True, stdout=subprocess.DEVNULL
        )
        git(repo, "add", "--all")
        git(repo, "commit", "--quiet", "--message", "Lock the dependencies")


def _python(setup):
    return {"setup_command": setup, "check_command": UNITTEST}


UV = {"uv": TOOLS / "bin/uv"}
WITH_UV = _python("uv venv --allow-existing && uv pip install -r requirements.txt")
PROJECTS = {
    "npm": Project(javascript, NODE, "package-lock.json", "npm install"),
    "pnpm": Project(
        pnpm, NODE | {"pnpm": TOOLS / "node_modules/.bin/pnpm"}, "pnpm-lock.yaml", "pnpm install"
    ),
    "yarn": Project(
        yarn,
        NODE | {"yarn": TOOLS / "node_modules/yarn/bin/yarn.js"},
        "yarn.lock",
        "yarn --cache-folder ~/yarn",
    ),
    "berry": Project(
        berry, NODE | {"yarn": TOOLS / "node_modules/berry/bin/yarn.js"}, "yarn.lock", "yarn --no-immutable"
    ),
    "uv": Project(uv, UV, "uv.lock", "uv lock", _python("uv sync --frozen --all-packages")),
    "poetry": Project(
        poetry,
        {"poetry": TOOLS / "poetry/bin/poetry"},
        "poetry.lock",
        "poetry lock",
        _python("poetry install"),
    ),
    "pinned": Project(pinned, UV, "requirements.txt", "true", WITH_UV),
    "pinned-with-pip": Project(
        pinned,
        {},
        "requirements.txt",
        "true",
        _python("python3 -m venv .venv && pip install -r requirements.txt"),
    ),
    "compiled": Project(
        compiled,
        UV,
        "requirements.txt",
        "uv pip compile --generate-hashes requirements.in -o requirements.txt",
        WITH_UV,
    ),
    "cargo": Project(
        cargo,
        LINKER | {name: RUST / name for name in ("cargo", "rustc", "rustdoc")},
        "Cargo.lock",
        "cargo generate-lockfile",
    ),
    "go": Project(go, {"go": shutil.which("go")}, "go.mod", "go mod tidy"),
}
