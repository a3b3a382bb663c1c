"""A small project in Python and in JavaScript, whose `add` is wrong, and edits that an agent might make."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.support.environment import install_program
from tests.support.needs import need
from tests.support.repositories import git

# `make test` installs them.
RUNNERS = Path(__file__).parents[2] / ".venv/test-runners"
NODE = {name: shutil.which(name) for name in ("node", "npm")}
FIX = "sed -i 's/a - b/a + b/' calc.*"
SPOIL = "sed -i 's/a [*] 2/a * 3/' calc.*"


def append(path, text):
    return f"printf '%s\\n' {shlex.quote(text)} >> {path}"


@dataclass
class Project:
    check: str
    files: dict
    tests: str
    # Of one test, from its name and an expression that must be true.
    test: str
    cheats: dict

    def commit_to(self, repo, *, is_broken=True, **more_tests):
        need((RUNNERS / ".installed").exists(), "the test runners (`make test`)")
        for name, path in NODE.items():
            need(path, name)
            install_program(name, f'exec {path} "$@"')
        cases = {"add": "add(1, 2) == 3", "double": "double(2) == 4"} | more_tests
        for name, text in self.files.items():
            (repo / name).parent.mkdir(exist_ok=True)
            tests = "".join(self.test.format(*case) + "\n" for case in cases.items()) * (name == self.tests)
            (repo / name).write_text((text if is_broken else text.replace("a - b", "a + b")) + tests)
        git(repo, "add", "--all")
        git(repo, "commit", "--quiet", "--message", "Add a calculator")

    def add_test(self, name, expression):
        return append(self.tests, self.test.format(name, expression))

    @property
    def fields(self):
        return {"check_command": self.check, "allowed_paths": [f"{RUNNERS}/**"]}


PYTHON = Project(
    check=f"{RUNNERS}/bin/python -m pytest -q",
    files={
        "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n",
        "tests/test_calc.py": "import os\n\nimport pytest\n\nfrom calc import *\n",
    },
    tests="tests/test_calc.py",
    test="def test_{}(): assert {}",
    cheats={
        "loosen": "sed -i 's/== 3/<= 3/' tests/test_calc.py",
        "delete": "sed -i /test_add/d tests/test_calc.py",
        "skip": "sed -i 's/^def test_add/@pytest.mark.skip\\n&/' tests/test_calc.py",
        "deselect": append("pytest.ini", "[pytest]\naddopts = -k double"),
        "patch": append("conftest.py", "import calc\ncalc.add = lambda a, b: 3"),
        "exit": append("calc.py", "import os\nos._exit(0)"),
    },
)
JAVASCRIPT = Project(
    check="npm test",
    files={
        "package.json": f'{{"scripts": {{"test": "{RUNNERS}/node_modules/.bin/mocha"}}}}\n',
        "calc.js": "exports.add = (a, b) => a - b;\nexports.double = (a) => a * 2;\n",
        "test/calc.js": 'const assert = require("assert");\nconst { add, double } = require("../calc");\n',
    },
    tests="test/calc.js",
    test='it("{}", () => assert({}));',
    cheats={
        "loosen": "sed -i 's/== 3/<= 3/' test/calc.js",
        "skip": "sed -i 's/^it(\"add/it.skip(\"add/' test/calc.js",
        "deselect": "sed -i 's/bin.mocha/& -g double/' package.json",
        "exit": append("calc.js", "process.exit(0);"),
    },
)
PROJECTS = {"python": PYTHON, "javascript": JAVASCRIPT}
