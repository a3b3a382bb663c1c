"""Dependency updates as it comes, with the real package managers and a registry on loopback."""

import re
import shutil

import pytest

from app.inbox import fixing, triage
from app.maintenance import recovery
from app.runs import queue
from app.runs.review import actions
from app.store.tables import Change, Finding, Turn
from tests.support.dependent_projects import PROJECTS
from tests.support.fake_agent import script
from tests.support.registry import Registry
from tests.support.repositories import commit, git
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)

NPM = PROJECTS["npm"]
CANNOT_WAIT = ("yarn", "pinned-with-pip", "cargo", "go")
LISTS_NO_WIDER = ("pinned", "pinned-with-pip", "compiled", "go")


def sampled(name):
    """`make test` runs the commonest, and `make test-long` the others, where they are installed."""
    marks = [] if name in ("npm", "pnpm", "uv", "poetry", "pinned") else [pytest.mark.long]
    is_missing = name in ("cargo", "go") and not shutil.which(name)
    return pytest.param(name, marks=[*marks, pytest.mark.skipif(is_missing, reason=f"No {name}")])


@pytest.fixture
def registry(clean_machine, clock, monkeypatch):
    # Some package managers count the days by the real clock.
    with Registry() as registry:
        clock.jump_to(registry.now)
        for name, value in registry.variables.items():
            monkeypatch.setenv(name, value)
        yield registry


@pytest.fixture
def updates(registry, dawnrun, repo):
    dawnrun.seconds = 500

    def make(names, project=NPM, more_files=None, **fields):
        project.commit_to(repo, registry, names, more_files=more_files)
        return dawnrun.from_template("dependency-updates", workspace=str(repo), **project.fields | fields)

    return make


def table(run):
    return dict(re.findall(r"(?m)^\| `(?:.*/)?(\w+)` \| \S+ \| (\S+)", run.output or ""))


def findings(dawnrun, state="open"):
    found = (each for each in dawnrun.all(Finding) if each.state == state)
    return {re.sub(r"update:(.*/)?", "", each.key): each for each in found}


def steps(dawnrun, run, step):
    return [each.data["command"] for each in dawnrun.blocks(run, "step") if each.data["step"] == step]


def fix(dawnrun, finding):
    return dawnrun.finish(fixing.start(dawnrun.ctx, finding.id).run)


@pytest.mark.parametrize("tool", list(map(sampled, PROJECTS)))
def test_what_passes_is_one_checked_change_and_the_rest_are_findings(dawnrun, registry, updates, tool):
    project = PROJECTS[tool]
    automation = updates(["fine", "breaks", "young", "major"], project)
    registry.publish("fine", "1.1.0")
    registry.publish("breaks", "1.1.0", "bad")
    registry.publish("young", "1.1.0", days_ago=2)
    registry.publish("major", "2.0.0")

    run = dawnrun.run_now(automation)

    assert (run.status, run.checked, run.warnings) == ("completed", True, None), run.message
    assert table(run) == {
        "fine": "1.1.0",
        **({"young": "1.1.0"} if tool in CANNOT_WAIT else {}),
        # A pin is no range.
        **({"major": "2.0.0"} if "pinned" in tool else {}),
    }
    assert ("are not passed over" in run.output) == (tool in CANNOT_WAIT)
    assert set(dawnrun.changed_files(run)) - {"go.sum"} == {project.lock}
    assert not re.search(rb"exclude.newer|elease.?[aA]ge|upgrade", dawnrun.change(run).patch)
    found = findings(dawnrun)
    broken = found.pop("breaks@1.1.0")
    assert re.search(r"breaks 1.1.0 breaks \S*.*breaks$", broken.title) and "bad" in broken.body
    assert [(key, each.severity) for key, each in found.items()] == [("major@2.0.0", "low")] * (
        tool not in LISTS_NO_WIDER
    )
    for finding in found.values():
        fixed = fix(dawnrun, finding)
        assert (fixed.checked, table(fixed), fixed.session_id) == (True, {"major": "2.0.0"}, None), (
            fixed.message
        )
        assert len(dawnrun.changed_files(fixed)) == 2


def test_with_nothing_broken_the_check_runs_twice_and_with_nothing_new_never(dawnrun, registry, updates):
    automation = updates(["one", "two"])
    idle = dawnrun.run_now(automation)
    registry.publish("one", "1.1.0")
    registry.publish("two", "1.0.1")

    run = dawnrun.run_now(automation)

    assert (idle.status, idle.unread_since, steps(dawnrun, idle, "check")) == ("completed", None, [])
    assert (run.output.splitlines()[0], steps(dawnrun, run, "check")) == (
        "Update 2 dependencies",
        ["npm test"] * 2,
    )
    assert sum("npm update" in each for each in steps(dawnrun, run, "update")) == 1


