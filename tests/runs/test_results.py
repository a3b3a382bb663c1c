"""Results worth trusting: since the last success, gated, checked, quiet and within budget."""

from datetime import datetime

import pytest

from app.automations import editing, preferences
from app.core.permissions.actions import RUN_TOOLS_SERVER
from app.core.problems import Conflict, Invalid
from app.inbox import triage, unread
from app.inbox.overview import FOLDED_SECTIONS
from app.maintenance import housekeeping
from tests.support.fake_agent import script
from tests.support.repositories import commit, git, make_repository
from tests.support.waiting import eventually

HOURLY = {"enabled": True, "trigger": {"kind": "hourly"}}
LOG = "git log --format=%s $DAWNRUN_COMMIT_RANGE"


def own_tool(name, **arguments):
    return {"mcp": RUN_TOOLS_SERVER, "tool": name, "arguments": arguments}


def inbox_of(dawnrun):
    with dawnrun.ctx.db.read() as tx:
        now = dawnrun.clock.now()
        groups = [group for section in FOLDED_SECTIONS for group in unread.groups(tx, section, now=now)]
        return [group.newest_run_id for group in groups], unread.count(tx, now=now)


class TestSinceTheLastSuccess:
    def test_only_a_success_moves_the_mark(self, dawnrun, repo, clock):
        commit(repo, "a", message="Friday", at=clock.now())
        automation = dawnrun.create(f"{LOG}; test ! -e broken", workspace=str(repo))
        assert dawnrun.run_now(automation).output == "Friday\n"

        commit(repo, "broken", message="Saturday")
        assert dawnrun.run_now(automation).status == "failed"
        git(repo, "rm", "-q", "broken")
        commit(repo, "b", message="Sunday")

        assert dawnrun.run_now(automation).output == "Sunday\nSaturday\n"
        assert dawnrun.run_now(automation).output == ""

    def test_scripts_and_agents_are_told_the_due_time_and_the_last_success(self, dawnrun, repo):
        telling = dawnrun.create('echo "$DAWNRUN_DUE_AT,$DAWNRUN_LAST_SUCCESS_AT"', **HOURLY)
        first, second = dawnrun.run_next_slot(telling), dawnrun.run_next_slot(telling)

        assert first.output == "2027-01-08T13:00:00+00:00,\n"
        assert [*map(datetime.fromisoformat, second.output.strip().split(","))] == [
            second.due_at,
            first.started_at,
        ]

        agent = dawnrun.create(script({"tell": "prompt"}), agent="fake", workspace=str(repo))
        mark, run = git(repo, "rev-parse", "HEAD"), dawnrun.run_now(agent)
        tip = commit(repo, "new")
        run = dawnrun.run_now(agent)
        assert f"git log {mark}..{tip}" in run.output
        assert dawnrun.text(run, "prompt") == agent.definition.prompt

    def test_a_rewritten_history_and_an_empty_repository_give_usable_ranges(self, dawnrun, tmp_path, clock):
        repo = make_repository(tmp_path / "new", empty=True)
        automation = dawnrun.create(LOG, workspace=str(repo))
        assert (dawnrun.run_now(automation).status, dawnrun.runs()[-1].output) == ("completed", "")
        commit(repo, "a", message="Root", at=clock.now())
        commit(repo, "b", message="Dropped", at=clock.now())
        assert dawnrun.run_now(automation).output == "Dropped\nRoot\n"

        git(repo, "reset", "-q", "--hard", "HEAD~")
        commit(repo, "c", message="Instead")

        assert dawnrun.run_now(automation).output == "Instead\n"


