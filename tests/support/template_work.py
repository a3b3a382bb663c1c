"""A small npm project on the fake GitHub, and what an agent does there for each built-in template."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from app.automations import templates
from tests.support.github.driving import put_on_github
from tests.support.needs import need
from tests.support.repositories import commit

# Those that give an agent one task. The others have tests of their own.
TEMPLATES = {
    each.key: each for each in templates.built_in() if not {"agent", "attempts"} & set(each.settings)
}
NPM = shutil.which("npm")
TOOL_ARGUMENTS = {
    "read_github": {"path": "issues?state=open"},
    "save_notes": {"notes": "Seen once"},
    "nothing_to_report": {},
    "report_finding": {"key": "index.js:add", "severity": "high", "title": "add subtracts"},
    "resolve_finding": {"key": "index.js:add", "reason": "It was a mistake."},
}
NOT_COMMANDS = ("path:line", "fix")
HISTORY = {
    "git log $DAWNRUN_COMMIT_RANGE; for c in $(git rev-list HEAD); do git -C . show $c; done": "Add the sum",
    "git status --short && git diff && git blame index.js && grep -rn exports index.js": "1:exports.add",
}
FIXERS = ("nightly-fix", "fix-failed-ci")
CHANGED = {"documentation-drift": ["README.md"], **{key: ["index.js"] for key in FIXERS}}
# What each prompt describes without naming a command, and what that must print.
DESCRIBED = {
    "dependency-audit": {"npm outdated; npm audit": "found 0 vulnerabilities"},
    "bug-hunt": {
        "echo \"console.log('shown:', require('.').add(2, 3))\" > show.js && node show.js": "shown: -1"
    },
    "documentation-drift": {"sed -i 's/Prints/Returns/' README.md && cat README.md": "Returns the sum"},
    "flaky-tests": {
        "for n in 1 2; do npm test; done 2>&1 | grep -c '^sum is' | sed 's/^/runs: /'": "runs: 2"
    },
    **{key: {"sed -i 's/a - b/a + b/' index.js && npm test": "sum is 5"} for key in FIXERS},
}
TEST = "const sum = require('.').add(2, 3); console.log('sum is', sum); process.exit(sum - 5)\n"


@dataclass
class Work:
    commands: list[str]
    # Dawnrun's own, with their arguments.
    tools: dict[str, dict]
    # What the commands and tools must have answered.
    expected: list[str]


def work_for(key):
    """An audit tool that this machine lacks is asked for all the same, and is then not found."""
    named = dict.fromkeys(re.findall(r"`([^`]+)`", TEMPLATES[key].blueprint.prompt))
    tools = {name: TOOL_ARGUMENTS[name] for name in named if name in TOOL_ARGUMENTS}
    commands = [
        "gh auth status" if name == "gh" else name for name in named if name not in (*tools, *NOT_COMMANDS)
    ]
    described = HISTORY | DESCRIBED.get(key, {})
    expected = [*described.values(), *(["The dial is slow"] if "read_github" in tools else [])]
    return Work([*commands, *described], tools, expected)


def prepare(repo, hub, monkeypatch):
    """Call it once PATH is the test's own."""
    need(NPM, "npm")
    Path(os.environ["PATH"], "npm").symlink_to(NPM)
    monkeypatch.setenv("npm_config_offline", "true")
    monkeypatch.setenv("npm_config_update_notifier", "false")
    package = {"name": "calc", "version": "1.0.0"}
    commit(repo, "package.json", json.dumps(package | {"scripts": {"test": "node test.js"}}))
    commit(repo, "package-lock.json", json.dumps(package | {"lockfileVersion": 3, "packages": {"": package}}))
    commit(repo, "test.js", TEST)
    commit(repo, "README.md", "Prints the sum.\n")
    commit(repo, "index.js", "exports.add = (a, b) => a - b\n", "Add the sum")
    put_on_github(repo, widgets := hub.repo("acme/widgets"))
    widgets.open_issue("The dial is slow")


def run_template(dawnrun, key, repo, **fields):
    if key == "documentation-drift":
        # The project's test fails and names nothing, which would make a correction amber.
        fields["check_command"] = "node --check index.js"
    return dawnrun.run_now(dawnrun.from_template(key, workspace=str(repo), **fields))


def assert_unhindered(dawnrun, key, run):
    outcome = (run.status, run.refusals, run.warnings)
    assert outcome == ("completed", None, None), (key, outcome, run.message)
    assert run.definition.is_sandboxed, key
    assert dawnrun.changed_files(run) == CHANGED.get(key, [])
