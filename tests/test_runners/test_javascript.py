"""The real Jest, Vitest, Mocha and node:test."""

import json
import re

import pytest

from app.core.text.terminal import plain

COMMANDS = {"jest": "jest", "vitest": "vitest run --globals", "mocha": "mocha", "node": "node --test"}
SUITE = """
    const assert = require("assert");
    describe("sums", () => {
      it("good", () => {});
      it("twice", () => {});
      it("twice", () => assert.strictEqual(1 + 1, 3));
      it.skip("later", () => {});
    });
"""
OUTCOMES = {
    "test/a.test.js > sums > good": "passed",
    "test/a.test.js > sums > later": "skipped",
    "test/a.test.js > sums > twice": "passed",
    "test/a.test.js > sums > twice (2)": "failed",
}
ONE = 'it("one", () => {});'
each_runner = pytest.mark.parametrize("runner", COMMANDS)


@pytest.fixture(autouse=True)
def node(project, installed):
    project.needs("node", "npm")
    project.write({"package.json": "{}"})


def source(runner, text):
    return ('const { describe, it } = require("node:test");' if runner == "node" else "") + text


def gist(output):
    """The lines without times and stack frames, in an order that does not depend on timing."""
    lines = [
        line for line in plain(output).splitlines() if not re.search(r"^\s*(at )?\S.*:\d+:\d+\)? ?\{?$", line)
    ]
    return sorted(
        filter(
            None,
            (re.sub(r"[\d.:]+ ?m?s\b.*|(?i:duration|start at).*", "", each).strip(" (") for each in lines),
        )
    )


@each_runner
def test_each_test_is_read_behind_npm_test_and_the_output_stays(project, runner):
    package = json.dumps({"scripts": {"test": f"NODE_OPTIONS=--no-deprecation {COMMANDS[runner]}"}})
    project.write({"package.json": package, "test/a.test.js": source(runner, SUITE)})
    usual, files = project.run("npm test"), project.files()

    checked = project.check("npm test")

    assert (checked.outcomes, checked.report.runs, checked.report.cut_short) == (OUTCOMES, 1, False)
    assert (checked.exit_code, gist(checked.output)) == (usual.returncode, gist(usual.stdout))
    assert project.files() == files
    bad = checked.report.tests["test/a.test.js > sums > twice (2)"]
    assert (bad.file, "3" in bad.error, "\x1b" in bad.error) == ("test/a.test.js", True, False)


@each_runner
def test_only_the_named_tests_files_run_and_one_that_does_not_load_fails(project, runner):
    project.write({f"test/{name}.test.js": source(runner, ONE) for name in "ab"})
    project.write({"test/c.test.js": source(runner, 'require("./absent")')})

    named = project.check(COMMANDS[runner], only=["test/b.test.js > one", "tests/test_a.py::test_a"])
    broken = project.check(COMMANDS[runner], only=["test/c.test.js"])

    assert named.outcomes == {"test/b.test.js > one": "passed"}
    assert broken.outcomes == {"test/c.test.js": "failed"}
    assert "absent" in broken.report.tests["test/c.test.js"].error
    assert not broken.report.tests["test/c.test.js"].is_test


@pytest.mark.parametrize("command", ["jest --bail -i", "vitest run --globals --bail 1", "mocha --bail"])
def test_no_failure_hides_another_tests_result(project, command):
    project.write({f"test/{name}.test.js": f'it("bad", () => absent());{ONE}' for name in "ab"})

    checked = project.check(command)

    assert (checked.exit_code > 0, len(checked.outcomes), checked.report.cut_short) == (True, 4, False)


@each_runner
def test_runners_that_tests_start_are_not_recorded(project, runner):
    outer = 'it("outer", () => { require("child_process").spawnSync("node", ["inner.js"]) });'
    project.write({"test/a.test.js": source(runner, outer), "inner.js": source("node", ONE)})

    assert project.check(COMMANDS[runner]).outcomes == {"test/a.test.js > outer": "passed"}


OWN_VITEST = """
    const outputFile = `${process.env.DAWNRUN_REPORTS}/a.xml`;
    export default { test: { reporters: [["junit", { outputFile }], "tap"] } };
"""


@pytest.mark.parametrize(
    ("runner", "options", "files", "sign"),
    [
        (
            "jest",
            "",
            {
                "package.json": '{"jest": {"reporters": ["./own.js"]}}',
                "own.js": "module.exports = class { onRunComplete() { console.log('ours') } }",
            },
            "ours",
        ),
        ("vitest", "", {"vitest.config.mjs": OWN_VITEST}, "TAP version"),
        ("mocha", "--reporter tap --parallel --jobs 2", {}, "not ok"),
        ("node", "--test-reporter=junit", {}, "<testsuites>"),
    ],
    ids=COMMANDS,
)
def test_the_projects_own_reporters_keep_working(project, runner, options, files, sign):
    project.write({"test/a.test.js": source(runner, SUITE)} | files)

    checked = project.check(f"{COMMANDS[runner]} {options}")

    assert (checked.outcomes, sign in checked.output) == (OUTCOMES, True)


def test_a_workspaces_members_each_have_their_runner(project):
    project.write({"package.json": '{"workspaces": ["libs/*"]}'})
    for runner in ("mocha", "node"):
        package = json.dumps({"name": runner, "scripts": {"test": COMMANDS[runner]}})
        project.write(
            {f"libs/{runner}/package.json": package, f"libs/{runner}/test/a.js": source(runner, ONE)}
        )

    checked = project.check("npm test --workspaces")

    assert sorted(checked.outcomes) == ["libs/mocha/test/a.js > one", "libs/node/test/a.js > one"]
    assert checked.report.runs == 2


def test_a_jest_that_has_nothing_to_run_is_not_cut_short(project):
    project.write({"a.test.js": ONE})

    report = project.check("jest --passWithNoTests absent && jest").report

    assert (list(report.tests), report.runs, report.cut_short) == (["a.test.js > one"], 2, False)


def test_a_node_test_that_is_run_directly_is_read(project):
    project.write({"test/a.test.js": source("node", SUITE)})

    checked = project.check("node test/a.test.js")

    assert (checked.outcomes, checked.report.cut_short) == (OUTCOMES, False)


def test_an_error_outside_any_test_fails_under_vitest(project):
    late = 'it("one", () => { Promise.reject("late"); return new Promise((go) => setTimeout(go, 20)) });'
    project.write({"a.test.js": late})

    assert project.check(COMMANDS["vitest"]).outcomes == {
        "Unhandled error": "failed",
        "a.test.js > one": "passed",
    }