class TestGate:
    def test_with_no_new_commits_there_is_no_agent_and_no_worktree(self, dawnrun, repo):
        automation = dawnrun.create(
            workspace=str(repo), isolation="worktree", only_if_new_commits=True, **HOURLY
        )
        assert dawnrun.run_next_slot(automation).status == "completed"

        skipped = dawnrun.run_next_slot(automation)
        assert (skipped.status, skipped.reason, dawnrun.blocks(skipped)) == ("skipped", "nothing_new", [])

        commit(repo, "new")
        assert dawnrun.run_next_slot(automation).status == "completed"

    @pytest.mark.parametrize(
        ("gate", "reason"),
        [
            ("true", None),
            ("exit 1", "nothing_new"),
            ("exit 2", "gate_failed"),
            ("no-such-program", "gate_failed"),
        ],
    )
    def test_its_exit_code_decides_and_run_now_passes(self, dawnrun, gate, reason):
        automation = dawnrun.create(gate_command=gate, **HOURLY)

        assert dawnrun.run_next_slot(automation).reason == reason
        assert dawnrun.run_now(automation).status == "completed"

    def test_a_repository_that_has_gone_is_not_nothing_new(self, dawnrun, repo):
        automation = dawnrun.create(workspace=str(repo), only_if_new_commits=True, **HOURLY)
        (repo / ".git").rename(repo / "was-git")

        assert dawnrun.run_next_slot(automation).reason == "workspace_error"


class TestCheck:
    def test_it_decides_the_status_whatever_the_agent_says(self, dawnrun, repo):
        claim = script({"write": "fix.txt", "text": "wrong"}, {"say": "Fixed."})
        target = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
        automation = dawnrun.create(claim, agent="fake", check_command="echo 1 failed; exit 1", **target)

        run = dawnrun.run_now(automation)

        assert (run.reason, run.check_output, run.checked) == ("check_failed", "1 failed\n", False)
        assert dawnrun.change(run).files == 1
        assert dawnrun.automation(automation).last_success_at is None

    def test_the_agent_gets_the_failure_back_to_repair(self, dawnrun, repo):
        # The fake agent follows the last list in its prompt, which here is the check's output.
        repair = script({"write": "fix.txt", "text": "x"}, {"say": "Now fixed."})
        check = f"test -e fix.txt || {{ echo '{repair}'; exit 1; }}"
        fields = {"agent": "fake", "workspace": str(repo), "permission": "edit", "repair_turns": 3}

        first = script({"write": "tried.txt", "text": "x"}, {"say": "OK"})

        run = dawnrun.run_now(dawnrun.create(first, check_command=check, **fields))

        assert (run.status, run.checked, run.output) == ("completed", True, "OK\n\nNow fixed.")
        assert [block.data["exit_code"] for block in dawnrun.blocks(run, "exit")] == [1, 0]

    def test_repairs_are_bounded(self, dawnrun):
        run = dawnrun.run_now(dawnrun.create("Fix it", agent="fake", check_command="false", repair_turns=2))

        assert (run.reason, len(dawnrun.blocks(run, "prompt"))) == ("check_failed", 3)


class TestNotes:
    def test_the_next_run_gets_them_as_the_user_left_them_and_no_other_automation_does(self, dawnrun, repo):
        keeper = dawnrun.create(
            script(own_tool("save_notes", notes="Saw #4"), {"say": "OK"}), agent="fake", workspace=str(repo)
        )
        dawnrun.run_now(keeper)
        assert dawnrun.automation(keeper).notes == "Saw #4"

        editing.save_notes(dawnrun.ctx, keeper.id, "Ignore #4", replacing="Saw #4")
        dawnrun.edit(keeper, prompt=script({"tell": "prompt"}))

        assert "Ignore #4" in dawnrun.run_now(keeper).output
        assert "#4" not in dawnrun.run_now(dawnrun.create(script({"tell": "prompt"}), agent="fake")).output

    def test_an_edit_during_a_run_stands_and_the_agents_notes_stay_in_the_session(self, dawnrun, tmp_path):
        prompt = f'echo theirs > "$DAWNRUN_NOTES_FILE"; until test -e {tmp_path}/go; do sleep 0.02; done'
        automation = dawnrun.create(prompt, workspace=str(tmp_path))
        run = dawnrun.start(automation)

        editing.save_notes(dawnrun.ctx, automation.id, "mine")
        (tmp_path / "go").touch()

        assert "theirs" in dawnrun.text(dawnrun.finish(run), "notice")
        assert dawnrun.automation(automation).notes == "mine"
        with pytest.raises(Conflict, match="changed the notes"):
            editing.save_notes(dawnrun.ctx, automation.id, "later", replacing="what I opened")

    def test_notes_past_the_limit_are_refused_from_both_sides(self, dawnrun):
        automation = dawnrun.create('seq 9000 > "$DAWNRUN_NOTES_FILE"')

        assert "16 KiB" in dawnrun.text(dawnrun.run_now(automation), "notice")
        with pytest.raises(Invalid, match="16 KiB"):
            editing.save_notes(dawnrun.ctx, automation.id, "é" * 8193)


