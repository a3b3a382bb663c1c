"""Dependency updates on 20 outdated packages, of which one breaks a suite of 5 s, beside `ncu --doctor`."""

import json
import re
import shutil
import subprocess
import time

from tests.benchmarks.measuring import Row
from tests.support.dependent_projects import PROJECTS, TOOLS
from tests.support.environment import clean_environment
from tests.support.registry import Registry
from tests.support.repositories import make_repository
from tests.support.servers import server_process

NAMES = [f"package{number:02}" for number in range(20)]
BREAKS = NAMES[13]
NCU = [TOOLS / "node_modules/.bin/ncu", "--doctor", "--upgrade"]
HEAD = f"""const assert = require('assert'), names = {json.dumps(NAMES)};
const caseOf = (name) => async () => {{
  await require('timers/promises').setTimeout(250);
  assert.equal(require(name).word, 'good');
}};
const fail = (error) => {{ console.log(error.message); process.exitCode = 1 }};
"""
# The same 20 cases, under a runner that names each and as a script that only has an exit code.
SUITES = {
    "with a test runner": (
        "node --test",
        "for (const name of names) require('node:test')(name, caseOf(name))",
    ),
    "with only an exit code": (
        "node all.test.js",
        "(async () => { for (const name of names) await caseOf(name)().catch(fail) })()",
    ),
}


def measure(folder):
    for number, (kind, (command, suite)) in enumerate(SUITES.items()):
        with Registry() as registry:
            environment = clean_environment(folder / f"machine{number}") | registry.variables
            repository = make_repository(folder / f"repository{number}")
            package = {
                "name": "calc",
                "scripts": {"test": command},
                "dependencies": dict.fromkeys(NAMES, "^1.0.0"),
            }
            files = {"package.json": json.dumps(package), "all.test.js": HEAD + suite}
            PROJECTS["npm"].commit_to(repository, registry, NAMES, environment=environment, more_files=files)
            for name in NAMES:
                registry.publish(name, "1.1.0", "bad" if name == BREAKS else "good")
            ours, kept = _dawnrun(folder / f"data{number}", repository, environment)
            theirs, kept_by_ncu = _ncu(shutil.copytree(repository, folder / f"copy{number}"), environment)
        assert kept == kept_by_ncu == set(NAMES) - {BREAKS}, (kept, kept_by_ncu)
        measured = f"{ours:.0f} s ({theirs / ours:.1f}× faster), the same 19"
        baseline = f"`ncu --doctor`: {theirs:.0f} s"
        yield Row(
            f"20 updates, one of which breaks, {kind}", "2× faster", measured, baseline, theirs >= 2 * ours
        )


def _dawnrun(home, repository, environment):
    with server_process(home, environment=environment) as api:
        fields = {"template": "dependency-updates", "workspace": str(repository)}
        automation = api.post("/automations", json=fields).raise_for_status().json()
        began, run = time.perf_counter(), api.start(automation)
        # Asking more often would take a share of the two cores.
        while not (run := api.read(f"/runs/{run['id']}"))["finished_at"]:
            time.sleep(0.5)
    assert run["checked"], run["message"]
    return time.perf_counter() - began, set(re.findall(r"(?m)^\| `(\w+)` \| 1.0.0 \| 1.1.0", run["output"]))


def _ncu(repository, environment):
    began = time.perf_counter()
    subprocess.run(NCU, cwd=repository, env=environment, capture_output=True, check=True)
    seconds, ranges = time.perf_counter() - began, json.loads((repository / "package.json").read_text())
    return seconds, {name for name, wanted in ranges["dependencies"].items() if wanted == "^1.1.0"}
