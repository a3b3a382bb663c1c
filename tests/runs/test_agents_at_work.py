"""What becomes of a run whose agent misbehaves."""

import json

import psutil
import pytest

from app.automations import targets
from app.runs import queue
from tests.support.fake_agent import script
from tests.support.waiting import eventually

HOURLY = {"enabled": True, "trigger": {"kind": "hourly"}}


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_script_gives_its_merged_output(dawnrun):
    run = dawnrun.run_now(dawnrun.create("echo out; echo err >&2"))

    assert (run.status, run.cause, run.due_at, run.output) == ("completed", "manual", None, "out\nerr\n")


def test_a_script_that_exits_non_zero_fails_and_keeps_its_output(dawnrun):
    run = dawnrun.run_now(dawnrun.create("echo half way; exit 3"))

    assert (run.status, run.reason, run.output) == ("failed", "agent_error", "half way\n")
    assert "3" in run.message


def test_the_answer_tokens_and_cost_are_recorded(dawnrun, repo):
    prompt = script(
        {"say": "Looking."}, {"run": "git log"}, {"say": "One commit."}, {"tokens": 70}, {"usd": 0.25}
    )

    run = dawnrun.run_now(dawnrun.create(prompt, agent="fake", workspace=str(repo)))

    assert (run.status, run.output, run.tokens, run.usd) == ("completed", "One commit.", 70, 0.25)
    assert [block.kind for block in dawnrun.blocks(run)] == [
        "prompt",
        "context",
        "message",
        "tool",
        "message",
    ]


def test_cost_that_is_not_reported_is_unknown_and_not_zero(dawnrun):
    assert dawnrun.run_now(dawnrun.create("Hello", agent="fake")).usd is None


def test_an_answer_counts_when_the_agent_goes_on_to_save_its_notes(dawnrun):
    saving = {"mcp": "dawnrun-run", "tool": "save_notes", "arguments": {"notes": "Seen."}}

    assert dawnrun.run_now(dawnrun.create(script({"say": "News."}, saving), agent="fake")).output == "News."


@pytest.mark.parametrize("steps", [[{"stop": "end_turn"}], [{"say": "Let me look."}, {"run": "pwd"}]])
def test_an_agent_that_gives_no_answer_and_changes_nothing_is_not_green(dawnrun, steps):
    run = dawnrun.run_now(dawnrun.create(script(*steps), agent="fake"))

    assert (run.status, run.reason) == ("failed", "agent_error")


def test_the_time_limit_ends_an_agent_that_ignores_everything_and_frees_its_seat(dawnrun, clock, tmp_path):
    dawnrun.ctx.settings.max_parallel_runs = 1
    steps = script({"stubborn": True}, {"pid": str(tmp_path / "pid")}, {"flood": "word " * 200})
    flooding = dawnrun.start(dawnrun.create(steps, agent="fake", permission="full", timeout_seconds=5))
    queued = dawnrun.start(dawnrun.create())
    pid = pid_in(tmp_path / "pid")
    eventually(lambda: dawnrun.blocks(flooding, "message"))
    assert dawnrun.run(queued).status == "pending"

    clock.stay_awake(seconds=5)

    assert dawnrun.finish(flooding).reason == "timed_out"
    assert not is_alive(pid)
    assert dawnrun.finish(queued).status == "completed"


def test_an_agent_that_answers_and_never_exits_completes_and_leaves_no_process(dawnrun, tmp_path):
    steps = [
        {"stubborn": True},
        {"pid": str(tmp_path / "agent")},
        {"orphan": str(tmp_path / "child")},
        {"say": "Done."},
    ]

    run = dawnrun.run_now(dawnrun.create(script(*steps), agent="fake", permission="full"))

    assert run.status == "completed"
    assert not is_alive(pid_in(tmp_path / "agent"))
    assert not is_alive(pid_in(tmp_path / "child"))


def test_stop_ends_children_that_left_the_process_group(dawnrun, tmp_path):
    escape = f"setsid sh -c 'echo $$ > {tmp_path}/pid; sleep 600' & sleep 600"
    run = dawnrun.start(dawnrun.create(escape, permission="full"))
    pid = pid_in(tmp_path / "pid")

    targets.stop(dawnrun.ctx, run.id)
    targets.stop(dawnrun.ctx, run.id)

    stopped = dawnrun.finish(run)
    assert (stopped.status, stopped.reason) == ("cancelled", "stopped")
    assert not is_alive(pid)


def test_a_run_that_is_stopped_before_it_starts_never_does(dawnrun, tmp_path):
    run = queue.run_now(dawnrun.ctx, dawnrun.create(f"touch {tmp_path}/ran").id).run

    assert targets.stop(dawnrun.ctx, run.id).status == "cancelled"
    assert queue.take(dawnrun.ctx, run.id, dawnrun.host.seats) is None


