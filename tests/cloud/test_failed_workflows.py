"""The event workflow_failed, and where its runs start."""

import json

import pytest

from app.core.problems import Invalid
from app.runs.review import actions as review
from app.store.tables import QueuedEvent
from app.workspaces.repository import Repository
from tests.support.fake_agent import script
from tests.support.github.driving import handle_events, on, poll, put_on_github
from tests.support.github.workflow_routes import Storage
from tests.support.repositories import clone, commit, git

LOG = "noise\n" * 50_000 + "\x1b[31mFAILED\x1b[0m test_dial\n##[error]Exit code 1.\nPost job cleanup."


@pytest.fixture(autouse=True)
def storage(hub):
    with Storage() as hub.storage:
        yield hub.storage


def queued(dawnrun):
    poll(dawnrun)
    return [each.event for each in dawnrun.all(QueuedEvent)]


def test_a_failure_starts_one_run_with_the_end_of_the_failed_jobs_log(dawnrun, widgets, storage):
    widgets.fail_workflow()
    dawnrun.create('cat "$DAWNRUN_EVENT_FILE"', enabled=True, trigger=on("workflow_failed"))
    widgets.fail_workflow(log=LOG)

    handle_events(dawnrun)
    [run] = handle_events(dawnrun)

    [job] = json.loads(run.output)["workflow"]["jobs"]
    assert (job["name"], job["failed_steps"]) == ("test", ["Run the tests"])
    assert job["log"].endswith("noise\nFAILED test_dial\n##[error]Exit code 1.")
    assert (len(job["log"]), storage.authorizations) == (6001, [None])


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        ({}, ["CI failed on main", "Docs failed on main"]),
        ({"branches": ["*"], "workflows": ["ci"]}, ["CI failed on main", "CI failed on release/2"]),
        ({"workflows": ["docs.yml"]}, ["Docs failed on main"]),
    ],
)
def test_only_chosen_branches_count_and_never_a_fork_or_a_runs_own_branch(dawnrun, widgets, filters, wanted):
    dawnrun.create(enabled=True, trigger=on("workflow_failed", **filters))
    widgets.fail_workflow(by="github-merge-queue[bot]")
    widgets.fail_workflow(name="Docs")
    widgets.fail_workflow(branch="release/2")
    widgets.fail_workflow(cause="pull_request", fork=True)
    widgets.fail_workflow(cause="issue_comment", by="stranger")
    widgets.fail_workflow(branch="dawnrun/fix-failed-ci-7")

    assert [event.in_words() for event in queued(dawnrun)] == wanted


def test_a_long_run_and_a_second_attempt_are_found_behind_newer_failures(dawnrun, hub, widgets):
    dawnrun.create(enabled=True, trigger=on("workflow_failed"))
    began = hub.stamp()
    hub.wait(hours=2)
    quick = widgets.fail_workflow(name="Quick")
    poll(dawnrun)
    hub.wait(hours=2)
    widgets.fail_workflow(name="Slow", began=began)
    quick |= {"run_attempt": 2, "updated_at": hub.stamp()}

    found = [(event.workflow.name, event.workflow.attempt) for event in queued(dawnrun)]

    assert found == [("Quick", 1), ("Slow", 1), ("Quick", 2)]


def test_a_run_that_fails_after_weeks_is_found_and_an_old_one_that_github_touches_is_not(
    dawnrun, hub, widgets
):
    old = widgets.fail_workflow(name="Old")
    hub.wait(days=20)
    dawnrun.create(enabled=True, trigger=on("workflow_failed"))
    widgets.fail_workflow(name="Approved at last", began=old["created_at"])
    old["updated_at"] = hub.stamp()

    assert [event.workflow.name for event in queued(dawnrun)] == ["Approved at last"]


def test_an_outage_delays_the_event_and_an_expired_log_does_not(dawnrun, hub, widgets):
    dawnrun.create(enabled=True, trigger=on("workflow_failed"))
    widgets.fail_workflow()
    hub.fail(503, "/logs")
    hub.fail(410, "/logs")

    assert queued(dawnrun) == []
    [event] = queued(dawnrun)
    assert event.workflow.jobs[0].log.startswith("The log could not be read.")


