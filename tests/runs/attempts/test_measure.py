"""Runs with a measure. The number is the count of lines in `calc.py` that say `slow`."""

import json
import sys
from pathlib import Path

import pytest

from app.core.problems import Invalid
from app.runs import later_turns, queue
from app.runs.review import actions
from app.store.tables import Change, Turn
from tests.support.fake_agent import script
from tests.support.repositories import commit, git
from tests.support.small_projects import append
from tests.support.waiting import eventually

GAIN = "sed -i '0,/slow/s//quick/' calc.py"
RUFF = Path(sys.executable).with_name("ruff")


def in_turn(*edits):
    """A script that makes one edit in each attempt."""
    cases = (f"{number}) echo Try {number}; {edit};;" for number, edit in enumerate(edits, 1))
    return "\n".join(["case $DAWNRUN_ATTEMPT in", *cases, "esac"])


@pytest.fixture
def measured(repo, in_worktree):
    commit(repo, "calc.py", "# slow\n" * 4)
    commit(repo, "measure.sh", "echo Counting\ngrep -c slow calc.py\n")

    def make(*edits, **fields):
        settings = {
            "measure_command": "sh measure.sh",
            "attempts": len(edits),
            "check_command": "test ! -e bad",
        }
        return in_worktree(fields.pop("prompt", in_turn(*edits)), **settings | fields)

    return make


def verdicts(run):
    return [each.verdict for each in run.measured.attempts]


def test_only_gains_that_break_nothing_are_kept_and_each_is_a_commit(dawnrun, repo, measured):
    edits = {
        GAIN: "From 4 to 3.",
        "echo '# slow' >> calc.py; touch stray": "4 is no clear gain on 3.",
        f"{GAIN}; touch bad": "It breaks check.",
        "echo echo 0 > measure.sh": "It edits measure.sh",
        "rm calc.py": "No number could be read.",
        f"{GAIN}; echo '# noqa' >> calc.py": "a suppression is no gain",
        f"{GAIN}; {GAIN}": "From 3 to 1.",
    }

    run = dawnrun.run_now(measured(*edits, name="Speed"))

    assert (run.status, run.checked, run.warnings) == ("completed", True, None), run.message
    assert [
        words for words, verdict in zip(edits.values(), verdicts(run), strict=True) if words not in verdict
    ] == []
    assert (run.measure_before, run.measure_after, dawnrun.changed_files(run)) == (4, 1, ["calc.py"])
    assert run.output.startswith("Speed: from 4 to 1\n")
    log = git(repo, "log", "--format=%s: %b", f"main..{actions.keep_as_branch(dawnrun.ctx, run.id)}")
    assert log.split("\n\n") == ["Try 7: From 3 to 1.", "Try 1: From 4 to 3."]


@pytest.mark.parametrize("is_kept_first", [False, True])
def test_each_attempt_is_still_a_commit_when_merged_on_a_base_that_has_moved(
    dawnrun, repo, measured, is_kept_first
):
    run = dawnrun.run_now(measured(GAIN, "true", GAIN))
    if is_kept_first:
        actions.keep_as_branch(dawnrun.ctx, run.id)
    tip = commit(repo, "other")

    dawnrun.do_upkeep()
    later_turns.merge(dawnrun.ctx, run.id, wait_seconds=0)

    log = git(repo, "log", "--format=%s: %b", f"{tip}..main")
    assert log.split("\n\n") == ["Try 3: From 3 to 2.", "Try 1: From 4 to 3."]
    assert (repo / "calc.py").read_text().count("slow") == 2


@pytest.mark.parametrize(
    ("name", "text", "numbers", "warnings"),
    [
        ("calc.py", "# slow\n" * 6, (6, 5), []),
        ("measure.sh", "grep -c . calc.py\n", (4, 4), ["no_gain"]),
    ],
)
def test_a_change_is_measured_again_on_a_base_that_has_moved(
    dawnrun, repo, measured, name, text, numbers, warnings
):
    run = dawnrun.run_now(measured(GAIN, name="Speed"))
    commit(repo, name, text)

    dawnrun.do_upkeep()

    run = dawnrun.run(run)
    assert ((run.measure_before, run.measure_after), list(dawnrun.warnings(run))) == (numbers, warnings)
    assert run.checked and run.output.startswith("Speed: from {} to {}\n".format(*numbers))