def test_an_agent_that_vanishes_fails_with_its_diagnostics_kept(dawnrun):
    steps = script({"garbage": "not json"}, {"stderr": "out of memory\n", "times": 1000}, {"exit": 9})

    run = dawnrun.run_now(dawnrun.create(steps, agent="fake"))

    assert (run.status, run.reason) == ("failed", "agent_error")
    assert "out of memory" in dawnrun.text(run, "stderr")


def test_an_agent_that_is_not_installed_is_named_with_the_step_that_readies_it(dawnrun):
    run = dawnrun.run_now(dawnrun.create("Hello", agent="copilot"))

    assert (run.status, run.reason) == ("failed", "agent_unavailable")
    assert "npm install -g @github/copilot" in run.message


def test_a_deleted_workspace_is_named_and_the_automation_recovers(dawnrun, repo):
    automation = dawnrun.create(workspace=str(repo))
    repo.rename(repo.with_name("elsewhere"))

    run = dawnrun.run_now(automation)
    assert (run.reason, str(repo) in run.message) == ("workspace_error", True)
    assert not dawnrun.edit(automation, enabled=False).enabled

    repo.with_name("elsewhere").rename(repo)
    assert dawnrun.run_now(automation).status == "completed"


def test_run_now_and_the_clock_start_the_agent_alike(dawnrun, repo, monkeypatch):
    monkeypatch.setenv("DAWNRUN_TOKEN", "must-not-reach-the-agent")
    steps = script({"write": "x", "text": "x"}, {"tell": "environment"})
    automation = dawnrun.create(steps, agent="fake", workspace=str(repo), **HOURLY)

    by_hand, by_clock = dawnrun.run_now(automation), dawnrun.run_next_slot(automation)

    first, second = json.loads(by_hand.output), json.loads(by_clock.output)
    assert first.keys() == second.keys()
    assert all(name.startswith("DAWNRUN_") for name in first if first[name] != second[name])
    assert "DAWNRUN_TOKEN" not in first
    assert by_hand.refusals[-1] == by_clock.refusals[-1] is not None


class TestRetries:
    LIMITED = script({"error": "429 Too Many Requests: usage limit reached", "code": -32603})

    def test_a_scheduled_run_tries_again_a_bounded_number_of_times_and_says_why(self, dawnrun, clock):
        run = dawnrun.start_next_slot(
            dawnrun.create(self.LIMITED, agent="fake", timeout_seconds=30, resume=False, **HOURLY)
        )

        for wait in (60, 240):
            eventually(lambda: dawnrun.run(run).waiting_for == "retry")
            assert "usage limit" in dawnrun.run(run).message
            clock.stay_awake(seconds=wait - 1)
            assert queue.waiting(dawnrun.ctx, limit=1) == []
            clock.stay_awake(seconds=1)
            eventually(lambda: dawnrun.host.start_waiting() or not queue.waiting(dawnrun.ctx, limit=1))

        assert dawnrun.finish(run).reason in ("agent_error", "agent_unavailable")
        assert dawnrun.text(run, "notice").count("Trying again") == 2
        assert len(dawnrun.runs()) == 1

    def test_an_agent_that_comes_back_completes_the_same_run(self, dawnrun, clock):
        agents = dawnrun.ctx.settings.agents
        run_later = dawnrun.create("Hello", agent="fake", **HOURLY)
        fake = agents.pop("fake")
        run = dawnrun.start_next_slot(run_later)
        eventually(lambda: dawnrun.run(run).waiting_for == "retry")

        agents["fake"] = fake
        clock.stay_awake(seconds=60)

        assert (dawnrun.finish(run).status, dawnrun.run(run).message) == ("completed", None)

    def test_a_run_in_which_the_agent_has_acted_is_never_tried_again(self, dawnrun):
        steps = script({"run": "pwd"}, *json.loads(self.LIMITED))

        run = dawnrun.run_next_slot(dawnrun.create(steps, agent="fake", resume=False, **HOURLY))

        assert (run.status, len(dawnrun.blocks(run, "prompt"))) == ("failed", 1)

    def test_run_now_fails_at_once(self, dawnrun):
        assert dawnrun.run_now(dawnrun.create(self.LIMITED, agent="fake", resume=False)).status == "failed"


@pytest.mark.both_databases
def test_bytes_that_are_not_text_are_stored_as_replacement_characters(dawnrun):
    run = dawnrun.run_now(dawnrun.create(r"printf 'a\000b\377c'"))

    assert run.output == dawnrun.text(run, "output") == "a\ufffdb\ufffdc"