class TestTheTemplate:
    @pytest.fixture
    def colleague(self, widgets, repo, tmp_path):
        return clone(put_on_github(repo, widgets), tmp_path / "colleague")

    def create(self, dawnrun, repo, **fields):
        steps = script({"write": "fix.txt", "text": "fixed"}, {"say": "Fixed."})
        given = {"workspace": str(repo), "agent": "fake", "prompt": steps, "enabled": True} | fields
        return dawnrun.from_template("fix-failed-ci", **given)

    def test_it_starts_at_the_failing_commit_and_proposes_to_its_branch(
        self, dawnrun, widgets, repo, colleague
    ):
        git(colleague, "switch", "--create", "release/2")
        failing = commit(colleague, "broken.txt")
        commit(colleague, "later.txt")
        git(colleague, "push", "origin", "release/2")
        trigger = {"kind": "github", "events": ["workflow_failed"], "branches": ["release/*"]}
        check = "test -f broken.txt && test ! -f later.txt"
        self.create(dawnrun, repo, trigger=trigger, check_command=check, github_writes={"pull_request": True})
        workflow = widgets.fail_workflow(failing, branch="release/2", log="FAILED test_dial")

        [run] = handle_events(dawnrun)

        assert (run.status, run.checked, run.base_commit) == ("completed", True, failing), run.message
        assert "FAILED test_dial" in dawnrun.text(run, "context")
        assert widgets.pulls[1]["base"]["ref"] == "release/2"
        assert workflow["html_url"] in widgets.issues[1]["body"]

    def test_its_branch_is_fetched_once(self, dawnrun, widgets, repo, colleague, monkeypatch):
        fetches, fetching = [], Repository.fetching
        monkeypatch.setattr(Repository, "fetching", lambda self: fetches.append(self) or fetching(self))
        self.create(dawnrun, repo, check_command="true")
        widgets.fail_workflow(git(repo, "rev-parse", "HEAD"))

        assert ([run.status for run in handle_events(dawnrun)], len(fetches)) == (["completed"], 1)

    def test_a_commit_that_is_not_on_the_branch_is_never_checked_out(self, dawnrun, widgets, repo, colleague):
        from_a_fork = commit(colleague, "theirs.txt")
        git(colleague, "push", "origin", "HEAD:refs/pull/1/head")
        git(repo, "fetch", "origin", "refs/pull/1/head")
        self.create(dawnrun, repo)
        widgets.fail_workflow(from_a_fork)

        [run] = handle_events(dawnrun)

        assert (run.status, run.worktree, "no longer on main" in run.message) == ("skipped", None, True)

    def test_a_commits_workflows_get_one_run_even_if_one_is_late(self, dawnrun, widgets, repo, colleague):
        self.create(dawnrun, repo, check_command="true")
        failing = git(repo, "rev-parse", "HEAD")
        for name in ("CI", "Lint"):
            widgets.fail_workflow(failing, name=name, log=f"{name} broke")
        [run] = handle_events(dawnrun)
        widgets.fail_workflow(failing, name="Docs")

        late = handle_events(dawnrun)[-1]

        assert all(f"{name} broke" in dawnrun.text(run, "context") for name in ("CI", "Lint"))
        assert (late.status, late.message) == (
            "skipped",
            f"Docs failed on main. Run {run.id} was for the same commit.",
        )

    @pytest.mark.parametrize(
        ("passed", "status"),
        [({}, "skipped"), ({"name": "Docs"}, "completed"), ({"fork": True}, "completed")],
    )
    def test_a_branch_that_has_gone_green_gets_none(self, dawnrun, widgets, repo, colleague, passed, status):
        self.create(dawnrun, repo, check_command="true")
        widgets.pass_workflow()
        widgets.fail_workflow(git(repo, "rev-parse", "HEAD"))
        widgets.pass_workflow(**passed)

        assert [run.status for run in handle_events(dawnrun)] == [status]

    def test_a_workflow_with_an_open_fix_gets_no_other(self, dawnrun, widgets, repo, colleague):
        def fail(name):
            failing = commit(colleague, f"{widgets.hub.next_id()}.txt")
            git(colleague, "push")
            widgets.fail_workflow(failing, name=name)
            return handle_events(dawnrun)[-1]

        self.create(dawnrun, repo, check_command="true")
        fix = fail("CI")

        assert fail("CI").message == f"CI failed on main. A fix is ready in run {fix.id}."
        assert fail("Docs").status == "completed"
        review.discard(dawnrun.ctx, fix.id)
        assert fail("CI").status == "completed"

    def test_it_cannot_be_enabled_on_a_folder_that_is_not_on_github(self, dawnrun, repo):
        automation = self.create(dawnrun, repo, enabled=False)

        with pytest.raises(Invalid, match="Name the repository") as refusal:
            dawnrun.edit(automation, enabled=True)

        assert refusal.value.field == "trigger.repository"


def test_the_cloud_has_no_such_event(dawnrun, widgets):
    with pytest.raises(Invalid, match="cloud has no workflow_failed"):
        dawnrun.create(agent=None, cloud={"repository": widgets.name}, trigger=on("workflow_failed"))