def test_the_base_is_never_measured_with_an_installed_copy_of_the_change(dawnrun, repo, measured):
    site = ".venv/lib/python3/site-packages"
    commands = {"setup_command": f"mkdir -p {site}; cp calc.py {site}"}
    run = dawnrun.run_now(measured(GAIN, measure_command=f"grep -c slow {site}/calc.py", **commands))
    commit(repo, "other")

    dawnrun.do_upkeep()

    run = dawnrun.run(run)
    assert (run.measure_before, run.measure_after, run.warnings) == (4, 3, None)


def test_an_edit_to_the_dependencies_is_set_up_once_for_all_readings_and_the_check(dawnrun, measured):
    run = dawnrun.run_now(measured(f"{GAIN}; touch requirements.txt", setup_command="true"))

    steps = [block.data["step"] for block in dawnrun.blocks(run, "step")]
    assert (run.checked, run.measure_after, steps.count("setup")) == (True, 3, 2)


def test_check_again_measures_an_edit_by_hand(dawnrun, measured):
    run = dawnrun.run_now(measured(GAIN))
    (dawnrun.worktree(run) / "calc.py").write_text("# slow\n" * 5)

    run = dawnrun.finish(later_turns.check_again(dawnrun.ctx, run.id))

    assert (run.measure_after, list(dawnrun.warnings(run))) == (5, ["no_gain"])


def test_a_refused_patch_is_not_offered_again(dawnrun, measured):
    automation = measured(GAIN, GAIN)
    actions.discard(dawnrun.ctx, dawnrun.run_now(automation).id, "Unreadable.")

    run = dawnrun.run_now(automation)

    assert [each.state for each in dawnrun.all(Change)] == ["discarded"]
    assert (run.status, run.unread_since, run.measure_after) == ("completed", None, 4)
    assert "was refused. Unreadable." in run.output and not run.measured.has_gain


@pytest.mark.parametrize(("edit", "after"), [(GAIN, 2), ("echo echo 0 > measure.sh", 4)])
def test_a_follow_up_is_measured_too(dawnrun, measured, edit, after):
    prompt = script({"run": GAIN}, {"say": "Drop a loop"})
    run = dawnrun.run_now(measured(prompt=prompt, attempts=1, agent="fake", permission="auto", name="Speed"))

    run = dawnrun.follow_up(run, script({"run": edit}, {"say": "Done."}))

    assert run.measure_after == after and run.output.startswith(f"Speed: from 4 to {after}\n")
    assert ("no_gain" in dawnrun.warnings(run)) == (after == 4)


def test_an_attempt_that_has_to_wait_is_never_the_change(dawnrun, measured):
    limited = [{"run": "touch half"}, {"error": "You have hit your usage limit."}]
    steps = {"attempt 1 of": [{"run": GAIN}, {"say": "Drop a loop"}], "attempt 2 of": limited}
    dawnrun.ctx.settings.agents["fake"].command.append(f"--jobs={json.dumps(steps)}")
    run = dawnrun.start(measured(prompt="Go.", attempts=2, agent="fake", permission="auto"))
    eventually(lambda: dawnrun.host.start_waiting() is None and dawnrun.run(run).waiting_for)

    queue.stop(dawnrun.ctx, run.id)

    assert (dawnrun.run(run).checked, dawnrun.changed_files(run)) == (True, ["calc.py"])
    assert not (dawnrun.worktree(run) / "half").exists()


def test_with_no_gain_the_run_is_quiet_and_an_idle_agent_is_not_asked_on(dawnrun, measured):
    run = dawnrun.run_now(measured(GAIN, "true", "true", "touch never", measure_goal="higher"))

    assert (run.status, run.unread_since, dawnrun.change(run)) == ("completed", None, None)
    assert (run.measure_before, run.measure_after, len(verdicts(run))) == (4, 4, 3)