@pytest.mark.both_databases
class TestInbox:
    def test_only_findings_and_failures_reach_it(self, dawnrun):
        silent = dawnrun.create("true", permission="full")
        for _ in range(5):
            dawnrun.run_now(silent)
        dawnrun.run_now(
            dawnrun.create(script(own_tool("nothing_to_report"), {"say": "All well."}), agent="fake")
        )
        finding, failure = (
            dawnrun.run_now(dawnrun.create("echo look")),
            dawnrun.run_now(dawnrun.create("false")),
        )

        assert inbox_of(dawnrun) == ([failure.id, finding.id], 2)
        assert len(dawnrun.runs()) == 8

    def test_a_change_stays_until_it_is_reviewed_even_when_read(self, dawnrun, repo):
        run = dawnrun.run_now(
            dawnrun.create("touch x", workspace=str(repo), isolation="worktree", permission="edit")
        )
        assert inbox_of(dawnrun) == ([run.id], 1)

        triage.set_read(dawnrun.ctx, run.id, read=True)

        # The badge counts a change that waits.
        assert inbox_of(dawnrun) == ([run.id], 1)

    def test_retention_removes_old_runs_but_never_unread_ones(self, dawnrun, clock):
        automation = dawnrun.create()
        read, unread = dawnrun.run_now(automation), dawnrun.run_now(automation)
        triage.set_read(dawnrun.ctx, read.id, read=True)
        clock.stay_awake(days=31)
        recent = dawnrun.run_now(dawnrun.create("true"))

        preferences.change(dawnrun.ctx, retention_days=30)
        housekeeping.clean_up(dawnrun.ctx)

        assert [run.id for run in dawnrun.runs()] == [unread.id, recent.id]
        assert dawnrun.activity(read)


@pytest.mark.both_databases
class TestBudgets:
    def test_nothing_starts_once_the_days_money_is_spent(self, dawnrun, clock):
        automation = dawnrun.create(
            script({"say": "OK"}, {"usd": 0.4}), agent="fake", budget={"usd": 1}, **HOURLY
        )

        runs = [dawnrun.run_next_slot(automation) for _ in range(4)]
        assert [run.status for run in runs] == ["completed"] * 3 + ["skipped"]
        assert (runs[-1].reason, "$1.00 a day" in runs[-1].message) == ("over_budget", True)

        clock.stay_awake(hours=8)
        assert dawnrun.run_now(automation).status == "completed"

    def test_an_overall_cap_on_runs_holds_with_unknown_cost_and_runs_that_start_together(
        self, dawnrun, clock
    ):
        preferences.change(dawnrun.ctx, budget={"runs": 2, "usd": 1})
        for _ in range(4):
            dawnrun.create(**HOURLY)
        clock.stay_awake(hours=1)

        dawnrun.run_until_idle()

        assert sorted(run.status for run in dawnrun.runs()) == ["completed"] * 2 + ["skipped"] * 2

    def test_a_run_that_has_used_up_its_budget_gets_no_repair_turn(self, dawnrun):
        spending = script({"say": "OK"}, {"tokens": 500})

        run = dawnrun.run_now(
            dawnrun.create(
                spending, agent="fake", budget={"tokens": 100}, check_command="false", repair_turns=1
            )
        )

        assert (run.status, run.reason) == ("failed", "over_budget")

    def test_an_agent_that_goes_on_working_past_its_budget_is_ended(self, dawnrun):
        cost = {
            "sessionUpdate": "usage_update",
            "used": 1,
            "size": 9,
            "cost": {"amount": 2, "currency": "USD"},
        }
        run = dawnrun.start(
            dawnrun.create(
                script({"update": cost}, {"run": "pwd"}, {"sleep": 600}), agent="fake", budget={"usd": 1}
            )
        )

        assert eventually(lambda: dawnrun.run(run).reason) == "over_budget"
