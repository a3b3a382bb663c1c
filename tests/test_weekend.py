"""A whole server sleeps from Friday to Monday, on a clock that the test moves."""

from datetime import UTC, datetime

import psutil
from pydantic import SecretStr

from app.context import open_context
from app.store.signals import AUTOMATIONS
from tests.support.fake_agent import script
from tests.support.github import FakeGitHub
from tests.support.repositories import add_remote, clone, commit, git
from tests.support.servers import serving
from tests.support.waiting import eventually

MONDAY_MORNING = datetime(2027, 1, 11, 10, 12, tzinfo=UTC)
LOG = "git log --format=%s $DAWNRUN_COMMIT_RANGE"


def test_on_monday_every_slot_is_accounted_for(settings, clock, repo, tmp_path):
    colleague = clone(add_remote(repo, tmp_path / "origin.git"), tmp_path / "colleague")
    commit(repo, "friday.txt", message="Friday's work", at=clock.now())
    git(repo, "push", "-q")
    before = set(psutil.Process().children(recursive=True))

    with FakeGitHub() as hub:
        widgets = hub.repo("acme/widgets")
        widgets.open_issue("From last week")
        settings.github_url, settings.github_token = hub.url, SecretStr(hub.token)
        with open_context(settings, clock) as ctx, serving(ctx) as api:

            def create(prompt, trigger, **fields):
                common = {
                    "enabled": True,
                    "workspace": str(repo),
                    "isolation": "worktree",
                    "trigger": trigger,
                }
                return api.create(prompt, **common | fields)

            def runs_of(automation):
                return api.read("/runs", automation_id=automation["id"])["items"][::-1]

            def let_time_pass(seconds):
                clock.stay_awake(seconds=seconds)
                ctx.db.signals.send({AUTOMATIONS})
                eventually(lambda: ctx.heartbeat.last_beat == clock.awake())

            digest = create(LOG, {"kind": "daily", "time": "08:00"})
            changelog = create(LOG, {"kind": "weekly", "day": "sun", "time": "18:00"})
            fix = create(
                script({"write": "fix.txt", "text": "fixed\n"}, {"say": "Fixed."}),
                {"kind": "daily", "time": "02:00"},
                agent="fake",
                permission="edit",
                check_command="test -e fix.txt -a -e sunday.txt",
            )
            opened = {"kind": "github", "repository": "acme/widgets", "events": ["issue_opened"]}
            triage = create("echo Triaged.", opened, isolation="folder", github_writes={"comment": True})
            assert api.run_now(digest)["output"] == "Friday's work\n"

            clock.jump_to(MONDAY_MORNING)
            let_time_pass(1)
            git(colleague, "pull", "-q")
            commit(colleague, "saturday.txt", message="Saturday's work")
            tip = commit(colleague, "sunday.txt", message="Sunday's work")
            git(colleague, "push", "-q")
            issues = [widgets.open_issue(f"Weekend issue {number}", by="ada") for number in range(3)]
            assert len(api.read("/runs")["items"]) == 1
            for _ in range(6):
                let_time_pass(12)

            def finished(automation, count):
                return [run["finished_at"] is not None for run in runs_of(automation)] == [True] * count

            eventually(
                lambda: all(map(finished, (digest, fix, changelog, triage), (3, 2, 1, 3))), seconds=120
            )
            _, digests_missed, monday_digest = runs_of(digest)
            fixes_missed, the_fix = runs_of(fix)

            assert monday_digest["output"] == "Sunday's work\nSaturday's work\n"
            assert (the_fix["status"], the_fix["checked"], the_fix["base_commit"]) == ("completed", True, tip)
            assert [len(widgets.comments_on(number)) for number in widgets.issues] == [0] + [1] * len(issues)
            assert [(run["cause"], run["status"]) for run in runs_of(changelog)] == [
                ("catch_up", "completed")
            ]
            for missed in (digests_missed, fixes_missed):
                assert (missed["reason"], missed["missed_count"], "asleep" in missed["message"]) == (
                    "missed",
                    2,
                    True,
                )
            assert api.read("/worktrees")["usage"]["count"] == 1
            assert set(psutil.Process().children(recursive=True)) <= before