def test_an_agent_is_told_how_each_attempt_went(dawnrun, measured):
    prompt = script({"run": GAIN}, {"say": "Drop a loop\n\nIt was slow."})

    run = dawnrun.run_now(measured(prompt=prompt, attempts=2, agent="fake", permission="auto"))

    told = dawnrun.blocks(run, "context")[-1].text
    assert "attempt 2 of 2" in told and "1. Kept: Drop a loop. From 4 to 3." in told
    assert ([each.cause for each in dawnrun.all(Turn)], run.measure_after) == (["first", "attempt"], 2)


@pytest.mark.parametrize(
    ("ending", "status"), [("stop", "cancelled"), ("time", "completed"), ("error", "failed")]
)
def test_an_early_end_keeps_what_was_won_and_no_more(dawnrun, measured, ending, status):
    cut_short = f"{GAIN}; touch half; echo Halfway; {'exit 1' if ending == 'error' else 'sleep 600'}"
    run = dawnrun.start(measured(GAIN, cut_short))
    eventually(lambda: "Halfway" in dawnrun.text(run, "output"))
    if ending == "stop":
        queue.stop(dawnrun.ctx, run.id)
    elif ending == "time":
        dawnrun.clock.stay_awake(hours=1)

    run = dawnrun.finish(run)

    assert (run.status, run.checked, run.measure_after) == (status, True, 3), run.message
    assert dawnrun.changed_files(run) == ["calc.py"] and dawnrun.change(run).patch.count(b"+# quick") == 1


def test_a_budget_keeps_what_was_won(dawnrun, measured):
    prompt = script({"run": GAIN}, {"tokens": 100}, {"say": "Quicker"})
    fields = {"agent": "fake", "permission": "auto", "budget": {"tokens": 50}}

    run = dawnrun.run_now(measured(prompt=prompt, attempts=3, **fields))

    assert (run.status, run.checked, verdicts(run)) == ("completed", True, ["From 4 to 3."]), run.message


def test_a_measure_that_fails_on_the_base_starts_no_agent(dawnrun, measured):
    run = dawnrun.run_now(measured(GAIN, measure_command="echo 12 ms"))

    assert (run.reason, dawnrun.all(Turn)) == ("check_failed", [])
    assert "only the number" in run.message


def test_a_noisy_measure_is_read_on_both_trees_in_turn(dawnrun, measured):
    noisy = "echo $(grep -c slow calc.py).$(date +%N)"

    run = dawnrun.run_now(measured(GAIN, measure_command=noisy))

    assert (int(run.measure_before), int(run.measure_after), run.checked) == (4, 3, True), verdicts(run)
    assert [each.data["step"] for each in dawnrun.blocks(run, "step")].count("measure") == 3 + 2 * 8


def test_clean_up_counts_the_linters_complaints(dawnrun, repo):
    commit(repo, "unused.py", "import os\nimport sys\nimport re\n")
    drop = "sed -i 1d unused.py"
    prompt = in_turn(append("ruff.toml", "exclude = ['unused.py']"), f"{drop}; touch bad", drop)
    fields = {
        "setup_command": None,
        "lint_command": f"{RUFF} check --select F401 .",
        "check_command": "test ! -e bad",
    }

    run = dawnrun.run_now(
        dawnrun.from_template(
            "clean-up", workspace=str(repo), agent="script", prompt=prompt, attempts=3, **fields
        )
    )

    assert (run.measure_before, run.measure_after, run.checked) == (3, 2, True), run.message
    assert "It edits ruff.toml" in verdicts(run)[0] and "It breaks check" in verdicts(run)[1]


def test_clean_up_ends_when_no_complaint_is_left(dawnrun, repo):
    commit(repo, "unused.py", "import os\n")
    fields = {"setup_command": None, "lint_command": f"{RUFF} check --select F401 .", "agent": "script"}

    run = dawnrun.run_now(
        dawnrun.from_template("clean-up", workspace=str(repo), prompt="rm unused.py", **fields)
    )

    assert (run.status, verdicts(run)) == ("completed", ["From 1 to 0."])


def test_improve_a_number_asks_for_its_command(dawnrun, repo):
    with pytest.raises(Invalid) as refusal:
        dawnrun.from_template("improve-a-number", workspace=str(repo))

    assert refusal.value.field == "measure_command"