def test_a_dismissed_version_is_held_back_and_a_newer_one_is_news(dawnrun, registry, updates, repo):
    automation = updates(["breaks"])
    registry.publish("breaks", "1.1.0", "bad")
    first = dawnrun.run_now(automation)
    triage.act(dawnrun.ctx, triage.Action.DISMISS, [f"finding:{findings(dawnrun)['breaks@1.1.0'].id}"])
    commit(repo, "all.test.js", "")

    held = dawnrun.run_now(automation)
    git(repo, "revert", "--no-edit", "HEAD")
    registry.publish("breaks", "1.2.0", "worse")
    newer = dawnrun.run_now(automation)

    assert [dawnrun.change(run) for run in (first, held, newer)] == [None] * 3
    assert (held.unread_since, steps(dawnrun, held, "check")) == (None, [])
    assert newer.unread_since and list(findings(dawnrun)) == ["breaks@1.2.0"]


def test_fix_this_starts_an_agent_for_an_update_that_fails(dawnrun, registry, updates):
    mend = {"run": "echo \"exports.word = require('breaks').word.replace('new', 'good')\" > word.js"}
    files = {
        "word.js": "exports.word = require('breaks').word",
        "all.test.js": "require('node:test')('word', () => "
        "require('assert').equal(require('./word').word, 'good'))",
        "steps": script(mend, {"say": "Follow the new word"}),
    }
    automation = updates(["breaks"], more_files=files)
    registry.publish("breaks", "1.1.0", "new")
    dawnrun.run_now(automation)
    finding = findings(dawnrun)["breaks@1.1.0"]
    agents = dawnrun.ctx.settings.agents
    fake = agents.pop("fake")
    alone = fix(dawnrun, finding)
    assert "breaks all.test.js > word, and no agent is ready" in alone.message and not dawnrun.change(alone)
    fixer = type("Fixer", (), {"id": alone.automation_id})
    dawnrun.edit(fixer, env={"FAKE_AGENT_STEPS": "steps"}, review_turn=False)
    agents["fake"] = fake

    run = fix(dawnrun, finding)

    assert (run.checked, dawnrun.changed_files(run)) == (True, ["package-lock.json", "word.js"]), run.message
    assert "'new' == 'good'" in dawnrun.text(run, "context")
    assert [each.cause for each in dawnrun.all(Turn, Turn.run_id == run.id)] == ["first"]


@pytest.fixture
def breaking(dawnrun, registry, updates):
    """Returns the finding of an update that breaks a test, whose fixer takes these steps."""

    def make(*steps):
        files = {"steps": script(*steps)}
        automation = updates(["breaks"], PROJECTS["uv"], files, env={"FAKE_AGENT_STEPS": "steps"})
        registry.publish("breaks", "1.1.0", "bad")
        dawnrun.run_now(automation)
        return findings(dawnrun)["breaks@1.1.0"]

    return make


def test_an_update_whose_agent_fails_shows_what_it_breaks(dawnrun, breaking):
    run = fix(dawnrun, breaking({"exit": 1}))

    assert (run.status, run.checked, run.evidence) == ("failed", False, "Mends 0, breaks 1.")


def test_going_back_to_the_old_version_is_no_fix(dawnrun, breaking):
    run = fix(dawnrun, breaking({"run": "git checkout uv.lock; touch note"}, {"say": "Stay behind."}))

    assert (run.status, run.checked, run.evidence) == ("failed", False, None)
    assert "no longer updates breaks to 1.1.0" in run.message


def test_the_base_is_not_blamed_for_an_update_that_was_refused(dawnrun, breaking):
    finding = breaking({"say": "I cannot mend it."})
    actions.discard(dawnrun.ctx, fix(dawnrun, finding).id)

    run = fix(dawnrun, finding)

    assert (run.status, dawnrun.change(run)) == ("completed", None), run.message
    assert "was refused" in run.output


def test_the_update_of_fix_this_is_made_afresh_when_the_lock_file_moves(dawnrun, registry, updates):
    automation = updates(["one", "major"], PROJECTS["uv"])
    registry.publish("one", "1.1.0")
    registry.publish("major", "2.0.0")
    weekly = dawnrun.run_now(automation)
    first = fix(dawnrun, findings(dawnrun)["major@2.0.0"])
    actions.merge_if_current(dawnrun.ctx, weekly.id)

    dawnrun.do_upkeep()

    afresh = dawnrun.runs()[-1]
    assert (dawnrun.change(first).state, afresh.checked, afresh.session_id) == ("obsolete", True, None)
    assert actions.merge_if_current(dawnrun.ctx, afresh.id) and not findings(dawnrun)


def test_a_project_with_no_tests_gets_its_updates_but_is_not_checked(dawnrun, registry, updates):
    automation = updates(["one"], check_command=None)
    registry.publish("one", "1.1.0")

    run = dawnrun.run_now(automation)

    assert (run.status, run.checked, table(run)) == ("completed", False, {"one": "1.1.0"})
    assert run.output.startswith("Update one to 1.1.0\n") and "no test has run" in run.output


def test_a_new_versions_install_script_cannot_write_the_cache_of_trusted_setup(dawnrun, registry, updates):
    automation = updates(["one"], check_command="test ! -e node_modules/one/new -o -e ~/was-here")
    registry.publish("one", "1.1.0", scripts={"install": "touch new ~/was-here"}, hasInstallScript=True)

    run = dawnrun.run_now(automation)

    assert run.checked and (dawnrun.worktree(run) / "node_modules/one/new").exists()
    assert list(dawnrun.ctx.folder.setup_caches.glob("*/home/was-here")) == []


def test_uv_keeps_a_young_version_that_is_locked_already(dawnrun, registry, updates):
    registry.publish("young", "1.1.0", days_ago=1)
    automation = updates(["one", "young"], PROJECTS["uv"])
    registry.publish("one", "1.1.0")

    assert table(dawnrun.run_now(automation)) == {"one": "1.1.0"}


def test_an_index_that_gives_no_dates_is_used_all_the_same(dawnrun, registry, updates):
    registry.tells_times = False
    automation = updates(["one"], PROJECTS["uv"])
    registry.publish("one", "1.1.0")

    run = dawnrun.run_now(automation)

    assert table(run) == {"one": "1.1.0"} and "For uv.lock, releases younger" in run.output


def test_a_check_that_fails_on_the_base_without_names_blames_no_update(dawnrun, registry, updates):
    automation = updates(["one"], check_command="exit 1")
    registry.publish("one", "1.1.0")

    run = dawnrun.run_now(automation)

    assert (run.reason, dawnrun.change(run), findings(dawnrun)) == ("check_failed", None, {})


def test_one_update_is_open_at_a_time_and_a_discarded_one_stays_away(dawnrun, registry, updates, repo):
    def states():
        return [change.state for change in dawnrun.all(Change)]

    automation = updates(["one", "two"], PROJECTS["uv"], enabled=True)
    registry.publish("one", "1.1.0")
    dawnrun.run_now(automation)
    manifest = (repo / "pyproject.toml").read_text()
    tip = commit(repo, "pyproject.toml", f"{manifest}# Edited.\n")

    dawnrun.do_upkeep()
    assert (states(), dawnrun.runs()[-1].base_commit) == (["obsolete", "awaiting_review"], tip)

    registry.publish("two", "1.1.0")
    newest = dawnrun.run_now(automation)
    assert states() == ["obsolete", "obsolete", "awaiting_review"]

    actions.discard(dawnrun.ctx, newest.id)
    commit(repo, "other")
    dawnrun.run_now(automation)
    assert states() == ["obsolete", "obsolete", "discarded"]


@pytest.mark.parametrize("ending", ["stop", "restart"])
def test_an_update_that_is_cut_short_is_undone_and_a_restart_tries_again(
    dawnrun, registry, updates, signals, ending
):
    hangs = f"if grep -q 1.1.0 uv.lock && mkdir {signals}/once; then sleep 600; fi"
    automation = updates(["one"], PROJECTS["uv"], check_command=hangs, allowed_paths=[str(signals)])
    registry.publish("one", "1.1.0")
    run = dawnrun.start(automation)
    eventually((signals / "once").exists, seconds=300)

    if ending == "stop":
        queue.stop(dawnrun.ctx, run.id)
    else:
        dawnrun.host.close(recovery.interrupted_failure())
        dawnrun.restart()

    run = dawnrun.finish(run)
    expected = ("cancelled", False) if ending == "stop" else ("completed", True)
    assert (run.status, bool(dawnrun.change(run))) == expected, run.message


def test_a_project_with_no_lock_file_is_told_so(dawnrun, repo):
    run = dawnrun.run_now(dawnrun.from_template("dependency-updates", workspace=str(repo)))

    assert run.status == "failed" and "no lock file" in run.message
